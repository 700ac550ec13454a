"""From the input's grid to a working grid, and back."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.parallel import compiled, over_slabs
from ctcrf.volume import Volume

Reader = Callable[[np.ndarray], np.ndarray]
"""Turns a few slices of an array into contiguous values, so that no copy of the whole is needed."""


def resample(volume: Volume, spacing_mm: ArrayLike, read: Reader = np.ascontiguousarray) -> Volume:
    """Cover the same extent with voxels as near as possible to `spacing_mm`, given along (i, j, k)."""
    counts = np.maximum(np.round(volume.shape * (volume.spacing / spacing_mm)[::-1]), 1).astype(int)
    return volume.scaled(resize(volume.array, tuple(counts), read), volume.shape / counts)


def resize(array: np.ndarray, shape: tuple[int, ...], read: Reader = np.ascontiguousarray) -> np.ndarray:
    """Resize to `shape` as float32: interpolated linearly where it grows, averaged where it shrinks."""
    out = np.empty(shape, np.float32)
    (k_index, k_weight), j, i = (axis_taps(old, new) for old, new in zip(array.shape, shape, strict=True))

    def slab(start: int, stop: int) -> None:
        index = k_index[start:stop]
        source = read(array[index[0, 0] : index[-1, -1] + 1])
        _resize(source, index - index[0, 0], k_weight[start:stop], *j, *i, out[start:stop])

    over_slabs(slab, shape[0])
    return out


def resize_labels(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize to `shape`, taking the nearest voxel."""
    growing = np.prod(shape) > array.size
    for axis in (2, 1, 0) if growing else (0, 1, 2):  # The last axis is the slow one: do it while small.
        array = array.take(nearest_voxels(array.shape[axis], shape[axis]), axis)
    return array


def nearest_voxels(old: int, new: int) -> np.ndarray:
    """Return, for each of `new` voxels along an axis, the one of `old` voxels that holds its centre."""
    return ((np.arange(new) + 0.5) * old / new).astype(np.int64)


def axis_taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the source indices and weights, each (new, taps), that resize one axis."""
    width = max(old / new, 1.0)
    start = (np.arange(new)[:, None] + 0.5) * old / new - width / 2
    index = np.floor(start).astype(np.int64) + np.arange(int(np.ceil(width)) + 1)
    overlap = np.clip(np.minimum(index + 1, start + width) - np.maximum(index, start), 0, None)
    return np.clip(index, 0, old - 1), (overlap / width).astype(np.float32)


@compiled
def _resize(
    source: np.ndarray,
    k_index: np.ndarray,
    k_weight: np.ndarray,
    j_index: np.ndarray,
    j_weight: np.ndarray,
    i_index: np.ndarray,
    i_weight: np.ndarray,
    out: np.ndarray,
) -> None:
    line = np.empty(source.shape[2], np.float32)
    for k in range(len(out)):
        for j in range(out.shape[1]):
            line[:] = 0
            for a in range(k_index.shape[1]):
                for b in range(j_index.shape[1]):
                    weight = k_weight[k, a] * j_weight[j, b]
                    if weight > 0:
                        row = source[k_index[k, a], j_index[j, b]]
                        for i in range(len(line)):
                            line[i] += weight * np.float32(row[i])
            for i in range(out.shape[2]):
                total = np.float32(0)
                for c in range(i_index.shape[1]):
                    total += i_weight[i, c] * line[np.uint64(i_index[i, c])]
                out[k, j, i] = total
