"""Splitting bone into cortex and marrow."""

import numpy as np

from ctcrf.errors import InputError
from ctcrf.structures import BONE, MARROW
from ctcrf.volume import Image, Volume, as_volume, bounding_box

_DENSE_HU = 500


def split_cortex(image: Image, labels: Image) -> Volume:
    """Relabel the marrow in a bone result as 3; cortex stays 1 and metal 2.

    Cortex is the bone's outer layer of voxels, and whatever else is denser than 500 HU. A cortex thinner
    than a voxel, as on a vertebral body, therefore comes out one voxel thick.
    """
    ct, found = as_volume(image), as_volume(labels)
    if not ct.same_grid(found):
        raise InputError(
            f"The labels (shape {found.shape}) are not on the grid of the CT (shape {ct.shape})."
        )
    out = found.array.copy()
    if box := bounding_box(out, 1):
        solid = out[box] > 0
        marrow = (out[box] == BONE.label) & (ct.array[box] < _DENSE_HU)
        for axis in np.flatnonzero(
            ct.spacing[::-1] < 2 * ct.spacing.min()
        ):  # A thick slice is no thin layer.
            inner, whole = np.moveaxis(marrow, axis, 0), np.moveaxis(solid, axis, 0)
            inner[1:] &= whole[:-1]
            inner[:-1] &= whole[1:]
        out[box][marrow] = MARROW.label
    return found.with_array(out)
