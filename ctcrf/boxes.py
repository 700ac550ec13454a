"""Blocks of arrays."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Box: TypeAlias = tuple[slice, ...]
"""A block of an array: one slice per axis, in [k, j, i] order."""
CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
"""The eight corners of the unit cube."""


def whole(shape: tuple[int, ...]) -> Box:
    """Return the block that covers an array."""
    return tuple(slice(0, size) for size in shape)


def within(box: Box, outer: Box) -> Box:
    """Count a block's indices from the start of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def union(boxes: Iterable[Box]) -> Box:
    """Return the smallest block that holds all of these."""
    return tuple(
        slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*boxes, strict=True)
    )


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box | None:
    """Return the block that holds the non-zero voxels plus `margin` voxels, or None if there are none."""
    planes = filled_planes(mask)
    if not len(planes):
        return None
    plane = np.asarray(mask[planes[0] : planes[-1] + 1].any(axis=0))
    spans = planes, np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))
    return tuple(
        slice(max(int(span[0] - extra), 0), min(int(span[-1] + 1 + extra), size))
        for span, extra, size in zip(spans, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )


def filled_planes(array: np.ndarray) -> np.ndarray:
    """Return the indices along the first axis that hold anything but zeros."""
    return np.flatnonzero(unflipped(array).any(axis=(1, 2)))


def unflipped(array: np.ndarray) -> np.ndarray:
    """View each plane in the order of its memory. NumPy reduces a reversed axis five times slower."""
    return array[:, *(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides[1:])]


def copy_filled(source: np.ndarray, target: np.ndarray | None = None) -> np.ndarray:
    """Copy labels into `target`, or into a new array. It must hold zeros, and is returned.

    Empty planes are not written, so the system never backs them with memory.
    """
    target = np.zeros(source.shape, source.dtype) if target is None else target
    for k in filled_planes(source):
        target[k] = source[k]
    return target
