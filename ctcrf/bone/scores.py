"""The CRF's verdict as a score on the working grid."""

import numpy as np

from ctcrf.bone.narrow_band import SURE
from ctcrf.bone.parsing import Parse
from ctcrf.volume import Volume

_MARK_RADIUS_MM = 3.0
_MARK_TOLERANCE_HU = 150


def working_scores(parse: Parse, bone: np.ndarray) -> np.ndarray:
    """Score each voxel from its supervoxel's label. Where the network agrees, its finer shading is kept."""
    chosen = bone[parse.regions.owner]
    values = np.where(chosen, SURE, -SURE)
    if parse.logit is not None:
        values = np.where(chosen == (parse.logit > 0), np.round(SURE * np.tanh(parse.logit / 2)), values)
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
