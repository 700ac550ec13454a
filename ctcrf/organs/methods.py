"""The names by which users choose a method. Imports nothing heavy."""

from ctcrf.errors import InputError

PAPER_MODELS = {"logreg": "Logistic regression", "crf": "Lattice CRF", "crf-mrf": "CRF-MRF"}
FEATURE_SETS = ("IL", "ILA", "ILH", "ILAH", "IH")
"""Intensity, Location, Appearance, Histograms of oriented gradients."""

METHODS = {"default": "Lattice CRF with network, geodesic and shape evidence"} | {
    f"{model}-{features}": f"{title} ({features}), as published"
    for model, title in PAPER_MODELS.items()
    for features in FEATURE_SETS
}

LANDMARKS = {
    "top": "Highest point of the organs: the dome of the liver or the spleen",
    "bottom": "Lowest point of the organs: the lower pole of a kidney, or the tip of the liver",
    "right": "Right side of the rib cage, on the highest slice of the right kidney",
    "left": "Left side of the rib cage, on that slice",
    "front": "Front of the rib cage, on that slice",
    "back": "Back of the vertebra, on that slice",
}
"""The paper's six landmarks, in the order in which they are given."""


def parse_method(name: str) -> tuple[str, str]:
    """Split a method's name into model and feature set. A paper model alone means its best features."""
    full = {"logreg": "logreg-ILH", "crf": "crf-ILH", "crf-mrf": "crf-mrf-IL"}.get(name, name)
    if full not in METHODS:
        raise InputError(f"There is no organ method {name!r}. Choose from: {', '.join(METHODS)}.")
    model, _, features = full.rpartition("-")
    return (model, features) if model else ("default", "")
