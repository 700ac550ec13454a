"""Parallel-beam projection of axial slices, as sparse matrices that serve every slice at once."""

import numpy as np
from scipy.sparse import csc_array

from ctcrf.parallel import thread_map

SUBSETS = 12
ANGLES_PER_SUBSET = 8


def projection_subsets(support: np.ndarray, spacing_mm: np.ndarray) -> list[csc_array]:
    """Return matrices that turn pixels into line integrals in cm, each for evenly spread angles.

    Args:
        support: The [j, i] pixels to project. Their order in `support.nonzero()` is that of the columns.
        spacing_mm: Pixel size along (i, j).
    """
    points = np.argwhere(support)[:, ::-1] * spacing_mm
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    count = SUBSETS * ANGLES_PER_SUBSET
    angles = (np.arange(count) + 0.5) * np.pi / count
    order = np.arange(SUBSETS) * 5 % SUBSETS  # Consecutive subsets look from far apart.
    return thread_map(lambda first: _matrix(points, spacing_mm, angles[first::SUBSETS]), order)


def _matrix(points: np.ndarray, spacing_mm: np.ndarray, angles: np.ndarray) -> csc_array:
    """Spread each pixel over the two bins that its shadow overlaps (distance-driven projection).

    The shadows of a row of pixels tile the detector, so no angle shows a moire pattern.
    """
    bin_mm = spacing_mm.max()
    normals = np.stack([np.cos(angles), np.sin(angles)]) / bin_mm
    half = int(np.linalg.norm(points, axis=1).max() / bin_mm) + 2
    width = (np.abs(normals) * spacing_mm[:, None]).max(axis=0)
    edge = points[:, :1] * normals[0] + points[:, 1:] * normals[1] + (half - width / 2)
    first = edge.astype(np.int32)
    share = np.minimum((first + 1 - edge) / width, 1).astype(np.float32)
    first += np.arange(len(angles), dtype=np.int32) * 2 * half
    weights = np.stack([share, 1 - share], axis=-1).ravel() * float(spacing_mm.prod() / bin_mm / 10)
    rows = np.stack([first, first + 1], axis=-1).ravel()
    starts = np.arange(len(points) + 1, dtype=np.int32) * 2 * len(angles)
    return csc_array((weights, rows, starts), shape=(len(angles) * 2 * half, len(points)))
