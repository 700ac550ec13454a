"""How well two masks on one grid agree.

`spacing` is the voxel size in millimetres along (i, j, k), as `Volume.spacing` gives it. A surface is the
set of a mask's voxels that have a face on the outside. Two empty masks agree perfectly.
"""

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.volume import bounding_box


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Return twice the overlap over the sum of the sizes."""
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(np.logical_and(a, b)) / total) if total else 1.0


def surface_dice(a: np.ndarray, b: np.ndarray, spacing: ArrayLike, tolerance_mm: float) -> float:
    """Return the share of both surfaces that lies within `tolerance_mm` of the other."""
    distances = np.concatenate(surface_distances(a, b, spacing))
    return float(np.mean(distances <= tolerance_mm + 1e-6)) if distances.size else 1.0


def hausdorff95(a: np.ndarray, b: np.ndarray, spacing: ArrayLike) -> float:
    """Return the larger 95th percentile of the distances between the surfaces; infinite if one is empty."""
    one_way, other_way = surface_distances(a, b, spacing)
    if not (one_way.size and other_way.size):
        return np.inf if one_way.size or other_way.size else 0.0
    return float(max(np.percentile(one_way, 95), np.percentile(other_way, 95)))


def surface_distances(a: np.ndarray, b: np.ndarray, spacing: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the millimetres from each surface voxel of `a` to the surface of `b`, and the reverse."""
    from scipy.spatial import KDTree

    first, second = (_surface(mask) * np.asarray(spacing, float)[::-1] for mask in (a, b))
    return KDTree(second).query(first)[0], KDTree(first).query(second)[0]


def _surface(mask: np.ndarray) -> np.ndarray:
    from scipy.ndimage import binary_erosion

    box = bounding_box(mask)
    if box is None:
        return np.empty((0, 3))
    block = mask[box] != 0
    return np.argwhere(block & ~binary_erosion(block)) + np.array([side.start for side in box])
