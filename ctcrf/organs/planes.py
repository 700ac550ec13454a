"""Anatomical planes as array axes. Imports nothing heavier than numpy."""

from itertools import permutations

import numpy as np

from ctcrf.errors import InputError
from ctcrf.volume import Volume

PLANES = ("axial", "coronal", "sagittal")
"""In the order of the array axes of `grid.canonical`."""


def plane_axis(volume: Volume, plane: str) -> int:
    """Return the array axis of `volume` whose index counts the slices of `plane`."""
    if plane not in PLANES:
        raise InputError(f"There is no plane {plane!r}. Choose from: {', '.join(PLANES)}.")
    cosines = np.abs(volume.direction[::-1, ::-1])
    return max(permutations(range(3)), key=lambda axes: cosines[range(3), axes].sum())[PLANES.index(plane)]
