"""The labelled scans of the project's data folder: their folds, and how far their labels are trusted."""

from pathlib import Path

import numpy as np

from ctcrf.bone.training.examples import UNKNOWN
from ctcrf.bone.training.references import teacher_probability
from ctcrf.errors import InputError
from ctcrf.io.scans import read_volume
from ctcrf.masks import grow, large_pieces
from ctcrf.network.runtime import Network
from ctcrf.orientation import canonical
from ctcrf.volume import Volume

FOLDS = (
    ("lidc_0001", "partial_openkbp_54", "partial_openkbp_115"),
    ("ts_example_ct", "partial_verse012"),
    ("tptbox_lumbar_crop", "partial_openkbp_133", "partial_openkbp_200"),
)
"""Each begins with a completely labelled scan."""
_METAL_HU = 2500


def is_partial(name: str) -> bool:
    """Say whether a case's name marks it as having only some of its bones labelled."""
    return name.startswith("partial")


def read_scan(folder: Path, name: str) -> Volume:
    """Read one image of a case in canonical orientation."""
    return canonical(read_volume(folder / f"{name}.nii.gz"))


def training_labels(folder: Path, ct: Volume, teacher: Network) -> np.ndarray:
    """Return a case's labels, with UNKNOWN where their 0 may be bone.

    The complete labels leave out rib heads and facet joints: those are what `teacher` finds joined to
    labelled bone, beyond its edge. In partial labels, 0 holds only where the teacher finds nothing.
    """
    bone, probability = read_scan(folder, "bone").array > 0, teacher_probability(ct, teacher)
    if is_partial(folder.name):
        unknown = grow((probability > 0.1) | (ct.array > 250)) & ~bone
    else:
        omitted = large_pieces((probability > 0.5) & ~grow(bone), 0.1 / ct.voxel_ml)
        unknown = grow(omitted & grow(bone, round(20 / ct.spacing[0]))) & ~bone
    dense = ct.array > _METAL_HU
    return np.where(unknown | (grow(dense & grow(bone)) & (ct.array > 1800)), UNKNOWN, bone).astype(np.uint8)


def fold_model_path(work: Path, fold: int) -> Path:
    """Return where the recipe leaves the model that has never seen the scans of `fold`."""
    return work / f"bone_fold{fold}.ctcrf"


def held_out_model_path(work: Path, name: str) -> Path:
    """Return the model of the fold that left out the case `name`."""
    for fold, names in enumerate(FOLDS):
        if name in names:
            return fold_model_path(work, fold)
    raise InputError(
        f"Case {name} is in none of the recipe's folds. Measure it with --model instead of --work."
    )
