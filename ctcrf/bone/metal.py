"""Implants, fillings and devices."""

import numpy as np
from scipy import ndimage

from ctcrf.bone.working import grow
from ctcrf.grid import nearest_voxels
from ctcrf.parallel import over_slabs
from ctcrf.volume import Volume, bounding_box

_CORE_HU = 2800
_EDGE_HU = 2000
_SMALLEST_ML = 0.008
_LEAST_LOGIT = -1.0


def find_metal(ct: Volume, logit: np.ndarray | None) -> np.ndarray:
    """Return the flat indices of the metal in a prepared CT.

    Metal is a piece above 2800 HU with its edge down to 2000 HU. The network's `logit`, on its working
    grid, vetoes pieces that it takes for enamel or injected contrast.
    """
    peaks = np.concatenate(over_slabs(lambda a, b: ct.array[a:b].max(axis=(1, 2)), ct.shape[0]))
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
