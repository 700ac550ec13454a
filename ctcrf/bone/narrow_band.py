"""From the working grid's verdict to a boundary on the input's grid, by a graph cut in a narrow band."""

from dataclasses import dataclass

import numpy as np

from ctcrf.bone.graph_cut import graph_cut
from ctcrf.bone.watershed import face_offsets
from ctcrf.grid import axis_taps
from ctcrf.parallel import compiled, thread_map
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
    ct: Volume,
    working: np.ndarray,
    score: np.ndarray,
    settings: BandSettings,
    slabs: list[int],
    out: np.ndarray,
) -> None:
    """Write 1 for bone and 0 elsewhere into some slabs of `out`.

    Args:
        ct: The prepared CT, whose grid `out` has.
        working: The CT on the working grid.
        score: The verdict there.
        settings: The energy.
        slabs: The first slice of each slab of SLAB slices.
        out: uint8.
    """
    face_costs = settings.smoothness * ct.spacing.min() / ct.spacing[::-1]

    def solve(start: int) -> None:
        rows = slice(max(start - _OVERLAP, 0), min(start + SLAB + _OVERLAP, ct.shape[0]))
        gain = voxel_gains(ct.array, working, score, settings, rows)
        bone = solve_voxels(gain, ct.array[rows], face_costs)
        out[start : start + SLAB] = bone[start - rows.start :][:SLAB]

    thread_map(solve, slabs)


def voxel_gains(
    hu: np.ndarray, working: np.ndarray, score: np.ndarray, settings: BandSettings, rows: slice
) -> np.ndarray:
    """Return as int8 how much each voxel in the slices `rows` gains by being bone."""
    k, j, i = (axis_taps(old, new) for old, new in zip(score.shape, hu.shape, strict=True))
    weights = np.array([settings.detail, settings.brightness, settings.bias], float)
    gain = np.full(hu[rows].shape, -SURE, np.int8)
    _gains(hu[rows], working, score, k[0][rows], k[1][rows], *j, *i, weights, gain)
    return gain


def solve_voxels(gain: np.ndarray, hu: np.ndarray, face_costs: np.ndarray) -> np.ndarray:
    """Minimise the voxel energy exactly, and return the bone mask.

    A voxel whose gain outweighs all six of its faces keeps its sign in any solution, so only the others,
    the band, enter the graph.
    """
    bone = gain > 0
    band = np.flatnonzero(np.abs(gain) < int(np.ceil(2 * face_costs.sum())))
    places = np.unravel_index(band, gain.shape)
    totals, values = gain.ravel()[band].astype(float), hu.ravel()[band].astype(np.float32)
    pairs, costs = [], []
    for face, offset in enumerate(face_offsets(gain.shape)):
        axis, forward = face % 3, face < 3
        nodes = np.flatnonzero(places[axis] != (gain.shape[axis] - 1 if forward else 0))
        beyond = band[nodes] + offset
        cost = face_costs[axis] * np.exp(-(((values[nodes] - hu.ravel()[beyond]) / _EDGE_HU) ** 2) / 2)
        others = np.searchsorted(band, beyond).clip(max=len(band) - 1)
        free = band[others] == beyond
        totals[nodes] += np.where(free, 0, np.where(bone.ravel()[beyond], cost, -cost))
        if forward:
            pairs.append(np.column_stack([nodes[free], others[free]]))
            costs.append(cost[free])
    bone.ravel()[band] = graph_cut(totals, np.vstack(pairs), np.concatenate(costs))
    return bone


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
