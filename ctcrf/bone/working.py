"""The grids that bone is found on, and where the patient lies on them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ctcrf.boxes import Box
from ctcrf.grid import resample, resize_labels
from ctcrf.hounsfield import in_hounsfield
from ctcrf.masks import grow
from ctcrf.parallel import over_slabs
from ctcrf.volume import Volume

_STEP_MM = 2.0
_THICKEST_MM = 3.4
_BODY_STEP_MM = 4.0
_SMALLEST_LIMB_ML = 15
_THINNEST_MM2 = 20


def occupied_box(ct: Volume) -> Box:
    """Return the block of a canonical CT that is more than air.

    Working grids start from it, so a result does not depend on how much air the file holds.
    """

    def count(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        solid = (ct.array[start:stop] > -300).view(np.uint8)
        return solid.sum(axis=0, dtype=np.uint8), np.array([np.count_nonzero(plane) for plane in solid])

    planes, slices = zip(*over_slabs(count, ct.shape[0]), strict=True)
    plane = np.sum(planes, axis=0)
    counts = np.concatenate(slices), plane.sum(axis=1), plane.sum(axis=0)
    least = _THINNEST_MM2 * ct.spacing[::-1] / (1000 * ct.voxel_ml)
    spans = [np.flatnonzero(along >= voxels) for along, voxels in zip(counts, least, strict=True)]
    return tuple(slice(int(span[0]), int(span[-1]) + 1) if len(span) > 1 else slice(0, 2) for span in spans)


def paper_grid(ct: Volume) -> Volume:
    """Resample a canonical CT to the paper's [2, 2, max(2, Rz)] mm."""
    return resample(ct, (_STEP_MM, _STEP_MM, max(_STEP_MM, ct.spacing[2])), in_hounsfield)


def network_grid(ct: Volume) -> Volume:
    """Resample a canonical CT to the paper's grid, with two changes that suit the network.

    Slices over 3.4 mm are split evenly, and a step within a tenth of 2 mm is kept, which saves a blur.
    """
    steps = np.where(np.abs(ct.spacing / _STEP_MM - 1) < 0.1, ct.spacing, _STEP_MM)
    if ct.spacing[2] > _STEP_MM:
        steps[2] = ct.spacing[2] / np.ceil(ct.spacing[2] / _THICKEST_MM)
    return resample(ct, steps, in_hounsfield)


def body_mask(ct: Volume) -> np.ndarray:
    """Find the patient's tissue in a canonical CT, without table or head rest, on a grid of about 4 mm."""
    tissue = resize_labels(ct.array > -400, coarse_shape(ct, _BODY_STEP_MM))
    core = ~grow(~tissue, axes=(1, 2))  # Table and head rest are thin shells in every axial slice.
    parts, _ = ndimage.label(core)
    sizes_ml = np.bincount(parts[core], minlength=1) * ct.voxel_ml * ct.array.size / core.size
    keep = sizes_ml >= min(_SMALLEST_LIMB_ML, sizes_ml.max())
    keep[0] = False
    return grow(keep[parts], axes=(1, 2))


def coarse_shape(ct: Volume, steps_mm: ArrayLike) -> tuple[int, ...]:
    """Return the shape with steps of about `steps_mm` or more, whatever a header's rounding."""
    return tuple(
        np.ceil(ct.shape * np.minimum(ct.spacing[::-1] / steps_mm, 1) - 0.013).astype(int).clip(1).tolist()
    )
