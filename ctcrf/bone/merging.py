"""Recursive merging of supervoxels over their nearest-neighbour graph (the paper's section 2)."""

import heapq

import numpy as np

from ctcrf.bone.watershed import find_root
from ctcrf.parallel import compiled

_LEAST_OVERLAP = 1e-6


def merge(
    histograms: np.ndarray,
    pairs: np.ndarray,
    most_regions: int,
    least_dissimilarity: float,
    largest: float = np.inf,
    slack: float = 0.05,
) -> np.ndarray:
    """Merge the most alike neighbours until at most `most_regions` remain and all differ by over the least.

    Args:
        histograms: Volume per tissue bin of each region.
        pairs: The region adjacency graph, (pairs, 2).
        most_regions: The first half of the paper's stopping rule.
        least_dissimilarity: The second half.
        largest: No merge may make a region of more than this volume.
        slack: A region looks for its nearest neighbour anew only once it has grown by this fraction;
            meanwhile its neighbours still find it. 0 gives the exact order, in quadratic time.

    Returns:
        For each region, one representative of those that it merged with.
    """
    ends = np.ascontiguousarray(pairs, np.int64).ravel()
    return _merge(
        histograms.astype(float), ends, most_regions, float(least_dissimilarity), float(largest), slack
    )


@compiled
def join(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return, for each of `count` regions, one representative of all that `pairs` connect it with."""
    parent = np.arange(count)
    for n in range(len(pairs)):
        parent[find_root(parent, pairs[n, 0])] = find_root(parent, pairs[n, 1])
    for node in range(count):
        parent[node] = find_root(parent, node)
    return parent


@compiled
def dissimilarities(histograms: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return Eq. 1 for each pair."""
    out = np.empty(len(pairs))
    for n in range(len(pairs)):
        out[n] = _dissimilarity(histograms, pairs[n, 0], pairs[n, 1], np.inf)
    return out


@compiled
def _dissimilarity(histograms: np.ndarray, a: int, b: int, largest: float) -> float:
    size_a = size_b = overlap = 0.0
    for k in range(histograms.shape[1]):
        size_a += histograms[a, k]
        size_b += histograms[b, k]
        overlap += np.sqrt(histograms[a, k] * histograms[b, k])
    if size_a + size_b > largest:
        return np.inf
    return -min(size_a, size_b) * np.log(min(max(overlap / np.sqrt(size_a * size_b), _LEAST_OVERLAP), 1.0))


@compiled
def _nearest(
    node: int, histograms: np.ndarray, parent: np.ndarray, ends: np.ndarray, links: np.ndarray, largest: float
) -> tuple[float, int, int]:
    """Walk the ring of edge ends around `node`, and unlink those that no longer lead out of it."""
    best, nearest = np.inf, node
    anchor = previous = len(ends) + node
    while links[previous] != anchor:
        end = links[previous]
        other = find_root(parent, ends[end ^ 1]) if end < len(ends) else node
        if other == node:
            links[previous] = links[end]
            continue
        previous = end
        cost = _dissimilarity(histograms, node, other, largest)
        if cost < best:
            best, nearest = cost, other
    return best, node, nearest


@compiled
def _merge(
    histograms: np.ndarray, ends: np.ndarray, most: int, least: float, largest: float, slack: float
) -> np.ndarray:
    count = remaining = len(histograms)
    parent, links = np.arange(count), np.arange(len(ends) + count)
    for end in range(len(ends)):
        anchor = len(ends) + ends[end]
        links[end], links[anchor] = links[anchor], end
    sizes, searched_at, before = np.zeros(count), np.zeros(count), -1
    for node in range(count):
        sizes[node] = searched_at[node] = histograms[node].sum()
    while remaining != before:  # Another round finds what the slack has hidden.
        before = remaining
        # The nearest-neighbour graph: one entry per region, the most alike pair on top.
        heap = [_nearest(n, histograms, parent, ends, links, largest) for n in range(count) if parent[n] == n]
        heapq.heapify(heap)
        while heap:
            cost, node, other = heapq.heappop(heap)
            if cost == np.inf or (remaining <= most and cost > least):
                break
            if parent[node] != node:
                continue
            other = find_root(parent, other)
            if other == node:
                continue
            if _dissimilarity(histograms, node, other, largest) > cost * (1 + slack) + 1e-9:
                heapq.heappush(heap, _nearest(node, histograms, parent, ends, links, largest))
                continue
            if sizes[other] > sizes[node]:
                node, other = other, node
            parent[other], remaining = node, remaining - 1
            sizes[node] += sizes[other]
            for k in range(histograms.shape[1]):
                histograms[node, k] += histograms[other, k]
            a, b = len(ends) + node, len(ends) + other
            links[a], links[b] = links[b], links[a]  # Splice the two rings into one.
            if sizes[node] > searched_at[node] * (1 + slack):
                searched_at[node] = sizes[node]
                heapq.heappush(heap, _nearest(node, histograms, parent, ends, links, largest))
    for node in range(count):
        parent[node] = find_root(parent, node)
    return parent
