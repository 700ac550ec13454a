"""Volume and mean CT number of each structure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctcrf.boxes import filled_planes
from ctcrf.errors import InputError
from ctcrf.structures import Structure
from ctcrf.volume import Volume


class Measurement(NamedTuple):
    """One structure's figures.

    Attributes:
        name: The structure's name.
        volume_ml: Its volume, 0 if it is absent.
        mean_hu: Its mean CT number, None if it is absent.
        cut_off: Whether it touches the edge of the scan, so that it may be larger than measured.
    """

    name: str
    volume_ml: float
    mean_hu: float | None
    cut_off: bool


def measure(ct: Volume, labels: Volume, structures: Sequence[Structure]) -> list[Measurement]:
    """Measure every one of `structures` in `labels`, which lie on the grid of `ct`."""
    if not ct.same_grid(labels):
        raise InputError(
            f"The labels, of shape {labels.shape}, are not on the CT's grid of shape {ct.shape}."
        )
    size = max((structure.label for structure in structures), default=0) + 1
    counts, sums = np.zeros(size), np.zeros(size)
    for k in filled_planes(labels.array):
        inside = np.flatnonzero(labels.array[k] != 0)
        found = labels.array[k].take(inside).astype(np.intp)
        counts += np.bincount(found, minlength=size)[:size]
        sums += np.bincount(found, ct.array[k].take(inside), minlength=size)[:size]
    faces = [np.moveaxis(labels.array, axis, 0)[end] for axis in range(3) for end in (0, -1)]
    at_edge = np.concatenate([face[face != 0] for face in faces])
    return [
        Measurement(
            structure.name,
            float(counts[label] * labels.voxel_ml),
            float(sums[label] / counts[label]) if counts[label] else None,
            bool((at_edge == label).any()),
        )
        for structure in structures
        for label in [structure.label]
    ]
