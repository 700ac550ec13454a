"""How well two masks on one grid agree.

`spacing` is the voxel size in millimetres along (i, j, k), as `Volume.spacing` gives it. A surface is the
set of a mask's voxels that have a face on the outside. Two empty masks agree perfectly.
"""

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.boxes import bounding_box


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Return twice the overlap over the sum of the sizes."""
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(np.logical_and(a, b)) / total) if total else 1.0


def surface_measures(
    a: np.ndarray, b: np.ndarray, spacing: ArrayLike, tolerance_mm: float
) -> tuple[float, float]:
    """Return the surface Dice and the 95th-percentile distance.

    The first is the share of both surfaces that lies within `tolerance_mm` of the other. The second is the
    larger of the two directions', and infinite if one mask is empty.
    """
    from scipy.spatial import KDTree

    first, second = (_surface(mask) * np.asarray(spacing, float)[::-1] for mask in (a, b))
    if not (len(first) and len(second)):
        return (0.0, np.inf) if len(first) or len(second) else (1.0, 0.0)
    distances = [KDTree(x, balanced_tree=False).query(y)[0] for x, y in ((first, second), (second, first))]
    within = np.mean(np.concatenate(distances) <= tolerance_mm + 1e-6)
    return float(within), float(max(np.percentile(one_way, 95) for one_way in distances))


def _surface(mask: np.ndarray) -> np.ndarray:
    from scipy.ndimage import binary_erosion

    box = bounding_box(mask)
    if box is None:
        return np.empty((0, 3))
    block = mask[box] != 0
    return np.argwhere(block & ~binary_erosion(block)) + np.array([side.start for side in box])
