"""A watershed with pre-flooding, restricted to the voxels that matter."""

import numpy as np

from ctcrf.parallel import compiled


def watershed(relief: np.ndarray, zones: np.ndarray, level: int) -> np.ndarray:
    """Split a relief into basins, as ITK's morphological watershed does when it draws no lines.

    Args:
        relief: uint8 heights.
        zones: uint8. Zone 0 is skipped and must include the outermost voxels; no basin spans two zones.
        level: A basin that is no deeper than this joins the first that it meets.

    Returns:
        int32 basin numbers from 1, and 0 in zone 0.
    """
    voxels = np.flatnonzero(zones > 0)
    order = voxels[np.argsort(relief.ravel()[voxels], kind="stable")]
    basins = np.zeros(relief.shape, np.int32)
    _flood(relief.ravel(), zones.ravel(), order, face_offsets(relief.shape), level, basins.ravel())
    return basins


def face_offsets(shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat-index steps to the six face neighbours: +k, +j, +i, then their opposites."""
    steps = np.array([shape[1] * shape[2], shape[2], 1], np.int64)
    return np.r_[steps, -steps]


@compiled
def find_root(parent: np.ndarray, node: int) -> int:
    """Return the representative of `node` in a disjoint-set forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@compiled
def _flood(
    relief: np.ndarray,
    zones: np.ndarray,
    order: np.ndarray,
    offsets: np.ndarray,
    level: int,
    basins: np.ndarray,
) -> None:
    """Vincent and Soille's immersion, with one first-in-first-out queue per height."""
    starts = np.zeros(257, np.int64)
    for voxel in order:
        starts[relief[voxel] + 1] += 1
    for height in range(256):
        starts[height + 1] += starts[height]
    queue, tails = np.empty(len(order), np.int64), starts.copy()
    parent, floor = np.zeros(len(order) + 1, np.int32), np.zeros(len(order) + 1, np.int32)
    count = 0
    for height in range(256):
        head = unclaimed = starts[height]
        while head < starts[height + 1]:
            if head == tails[height]:  # What no basin has reached at this height is a new minimum.
                while basins[order[unclaimed]]:
                    unclaimed += 1
                count += 1
                parent[count], floor[count], basins[order[unclaimed]] = count, height, count
                queue[head] = order[unclaimed]
                tails[height] += 1
            voxel = queue[head]
            head += 1
            mine = find_root(parent, basins[voxel])
            for offset in offsets:
                other = voxel + offset
                if zones[other] != zones[voxel]:
                    continue
                if basins[other] == 0:
                    basins[other] = mine
                    queue[tails[relief[other]]] = other
                    tails[relief[other]] += 1
                elif relief[other] <= height and basins[other] != mine:
                    theirs = find_root(parent, basins[other])
                    if height - max(floor[mine], floor[theirs]) <= level:
                        # Basins are numbered in order of depth, so the lower number has the lower floor.
                        parent[max(mine, theirs)] = mine = min(mine, theirs)
    number, kept = np.zeros(count + 1, np.int32), 0
    for basin in range(1, count + 1):
        kept += parent[basin] == basin
        number[basin] = kept if parent[basin] == basin else number[parent[basin]]
    for voxel in order:
        basins[voxel] = number[basins[voxel]]
