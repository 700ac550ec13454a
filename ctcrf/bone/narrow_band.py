"""From the working grid's verdict to a boundary on the input's grid, by a graph cut in a narrow band."""

from dataclasses import dataclass

import numpy as np

from ctcrf.bone.graph_cut import graph_cut
from ctcrf.boxes import Box, bounding_box
from ctcrf.grid import axis_taps
from ctcrf.hounsfield import in_hounsfield
from ctcrf.parallel import compiled
from ctcrf.volume import Volume

SURE = 100
"""Scores are int8, from -SURE for certain background to SURE for certain bone."""
SLAB = 32
_OVERLAP = 2
_DOUBT = 85
_LARGEST_DETAIL_HU = 300
_NEUTRAL_HU = 150
_EDGE_HU = 120.0


@dataclass(frozen=True)
class BandSettings:
    """The voxel energy, in units of score. The defaults only interpolate.

    Attributes:
        detail: Gain per HU by which a voxel is brighter than the working grid is there.
        brightness: Gain per HU above 150, which keeps voxels that thin bone only partly fills.
        bias: Added to every doubtful voxel's gain.
        smoothness: The cost of splitting two like voxels across the finest axis.
    """

    detail: float = 0.0
    brightness: float = 0.0
    bias: float = 0.0
    smoothness: float = 0.0


def cut_band(
    ct: Volume, working: np.ndarray, score: np.ndarray, settings: BandSettings, start: int
) -> np.ndarray:
    """Return the bone mask of SLAB slices.

    Args:
        ct: The checked CT.
        working: The CT on the working grid.
        score: The verdict there.
        settings: The energy.
        start: The first slice.
    """
    rows = slice(max(start - _OVERLAP, 0), min(start + SLAB + _OVERLAP, ct.shape[0]))
    bone = np.zeros(ct.array[rows].shape, bool)
    if box := _doubtful_box(score, ct.shape, rows):
        hu = in_hounsfield(ct.array[box])
        gain = voxel_gains(hu, box, ct.shape, working, score, settings)
        bone[:, *box[1:]] = solve_voxels(gain, hu, settings.smoothness * ct.spacing.min() / ct.spacing[::-1])
    return bone[start - rows.start :][:SLAB]


