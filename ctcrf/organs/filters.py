"""Smoothing, interpolation and distances on blocks of the lattice. Spacings are in array order."""

from collections.abc import Sequence

import numpy as np

from ctcrf.parallel import compiled

FAR = 1e4
"""The distance to a set without voxels."""


def along_axes(array: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each axis of a 3D array by its (new, old) matrix."""
    first, second, third = (matrix.astype(np.float32) for matrix in matrices)
    rows = np.ascontiguousarray(array, np.float32).reshape(-1, array.shape[2]) @ third.T
    planes = second @ rows.reshape(*array.shape[:2], -1)
    return (first @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


def smooth(array: np.ndarray, spacing: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Blur with a Gaussian, which is cut off at the edges and normalised there."""
    matrices = []
    for size, step in zip(array.shape, spacing, strict=True):
        apart = np.abs(np.subtract.outer(np.arange(size), np.arange(size))) * step / sigma_mm
        weights = np.where(apart < 4, np.exp(-0.5 * np.minimum(apart, 4) ** 2), 0)
        matrices.append(weights / weights.sum(1, keepdims=True))
    return along_axes(array, matrices)


def interpolate(array: np.ndarray, positions: Sequence[np.ndarray]) -> np.ndarray:
    """Sample linearly on the grid of fractional indices given per axis. The edges continue outwards."""
    crop, matrices = [], []
    for size, wanted in zip(array.shape, positions, strict=True):
        wanted = np.clip(wanted, 0, size - 1)
        used = np.arange(int(wanted.min()), int(np.ceil(wanted.max())) + 1)
        crop.append(slice(used[0], used[-1] + 1))
        matrices.append(np.maximum(1 - np.abs(wanted[:, None] - used), 0))
    return along_axes(array[tuple(crop)], matrices)


def geodesic(seeds: np.ndarray, spacing: np.ndarray, height: np.ndarray, rounds: int = 1) -> np.ndarray:
    """Return the cost of the cheapest path from a seed: its millimetres plus all it climbs and descends.

    Each round sweeps the block once in all six directions, and lets a path turn back once more.
    """
    distance = np.where(seeds, np.float32(0), np.float32(FAR))
    if seeds.any():
        for _ in range(rounds):
            _sweep(distance, height, *np.asarray(spacing, float))
    return distance


def signed_distance(mask: np.ndarray, spacing: np.ndarray, limit_mm: float) -> np.ndarray:
    """Return chamfer millimetres to a mask's outline, positive inside. A spacing of FAR separates slices."""
    mask = np.ascontiguousarray(mask)
    flat, half = np.zeros(mask.shape, np.float32), np.float32(spacing.min() / 2)
    distance = geodesic(~mask, spacing, flat) - geodesic(mask, spacing, flat)
    return np.clip(distance - np.sign(distance) * half, -limit_mm, limit_mm)


@compiled
def _sweep(distance: np.ndarray, height: np.ndarray, dz: float, dy: float, dx: float) -> None:
    depth, rows, columns = distance.shape
    costs, levels, area = distance.ravel(), height.ravel(), rows * columns
    for turn in range(2 * depth - 2 if dz < FAR else 0):  # up, then down
        k, c = depth - 1 - abs(depth - 2 - turn), depth - 1 - abs(depth - 1 - turn)
        _relax(costs, levels, k * area, c * area, rows, columns, dz, dx)
        _relax(costs, levels, k * area, c * area + columns, rows - 1, columns, np.hypot(dz, dy), dx)
        _relax(costs, levels, k * area + columns, c * area, rows - 1, columns, np.hypot(dz, dy), dx)
    for k in range(depth):
        for turn in range(2 * rows - 2):
            j, b = rows - 1 - abs(rows - 2 - turn), rows - 1 - abs(rows - 1 - turn)
            _relax(costs, levels, k * area + j * columns, k * area + b * columns, 1, columns, dy, dx)
        plane, level, step = distance[k], height[k], np.float32(dx)
        for i in range(columns - 1):  # Rows advance together, since each alone would wait on its last step.
            a, e = np.uint64(i), np.uint64(i + 1)
            c, d = np.uint64(columns - 1 - i), np.uint64(columns - 2 - i)
            for j in range(rows):
                plane[j, e] = min(plane[j, e], plane[j, a] + step + abs(level[j, e] - level[j, a]))
                plane[j, d] = min(plane[j, d], plane[j, c] + step + abs(level[j, d] - level[j, c]))


@compiled
def _relax(
    costs: np.ndarray,
    levels: np.ndarray,
    here: int,
    there: int,
    rows: int,
    columns: int,
    across: float,
    dx: float,
) -> None:
    """Shorten the paths to the rows that start at `here`, by a straight or diagonal step from `there`."""
    straight, diagonal, one = np.float32(across), np.float32(np.sqrt(across * across + dx * dx)), np.uint64(1)
    for row in range(rows):
        to, source, last = (
            np.uint64(here + row * columns),
            np.uint64(there + row * columns),
            np.uint64(columns - 1),
        )
        for n in range(one, last):
            a, b = to + n, source + n
            left = costs[b - one] + diagonal + abs(levels[a] - levels[b - one])
            right = costs[b + one] + diagonal + abs(levels[a] - levels[b + one])
            costs[a] = min(costs[a], left, right, costs[b] + straight + abs(levels[a] - levels[b]))
        for end, inner in ((np.uint64(0), min(one, last)), (last, last - min(one, last))):
            a, b, c = to + end, source + end, source + inner
            slanted = costs[c] + diagonal + abs(levels[a] - levels[c])
            costs[a] = min(costs[a], slanted, costs[b] + straight + abs(levels[a] - levels[b]))
