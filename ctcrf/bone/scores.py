"""The CRF's verdict as a score on the working grid."""

import numpy as np

from ctcrf.bone.narrow_band import SURE
from ctcrf.bone.parsing import Parse
from ctcrf.volume import Volume

_OVERRULED = 0.2
_MARK_RADIUS_MM = 3.0
_MARK_TOLERANCE_HU = 150


def working_scores(parse: Parse, unmarked: np.ndarray, bone: np.ndarray) -> np.ndarray:
    """Score each voxel from its supervoxel's label, which is `unmarked` before corrections and `bone` after.

    The network's finer shading is kept. Where the CRF overrules it, the shading is shifted just far enough;
    where the user does, it is dropped.
    """
    owner = parse.regions.owner
    values = np.where(bone, SURE, -SURE)[owner]
    if parse.logit is not None:
        odds = parse.regions.mean(parse.logit)
        shift = np.where(unmarked == (odds > 0), 0, np.where(unmarked, _OVERRULED, -_OVERRULED) - odds)
        shaded = np.round(SURE * np.tanh((parse.logit + shift[owner]) / 2))
        values = np.where((bone == unmarked)[owner], shaded, values)
    block = np.full(parse.regions.grid.shape, -SURE, np.int8)
    block.ravel()[parse.regions.voxels] = values
    return parse.survey.paste(block, -SURE)


def paint_marks(scores: np.ndarray, working: Volume, voxels: np.ndarray, bone: bool) -> None:
    """Decide the like voxels within 3 mm of marked [k, j, i] voxels, also where there is no supervoxel."""
    steps = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    ball = steps[np.linalg.norm(steps * working.spacing[::-1], axis=1) <= _MARK_RADIUS_MM]
    near = np.clip(voxels[:, None] + ball, 0, np.subtract(working.shape, 1))
    like = np.abs(working.array[tuple(near.T)] - working.array[tuple(voxels.T)]) < _MARK_TOLERANCE_HU
    scores[tuple(near[like.T].T)] = SURE if bone else -SURE
