"""The grids that bone is found on, and where the patient lies on them."""

import numpy as np
from scipy import ndimage

from ctcrf.grid import resample, resize_labels
from ctcrf.volume import Volume

IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
"""Connects voxels within axial slices only."""
_STEP_MM = 2.0
_THICKEST_MM = 3.4
_BODY_STEP_MM = 4.0
_SMALLEST_LIMB_ML = 15


def paper_grid(ct: Volume) -> Volume:
    """Resample a canonical CT to the paper's [2, 2, max(2, Rz)] mm."""
    return resample(ct, (_STEP_MM, _STEP_MM, max(_STEP_MM, ct.spacing[2])))


def network_grid(ct: Volume) -> Volume:
    """Resample a canonical CT to the paper's grid, with two changes that suit the network.

    Slices over 3.4 mm are split evenly, and a step within a tenth of 2 mm is kept, which saves a blur.
    """
    steps = np.where(np.abs(ct.spacing / _STEP_MM - 1) < 0.1, ct.spacing, _STEP_MM)
    if ct.spacing[2] > _STEP_MM:
        steps[2] = ct.spacing[2] / np.ceil(ct.spacing[2] / _THICKEST_MM)
    return resample(ct, steps)


def body_mask(ct: Volume) -> np.ndarray:
    """Find the patient's tissue in a canonical CT, without table or head rest, on a grid of about 4 mm."""
    coarse = np.ceil(ct.shape * np.minimum(ct.spacing[::-1] / _BODY_STEP_MM, 1)).astype(int)
    tissue = resize_labels(ct.array > -400, tuple(coarse))
    core = ~grow(~tissue, axes=(1, 2))  # Table and head rest are thin shells in every axial slice.
    parts, _ = ndimage.label(core)
    sizes_ml = np.bincount(parts[core], minlength=1) * ct.voxel_ml * ct.array.size / core.size
    keep = sizes_ml >= min(_SMALLEST_LIMB_ML, sizes_ml.max())
    keep[0] = False
    return grow(keep[parts], axes=(1, 2))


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
