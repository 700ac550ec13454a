"""A labelled scan, reduced to what the classifiers learn from."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ctcrf.bone.parsing import Graph, Parse, Survey
from ctcrf.bone.regions import Regions
from ctcrf.datasets import Case
from ctcrf.errors import InputError
from ctcrf.grid import resize
from ctcrf.hounsfield import prepare_ct
from ctcrf.orientation import canonical
from ctcrf.structures import BONE, MARROW
from ctcrf.volume import Image, Volume, as_volume

LabelledScan: TypeAlias = "Case | tuple[Image, Image]"
UNKNOWN = 255
"""In training labels: may or may not be bone."""


@dataclass(frozen=True, eq=False)
class Truth:
    """The labels of a scan's supervoxels.

    Attributes:
        bone_ml: The bone in each.
        known_ml: The volume in each that is labelled, as bone or as background.
        all_bone_ml: The bone in the whole scan, pruned parts included.
    """

    bone_ml: np.ndarray
    known_ml: np.ndarray
    all_bone_ml: float

    @property
    def fraction(self) -> np.ndarray:
        """How much of each supervoxel's labelled volume is bone."""
        return self.bone_ml / np.maximum(self.known_ml, 1e-9)

    def dice(self, chosen: np.ndarray) -> float:
        """Return the voxel Dice, on the working grid, of calling the `chosen` supervoxels bone."""
        return float(2 * self.bone_ml[chosen].sum() / (self.known_ml[chosen].sum() + self.all_bone_ml + 1e-9))

    @property
    def ceiling(self) -> float:
        """The voxel Dice when every supervoxel has its true label."""
        return self.dice(self.fraction > 0.5)


@dataclass(frozen=True, eq=False)
class Example:
    """A scan's graph and its labels."""

    graph: Graph
    truth: Truth


def load_labelled(case: LabelledScan) -> tuple[Volume, np.ndarray]:
    """Return a prepared CT, and its labels as 0, 1 for bone, and UNKNOWN for anything else."""
    ct, labels = case.load() if isinstance(case, Case) else map(as_volume, case)
    try:
        if not ct.same_grid(labels):
            raise InputError(
                f"The labels (shape {labels.shape}) are not on the CT's grid (shape {ct.shape})."
            )
        table = np.full(256, UNKNOWN, np.uint8)
        table[[0, BONE.label, MARROW.label]] = 0, 1, 1
        return prepare_ct(ct), np.ascontiguousarray(table[canonical(labels).array.astype(np.uint8)])
    except InputError as error:
        raise InputError(f"Case {case.name}: {error}" if isinstance(case, Case) else error) from error


def working_labels(labels: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the fraction of each voxel of a working grid that is bone, and that is labelled at all."""
    bone, known = (resize(mask.astype(np.int16), shape) for mask in (labels == 1, labels <= 1))
    return bone, known


def find_truth(survey: Survey, regions: Regions, bone: np.ndarray, known: np.ndarray) -> Truth:
    """Add up `working_labels` over each supervoxel."""
    voxel_ml = survey.working.voxel_ml
    bone_ml, known_ml = (
        regions.mean(regions.at(survey.cut(a))) * regions.sizes * voxel_ml for a in (bone, known)
    )
    return Truth(bone_ml, known_ml, float(bone.sum(dtype=float) * voxel_ml))


def make_example(parse: Parse, labels: np.ndarray) -> Example:
    """Label a parsed scan's supervoxels."""
    fractions = working_labels(labels, parse.survey.working.shape)
    return Example(parse.graph, find_truth(parse.survey, parse.regions, *fractions))