def _doubtful_box(score: np.ndarray, shape: tuple[int, ...], rows: slice) -> Box | None:
    """Return the block of the slices `rows` of a CT of `shape` beyond which all is certain background."""
    sources = axis_taps(len(score), shape[0])[0][rows]
    box = bounding_box(score[sources.min() : sources.max() + 1] > -_DOUBT, 2)
    if box is None:
        return None
    sides = zip(box[1:], score.shape[1:], shape[1:], strict=True)
    return rows, *(slice(side.start * new // old, -(-side.stop * new // old)) for side, old, new in sides)


def voxel_gains(
    hu: np.ndarray,
    box: Box,
    shape: tuple[int, ...],
    working: np.ndarray,
    score: np.ndarray,
    settings: BandSettings,
) -> np.ndarray:
    """Return as int8 how much each voxel gains by being bone; `hu` is `box` of a CT of `shape`."""
    sides = zip(score.shape, shape, box, strict=True)
    k, j, i = (tuple(taps[side] for taps in axis_taps(old, new)) for old, new, side in sides)
    weights = np.array([settings.detail, settings.brightness, settings.bias], float)
    gain = np.full(hu.shape, -SURE, np.int8)
    _gains(hu, working, score, k[0], k[1], j[0], j[1], i[0], i[1], weights, gain)
    return gain


def solve_voxels(gain: np.ndarray, hu: np.ndarray, face_costs: np.ndarray) -> np.ndarray:
    """Minimise the voxel energy exactly, and return the bone mask.

    A voxel whose gain outweighs all six of its faces keeps its sign in any solution, so only the others,
    the band, enter the graph.
    """
    band = np.flatnonzero(np.abs(gain) < int(np.ceil(2 * face_costs.sum())))
    totals, pairs, costs = (
        np.empty(len(band)),
        np.empty((3 * len(band), 2), np.int32),
        np.empty(3 * len(band)),
    )
    edges = _link(gain, hu, band, face_costs, totals, pairs, costs)
    bone = gain > 0
    bone.ravel()[band] = graph_cut(totals, pairs[:edges], costs[:edges])
    return bone


@compiled
def _link(
    gain: np.ndarray,
    hu: np.ndarray,
    band: np.ndarray,
    face_costs: np.ndarray,
    totals: np.ndarray,
    pairs: np.ndarray,
    costs: np.ndarray,
) -> int:
    """Fill in the band's graph, and return its number of edges. A settled neighbour adds to `totals`."""
    sizes, gains, values = gain.shape, gain.ravel(), hu.ravel()
    edges = 0
    for node, voxel in enumerate(band):
        totals[node] = gains[voxel]
    for axis, step in enumerate((sizes[1] * sizes[2], sizes[2], 1)):
        for way in (-1, 1):
            other, end = 0, 0 if way < 0 else sizes[axis] - 1
            for node, voxel in enumerate(band):
                if voxel // step % sizes[axis] == end:
                    continue
                beyond = voxel + way * step
                while other < len(band) - 1 and band[other] < beyond:
                    other += 1
                if band[other] == beyond and way < 0:
                    continue
                cost = face_costs[axis] * np.exp(-(((values[voxel] - values[beyond]) / _EDGE_HU) ** 2) / 2)
                if band[other] == beyond:
                    pairs[edges, 0], pairs[edges, 1], costs[edges] = node, other, cost
                    edges += 1
                else:
                    totals[node] += cost if gains[beyond] > 0 else -cost
    return edges


@compiled
def _gains(
    hu: np.ndarray,
    working: np.ndarray,
    score: np.ndarray,
    k_index: np.ndarray,
    k_weight: np.ndarray,
    j_index: np.ndarray,
    j_weight: np.ndarray,
    i_index: np.ndarray,
    i_weight: np.ndarray,
    weights: np.ndarray,
    gain: np.ndarray,
) -> None:
    """Interpolate the score row by row, and skip every stretch that is certain background."""
    scores, smooth = np.empty(score.shape[2], np.float32), np.empty(score.shape[2], np.float32)
    for k in range(hu.shape[0]):
        for j in range(hu.shape[1]):
            scores[:] = smooth[:] = 0
            for a in range(k_index.shape[1]):
                for b in range(j_index.shape[1]):
                    weight = k_weight[k, a] * j_weight[j, b]
                    score_row, hu_row = (
                        score[k_index[k, a], j_index[j, b]],
                        working[k_index[k, a], j_index[j, b]],
                    )
                    for n in range(len(scores) if weight > 0 else 0):
                        scores[n] += weight * np.float32(score_row[n])
                        smooth[n] += weight * hu_row[n]
            doubtful = 0
            for n in range(len(scores)):
                doubtful += scores[n] > -_DOUBT
            for i in range(hu.shape[2] if doubtful else 0):
                value = expected = np.float32(0)
                for c in range(i_index.shape[1]):
                    value += i_weight[i, c] * scores[np.uint64(i_index[i, c])]
                if value > -_DOUBT:
                    for c in range(i_index.shape[1]):
                        expected += i_weight[i, c] * smooth[np.uint64(i_index[i, c])]
                    excess = min(max(hu[k, j, i] - expected, -_LARGEST_DETAIL_HU), _LARGEST_DETAIL_HU)
                    above = min(max(hu[k, j, i] - _NEUTRAL_HU, -_NEUTRAL_HU), _LARGEST_DETAIL_HU)
                    total = value + weights[0] * excess + weights[1] * above + weights[2]
                    gain[k, j, i] = min(max(round(total), -SURE), SURE)
