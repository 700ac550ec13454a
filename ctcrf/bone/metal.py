"""Implants, fillings and devices."""

import numpy as np
from scipy import ndimage

from ctcrf.bone.evidence import Evidence
from ctcrf.bone.parsing import Survey
from ctcrf.boxes import bounding_box, unflipped
from ctcrf.grid import nearest_voxels
from ctcrf.masks import grow
from ctcrf.parallel import over_slabs
from ctcrf.volume import Volume

_CORE_HU = 2800
_EDGE_HU = 2000
_SMALLEST_ML = 0.008
_LEAST_LOGIT = -1.0
_STREAM_HU = 900
_STREAM_MM = 50
_STREAM_PENALTY = 2


def find_metal(ct: Volume, survey: Survey) -> np.ndarray:
    """Return the flat indices of the metal in a checked CT.

    Metal is a piece above 2800 HU with its edge down to 2000 HU. The survey's network, if it has one,
    vetoes pieces that it takes for enamel or injected contrast.
    """
    peaks = np.concatenate(over_slabs(lambda a, b: unflipped(ct.array[a:b]).max(axis=(1, 2)), ct.shape[0]))
    found = [np.zeros(0, np.int64)]
    for (rows,) in ndimage.find_objects(ndimage.label(ndimage.binary_dilation(peaks >= _CORE_HU))[0]):
        _, down, across = bounding_box(ct.array[rows] >= _CORE_HU, 1) or ()
        hu, corner = ct.array[rows, down, across], np.array([[rows.start], [down.start], [across.start]])
        core = hu >= _CORE_HU
        pieces = ndimage.label(core, np.ones((3, 3, 3)))[0][core]
        sizes = np.bincount(pieces)
        keep = sizes * ct.voxel_ml >= _SMALLEST_ML
        if survey.evidence:
            places = zip(survey.working.shape, ct.shape, np.nonzero(core) + corner, strict=True)
            voxels = [nearest_voxels(old, new)[index] for old, new, index in places]
            votes = _metal_logits(survey.working, survey.evidence, *voxels)
            keep &= np.bincount(pieces, votes) > _LEAST_LOGIT * sizes
        core[core.copy()] = keep[pieces]
        found.append(
            np.ravel_multi_index(tuple(np.nonzero(grow(core) & (hu >= _EDGE_HU)) + corner), ct.shape)
        )
    return np.concatenate(found)


def _metal_logits(
    working: Volume, evidence: Evidence, k: np.ndarray, j: np.ndarray, i: np.ndarray
) -> np.ndarray:
    """Return the network's log-odds at some voxels, lowered in long dense streams clear of bone: veins."""
    reach = round(_STREAM_MM / working.spacing[2])
    rows = slice(max(k.min() - reach, 0), k.max() + reach)
    bone, logit = evidence.bone[rows] > 0, evidence.metal[rows].copy()
    streams, _ = ndimage.label((working.array[rows] > _STREAM_HU) & ~bone, np.ones((3, 3, 3)))
    for number, box in enumerate(ndimage.find_objects(streams), 1):
        if np.linalg.norm(streams[box].shape * working.spacing[::-1]) > _STREAM_MM:
            own = streams[box] == number
            if grow(bone[box])[own].mean() < 0.3:
                logit[box][grow(own)] -= _STREAM_PENALTY
    return logit[k - rows.start, j, i]
