"""Operations on binary masks."""

import numpy as np
from scipy import ndimage

IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
"""Connects voxels within axial slices only."""


def grow(mask: np.ndarray, voxels: int = 1, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
    """Dilate with a box, many times faster than scipy does."""
    mask = mask.copy()
    for axis in axes * voxels:
        view = np.moveaxis(mask, axis, 0)
        view[1:] |= view[:-1].copy(order="K")
        view[:-1] |= view[1:].copy(order="K")
    return mask


def enclosed(mask: np.ndarray) -> np.ndarray:
    """Return what `mask` encloses within each axial slice."""
    outside, count = ndimage.label(~mask, IN_PLANE)
    shut = np.arange(count + 1) > 0
    shut[outside[:, [0, -1]]] = shut[outside[:, :, [0, -1]]] = False
    return shut[outside]


def large_pieces(mask: np.ndarray, voxels: float) -> np.ndarray:
    """Keep the connected pieces of at least so many voxels."""
    pieces, _ = ndimage.label(mask)
    return mask & (np.bincount(pieces.ravel()) >= voxels)[pieces]
