"""What passes between Slicer and the worker, besides `Volume` and plain values. Needs only numpy."""

from collections.abc import Hashable
from types import SimpleNamespace
from typing import NamedTuple

from ctcrf.boxes import Box
from ctcrf.measure import Measurement
from ctcrf.structures import Structure
from ctcrf.volume import Volume
from CTCRFSlicer.worker.layers import Layer


class Result(NamedTuple):
    """A segmentation, ready to be put in the scene."""

    layer: Layer
    fingerprint: str
    structures: list[Structure]
    measurements: list[Measurement]


class BoneSettings(NamedTuple):
    """How to segment bone. `model` is a path or empty, `neck` an LPS point, `box` a block of the scan."""

    method: str = "default"
    model: str = ""
    neck: list[float] | None = None
    box: Box | None = None
    cortex: bool = False


class Marks(NamedTuple):
    """Voxels marked as bone or not bone, and names for the marks seen so far, oldest first."""

    layers: list[Layer]
    history: list[str]


class OrganSettings(NamedTuple):
    """How to segment organs. `model` is a path or empty, `landmarks` six LPS points."""

    method: str = "default"
    model: str = ""
    landmarks: list[list[float]] | None = None


class Annotation(NamedTuple):
    """All that the user has labelled. `stamp` changes whenever the layers or the slices do."""

    stamp: Hashable
    layers: list[Layer]
    slices: list[tuple[str, int]]
    structures: list[Structure]


class Round(NamedTuple):
    """One organ update. `changed_ml` is None for a session's first; `next_slice` if none would help."""

    result: Result
    changed_ml: float | None
    uncertainty: Volume | None
    next_slice: int | None


class Uptakes(NamedTuple):
    """The fields of each `Uptake` of an attenuation correction, and its notes."""

    table: list[SimpleNamespace]
    notes: list[str]
