"""The methods that `--method` names: the default, and the six of the paper's Table 1."""

from dataclasses import dataclass

from ctcrf.errors import InputError


@dataclass(frozen=True)
class Method:
    """Which stages run.

    Attributes:
        title: For menus.
        zoned: One classifier for the head and neck, and another for the rest.
        prior: The spatial prior.
        context: Selective regional pooling, pairwise terms and the graph cut.
        network: The network's evidence, and the narrow-band cut.
    """

    title: str
    zoned: bool = False
    prior: bool = False
    context: bool = False
    network: bool = False


METHODS = {
    "default": Method("Default: network and CRF", zoned=True, prior=True, context=True, network=True),
    "unary-1": Method("Paper: one classifier"),
    "unary-2": Method("Paper: two zones", zoned=True),
    "base": Method("Paper: CRF", context=True),
    "base+": Method("Paper: CRF with spatial prior", prior=True, context=True),
    "base++": Method("Paper: CRF in two zones", zoned=True, context=True),
    "full": Method("Paper: CRF in two zones with spatial prior", zoned=True, prior=True, context=True),
}


def method_named(name: str) -> Method:
    """Look a method up, or say which ones exist."""
    if name not in METHODS:
        raise InputError(f"There is no bone method {name!r}; choose from {', '.join(METHODS)}.")
    return METHODS[name]
