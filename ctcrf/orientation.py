"""Which way a volume's axes run in the patient. Needs only numpy, so Slicer can import it."""

from itertools import permutations

import numpy as np

from ctcrf.errors import InputError
from ctcrf.volume import Volume

PLANES = ("axial", "coronal", "sagittal")
"""In the order of the array axes of `canonical`."""


def canonical(volume: Volume) -> Volume:
    """View a volume with its array axes running to superior, posterior and left. No voxel is resampled."""
    order, flips = _nearest_axes(volume)
    columns = [2 - axis for axis in order[::-1]]
    return Volume(volume.array.transpose(order), volume.affine[:, [*columns, 3]]).crop(flips)


def restore(array: np.ndarray, like: Volume) -> Volume:
    """Put an array from the grid of `canonical(like)` on the grid of `like`."""
    order, flips = _nearest_axes(like)
    return like.with_array(np.ascontiguousarray(array[flips].transpose(np.argsort(order))))


def plane_axis(volume: Volume, plane: str) -> int:
    """Return the array axis of `volume` whose index counts the slices of `plane`."""
    if plane not in PLANES:
        raise InputError(f"There is no plane {plane!r}. Choose from: {', '.join(PLANES)}.")
    return _nearest_axes(volume)[0][PLANES.index(plane)]


def turn_index(volume: Volume, plane: str, index: int) -> int:
    """Turn a slice's index in `volume` into its index in `canonical(volume)`, or back."""
    indices = range(volume.shape[plane_axis(volume, plane)])
    return indices[_nearest_axes(volume)[1][PLANES.index(plane)]][index]


def _nearest_axes(volume: Volume) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    """Return which array axes run most nearly along S, P and L, and the slices that make them ascend."""
    cosines = volume.direction[::-1, ::-1]
    order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    return order, tuple(slice(None, None, -1 if c < 0 else 1) for c in cosines[range(3), order])
