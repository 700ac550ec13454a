"""Supervoxels as a list of voxels, and their region adjacency graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctcrf.bone.watershed import face_offsets
from ctcrf.volume import Volume

BIN_EDGES_HU = np.array([450, 750, 1250, 1600]) - 1024
"""Between the paper's five tissue bins, which it gives as CT numbers."""
BINS = len(BIN_EDGES_HU) + 1
UNIT_ML = 0.008


@dataclass(frozen=True, eq=False)
class Regions:
    """Supervoxels, numbered from 0.

    Attributes:
        grid: The CT that they divide. None of them touches its outermost voxels.
        voxels: Ascending flat indices of all their voxels.
        owner: The supervoxel of each of `voxels`.
    """

    grid: Volume
    voxels: np.ndarray
    owner: np.ndarray

    @cached_property
    def count(self) -> int:
        """The number of supervoxels."""
        return int(self.owner.max(initial=-1)) + 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """Voxels in each."""
        return np.bincount(self.owner, minlength=self.count)

    def at(self, array: np.ndarray) -> np.ndarray:
        """Read an array on the grid at `voxels`."""
        return array.ravel()[self.voxels]

    def owners_at(self, voxels: np.ndarray) -> np.ndarray:
        """Return the supervoxels that hold any of some flat indices."""
        first, last = np.searchsorted(self.voxels, voxels), np.searchsorted(self.voxels, voxels, "right")
        return np.unique(self.owner[first[last > first]])

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average values given at `voxels` over each supervoxel."""
        return np.bincount(self.owner, values, self.count) / self.sizes

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Spread one value per supervoxel over the grid, with 0 elsewhere."""
        array = np.zeros(self.grid.shape, values.dtype)
        array.ravel()[self.voxels] = values[self.owner]
        return array

    def regroup(self, groups: np.ndarray) -> "Regions":
        """Give each supervoxel a new number. Equal numbers merge, and negative ones are dropped."""
        kept = groups >= 0
        dense = np.full(self.count, -1)
        dense[kept] = np.unique(groups[kept], return_inverse=True)[1]
        owner = dense[self.owner]
        return Regions(self.grid, self.voxels[owner >= 0], owner[owner >= 0])

    @cached_property
    def histograms(self) -> np.ndarray:
        """Volume in each tissue bin, (count, 5), in the paper's unit of 8 cubic millimetres."""
        hu = self.at(self.grid.array)
        bins = self.owner * BINS + sum((hu >= edge).view(np.uint8) for edge in BIN_EDGES_HU)
        return np.bincount(bins, minlength=self.count * BINS).reshape(-1, BINS) * (
            self.grid.voxel_ml / UNIT_ML
        )

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The supervoxel beyond each face of each voxel, or -1: (6, voxels), ordered as `face_offsets`."""
        numbers = self.paint(np.arange(1, self.count + 1, dtype=np.int32)).ravel()
        return np.stack([numbers[self.voxels + offset] - 1 for offset in face_offsets(self.grid.shape)])

    @cached_property
    def surfaces_mm2(self) -> np.ndarray:
        """The whole boundary area of each."""
        exposed = self.neighbours != self.owner
        return np.bincount(self.owner, np.tile(self._faces_mm2, 2) @ exposed, self.count)

    @cached_property
    def adjacency(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that touch, (pairs, 2) with the lower number first, and the area that they share."""
        keys = []
        for axis, other in enumerate(self.neighbours[:3]):
            touching = np.flatnonzero((other >= 0) & (other != self.owner))
            a, b = self.owner[touching], other[touching].astype(np.int64)
            keys.append((np.minimum(a, b) * self.count + np.maximum(a, b)) * 4 + axis)
        faces = np.sort(np.concatenate(keys))
        first = np.diff(faces >> 2, prepend=-1) > 0
        pairs = np.column_stack(np.divmod(faces[first] >> 2, max(self.count, 1)))
        return pairs, np.bincount(np.cumsum(first) - 1, self._faces_mm2[faces & 3], len(pairs))

    @property
    def _faces_mm2(self) -> np.ndarray:
        return 1000 * self.grid.voxel_ml / self.grid.spacing[::-1]
