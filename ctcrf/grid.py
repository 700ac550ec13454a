"""From the input's grid to a working grid, and back."""

from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.parallel import compiled, over_slabs
from ctcrf.volume import Volume


def _nearest_axes(volume: Volume) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    """Return which array axes run most nearly along S, P and L, and the slices that make them ascend."""
    cosines = volume.direction[::-1, ::-1]
    order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    return order, tuple(slice(None, None, -1 if c < 0 else 1) for c in cosines[range(3), order])


def canonical(volume: Volume) -> Volume:
    """View a volume with its array axes running to superior, posterior and left. No voxel is resampled."""
    order, flips = _nearest_axes(volume)
    columns = [2 - axis for axis in order[::-1]]
    return Volume(volume.array.transpose(order), volume.affine[:, [*columns, 3]]).crop(flips)


def restore(array: np.ndarray, like: Volume) -> Volume:
    """Put an array from the grid of `canonical(like)` on the grid of `like`."""
    order, flips = _nearest_axes(like)
    return like.with_array(np.ascontiguousarray(array[flips].transpose(np.argsort(order))))


def resample(volume: Volume, spacing_mm: ArrayLike) -> Volume:
    """Cover the same extent with voxels as near as possible to `spacing_mm`, given along (i, j, k)."""
    counts = np.maximum(np.round(volume.shape * (volume.spacing / spacing_mm)[::-1]), 1).astype(int)
    ratio = (volume.shape / counts)[::-1]
    step = np.diag([*ratio, 1.0])
    step[:3, 3] = (ratio - 1) / 2
    return Volume(resize(volume.array, tuple(counts)), volume.affine @ step)


def resize(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize to `shape` as float32: interpolated linearly where it grows, averaged where it shrinks."""
    out = np.empty(shape, np.float32)
    taps = [axis_taps(old, new) for old, new in zip(array.shape, shape, strict=True)]
    over_slabs(_resize, shape[0], np.ascontiguousarray(array), *taps[0], *taps[1], *taps[2], out)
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
    start: int,
    stop: int,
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
    for k in range(start, stop):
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
