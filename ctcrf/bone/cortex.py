"""Splitting bone into cortex and marrow."""

from ctcrf.boxes import bounding_box
from ctcrf.errors import InputError
from ctcrf.masks import grow
from ctcrf.structures import BONE, MARROW
from ctcrf.volume import Image, Volume, as_volume

_DENSE_HU = 500
_LAYER_MM = 1.5


def split_cortex(image: Image, labels: Image) -> Volume:
    """Relabel the marrow in a bone result as 3; cortex stays 1 and metal 2.

    Cortex is the bone's outer 1.5 mm, or one voxel if that is more, and whatever else is denser than
    500 HU. A thinner cortex, as on a vertebral body, therefore comes out too thick.
    """
    ct, found = as_volume(image), as_volume(labels)
    if not ct.same_grid(found):
        raise InputError(
            f"The labels (shape {found.shape}) are not on the grid of the CT (shape {ct.shape})."
        )
    out = found.array.copy()
    if box := bounding_box(out, 1):
        outer = out[box] == 0
        for axis, step_mm in enumerate(ct.spacing[::-1]):
            if step_mm < max(2 * ct.spacing.min(), _LAYER_MM):  # A thick slice is no thin layer.
                outer = grow(outer, max(round(_LAYER_MM / step_mm), 1), (axis,))
        out[box][(out[box] == BONE.label) & (ct.array[box] < _DENSE_HU) & ~outer] = MARROW.label
    return found.with_array(out)
