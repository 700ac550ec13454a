"""Simulated users, for measuring and for training. Needs only numpy."""

from collections.abc import Iterable

import numpy as np

from ctcrf.errors import InputError
from ctcrf.organs.annotation import labelled_slices
from ctcrf.orientation import plane_axis
from ctcrf.structures import PAINTED_BACKGROUND
from ctcrf.volume import Volume


def even_indices(labels: Volume, count: int, plane: str = "axial") -> list[int]:
    """Return the middles of `count` equal parts of the span of slices that the structures cover."""
    occupied = labelled_slices(labels, plane)
    if not occupied:
        raise InputError("The reference labels are empty, so no slices can be chosen from them.")
    low, high = occupied[0][1], occupied[-1][1]
    return sorted({round(low + (high - low) * (n + 0.5) / count) for n in range(count)})


def copy_slices(labels: Volume, indices: Iterable[int], plane: str = "axial") -> Volume:
    """Return what a user would draw on these slices, background included as 255. All else is 0."""
    drawn = np.zeros(labels.shape, np.uint8)
    source, target = (np.moveaxis(array, plane_axis(labels, plane), 0) for array in (labels.array, drawn))
    for index in indices:
        target[index] = np.where(source[index] > 0, source[index], PAINTED_BACKGROUND)
    return labels.with_array(drawn)


def even_slices(labels: Volume, count: int, plane: str = "axial") -> Volume:
    """Return `count` evenly spaced complete slices of a reference, ready for `segment_organs(slices=)`."""
    return copy_slices(labels, even_indices(labels, count, plane), plane)
