"""Implants, fillings and devices."""

import numpy as np
from scipy import ndimage

from ctcrf.bone.parsing import Survey
from ctcrf.bone.working import grow
from ctcrf.grid import nearest_voxels
from ctcrf.parallel import over_slabs
from ctcrf.volume import Volume, bounding_box

_CORE_HU = 2800
_EDGE_HU = 2000
_SMALLEST_ML = 0.008
_LEAST_LOGIT = -1.0
_STREAM_HU = 900
_STREAM_MM = 50
_STREAM_PENALTY = 2


def find_metal(ct: Volume, survey: Survey) -> np.ndarray:
    """Return the flat indices of the metal in a prepared CT.

    Metal is a piece above 2800 HU with its edge down to 2000 HU. The survey's network, if it has one,
    vetoes pieces that it takes for enamel or injected contrast.
    """
    peaks = np.concatenate(over_slabs(lambda a, b: ct.array[a:b].max(axis=(1, 2)), ct.shape[0]))
    logit = _metal_logit(survey) if peaks.max() >= _CORE_HU else None
    found = [np.zeros(0, np.int64)]
    for (rows,) in ndimage.find_objects(ndimage.label(ndimage.binary_dilation(peaks >= _CORE_HU))[0]):
        _, down, across = bounding_box(ct.array[rows] >= _CORE_HU, 1) or ()
        hu, corner = ct.array[rows, down, across], np.array([[rows.start], [down.start], [across.start]])
        core = hu >= _CORE_HU
        pieces = ndimage.label(core, np.ones((3, 3, 3)))[0][core]
        sizes = np.bincount(pieces)
        keep = sizes * ct.voxel_ml >= _SMALLEST_ML
        if logit is not None:
            places = zip(logit.shape, ct.shape, np.nonzero(core) + corner, strict=True)
            votes = logit[tuple(nearest_voxels(old, new)[index] for old, new, index in places)]
            keep &= np.bincount(pieces, votes) > _LEAST_LOGIT * sizes
        core[core.copy()] = keep[pieces]
        found.append(
            np.ravel_multi_index(tuple(np.nonzero(grow(core) & (hu >= _EDGE_HU)) + corner), ct.shape)
        )
    return np.concatenate(found)


def _metal_logit(survey: Survey) -> np.ndarray | None:
    """Return the network's log-odds, lowered in long dense streams that lie clear of bone, as veins do."""
    if survey.evidence is None:
        return None
    bone, logit = survey.evidence.bone > 0, survey.evidence.metal.copy()
    streams, _ = ndimage.label((survey.working.array > _STREAM_HU) & ~bone, np.ones((3, 3, 3)))
    for number, box in enumerate(ndimage.find_objects(streams), 1):
        if np.linalg.norm(streams[box].shape * survey.working.spacing[::-1]) > _STREAM_MM:
            own = streams[box] == number
            if grow(bone[box])[own].mean() < 0.3:
                logit[box][grow(own)] -= _STREAM_PENALTY
    return logit
