"""Which feature is timed through which interface on which scan."""

from typing import NamedTuple

from ctcrf.bone.methods import METHODS as BONE_METHODS
from ctcrf.organs.methods import METHODS as ORGAN_METHODS

SIZES = {
    "small": "122 x 101 x 112 abdomen",
    "abdomen": "512 x 512 x 130: the same, interpolated, with noise",
    "windowed": "512 x 512 x 130 abdomen, interpolated, clipped to soft tissue; for organs only",
    "petct": "512 x 512 x 135 chest as JPEG-LS DICOM, with its PET",
    "body": "256 x 256 x 267 whole body",
    "large": "512 x 512 x 900: the whole body, interpolated, with noise",
    "tenfold": "256 x 256 x 2670: the whole body ten times, end to end",
}
INTERFACES = ("peer", "api", "cli", "slicer")
STOCK, GROW = "stock-supervoxels", "grow-from-seeds"

_LIKE_GROW = ("organs", "organs-slices", "organs-update")
_BONE_SCANS = "small abdomen petct body large tenfold"
_READERS = ("dicom-jpeg-ls", "dicom", ".nii.gz", ".nii", ".nrrd", ".mha", ".seg.nrrd", ".dcm")
_WRITERS = (".nii.gz", ".nrrd", ".mha", ".seg.nrrd", ".dcm", ".rtstruct.dcm", ".stl", ".obj", ".png", "dicom")


def _paper(sizes: str, everywhere: bool) -> dict[str, str]:
    """The interfaces cost the same for all methods of a paper, so one stands for the rest."""
    return {"api": sizes, **dict.fromkeys(("cli", "slicer"), sizes.split()[-1] * everywhere)}


FEATURES: dict[str, dict[str, str]] = {
    "help": {"cli": "small"},
    STOCK: {"peer": "small abdomen body"},
    "bone": {
        "api": _BONE_SCANS,
        "cli": _BONE_SCANS,
        "slicer": "small abdomen large",
    },
    **{f"bone:{name}": _paper("small abdomen", name == "full") for name in BONE_METHODS if name != "default"},
    "bone-correct": dict.fromkeys(("api", "slicer"), "abdomen large"),
    "bone-learn": dict.fromkeys(("api", "slicer"), "abdomen"),
    GROW: {"peer": "small windowed"},
    "organs": {
        "api": "small windowed body large tenfold",
        "cli": "windowed large",
        "slicer": "windowed large",
    },
    "organs-slices": dict.fromkeys(("api", "cli", "slicer"), "small windowed large"),
    "organs-update": {"api": "small windowed large", "slicer": "windowed large"},
    "organs-learn": dict.fromkeys(("api", "slicer"), "windowed"),
    **{
        f"organs:{name}": _paper("small windowed", name == "crf-ILH")
        for name in ORGAN_METHODS
        if name != "default"
    },
    "attenuation": {"api": "small petct large", "cli": "petct large", "slicer": "petct large"},
    "attenuation-uncorrected": {"api": "", "cli": "petct"},
    "train-bone": {"api": "", "cli": "small"},
    "train-organs": {"api": "", "cli": "small"},
    **{f"read:{kind}": {"api": "petct"} for kind in _READERS},
    **{f"write:{kind}": {"api": "petct"} for kind in _WRITERS},
}
"""The interfaces of each feature, with the scans of the standard run. The others add nothing new to it."""


class Case(NamedTuple):
    """One measurement to make."""

    feature: str
    interface: str
    size: str

    @property
    def family(self) -> str:
        """The feature without its method or format."""
        return self.feature.partition(":")[0]

    @property
    def variant(self) -> str:
        """The feature's method or format."""
        return self.feature.partition(":")[2] or "default"

    @property
    def peer(self) -> "Case | None":
        """What users run today for the same purpose."""
        if self.family == "bone":
            return Case(STOCK, "peer", self.size)
        return Case(GROW, "peer", self.size) if self.family in _LIKE_GROW else None


def select(features: list[str], interfaces: list[str], sizes: list[str], everything: bool) -> list[Case]:
    """List the chosen cases and their peers. An empty choice means all; "bone:" means all its variants."""
    offered = [
        Case(feature, interface, size)
        for feature, standard in FEATURES.items()
        for interface in standard
        for size in SIZES
        if size in standard[interface].split() or (everything and _possible(feature, size))
    ]
    prefixes = tuple(name for name in features if name.endswith(":"))
    chosen = [
        case
        for case in offered
        if (not features or case.feature in features or case.feature.startswith(prefixes))
        and case.interface in (interfaces or INTERFACES)
        and case.size in (sizes or SIZES)
    ]
    peers = {case.peer for case in chosen if "peer" in (interfaces or INTERFACES)}
    return [case for case in offered if case in chosen or case in peers]


def _possible(feature: str, size: str) -> bool:
    if feature == "help" or feature.startswith("train"):
        return size == "small"
    if "dicom" in feature or feature.endswith((".dcm", "uncorrected")):
        return size == "petct"
    if size == "windowed":
        return feature.startswith(("organs", GROW))
    return size != "tenfold"
