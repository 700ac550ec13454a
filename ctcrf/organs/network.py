"""The network's evidence: where each of the five organs probably is."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from ctcrf.grid import resize, resize_labels
from ctcrf.network.runtime import Network
from ctcrf.organs.filters import geodesic, interpolate
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.window import CLASSES, GALLBLADDER, LIVER, body_box, network_input
from ctcrf.progress import Progress, silent
from ctcrf.volume import Box, Volume, bounding_box

SPACING_MM = 3.0
SIDE = 16
"""The network takes blocks whose sides are multiples of this."""
SURE = 10.0
"""The largest log-odds."""
_SECOND_SPACING_MM = 2.75
_CONTEXT_MM = 24.0
_REACH = 12
"""Voxels from its plausible pieces at which an organ has faded out."""
_THINNEST = 20
_SLAB = 9 * SIDE
_GAP_MM = 150.0
_LEAST_ML = np.array([0, 150, 15, 15, 0.3, 15])
"""By label: a smaller find is no organ. The second row holds where the scan's end cuts it."""
_LEAST_CUT_ML = np.array([0, 10, 2, 2, 0.3, 3])


@dataclass(frozen=True)
class OrganMap:
    """One map per class on a regular grid that covers `box` of a lattice."""

    box: Box
    values: np.ndarray

    def sample(self, label: int, box: Box, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Interpolate a class's map over another box, at each lattice voxel or on a grid of `shape`."""
        positions = []
        for axis, (own, side) in enumerate(zip(self.box, box, strict=True)):
            count = shape[axis] if shape else side.stop - side.start
            edge = side.start + (np.arange(count) + 0.5) * (side.stop - side.start) / count
            positions.append((edge - own.start) * self.values.shape[axis + 1] / (own.stop - own.start) - 0.5)
        return interpolate(self.values[label], positions)

    def labels(self, lattice: Lattice) -> Volume:
        """Return the organs with positive log-odds, on this map's box of the lattice."""
        part = lattice.ct.crop(self.box)
        labels = np.where(self.values.max(0) > 0, self.values.argmax(0), 0).astype(np.uint8)
        return part.with_array(resize_labels(labels, part.shape))

    def extent(self, mask: np.ndarray) -> Box | None:
        """Return the lattice box around a mask on this map's grid."""
        inner = bounding_box(mask)
        if inner is None:
            return None
        scales = [(own.stop - own.start) / size for own, size in zip(self.box, mask.shape, strict=True)]
        return tuple(
            slice(own.start + int(side.start * scale), own.start + int(np.ceil(side.stop * scale - 1e-6)))
            for own, side, scale in zip(self.box, inner, scales, strict=True)
        )


def find_organs(lattice: Lattice, network: Network, progress: Progress = silent) -> OrganMap:
    """Return each organ's log-odds. The network looks at the whole body, then closer at its finds."""
    progress("Finding the organs", 0.0)
    first = _look(lattice, network, body_box(lattice.ct), SPACING_MM)
    around = first.extent(_plausible(first, lattice) > 0)
    if around is None:
        return OrganMap(first.box, np.full((CLASSES, 1, 1, 1), -SURE, np.float32))
    progress("Finding the organs", 0.5)
    second = _look(lattice, network, lattice.grow(around, _CONTEXT_MM), _SECOND_SPACING_MM)
    for label, logits in enumerate(second.values):
        logits += first.sample(label, second.box, logits.shape)
        logits /= 2
    return OrganMap(second.box, _log_odds(second.values, _plausible(second, lattice)))


def _look(lattice: Lattice, network: Network, box: Box, spacing_mm: float) -> OrganMap:
    """Run the network over a box, in overlapping slabs if it is long."""
    hu = lattice.ct.array[box]
    shape = np.maximum(np.round(hu.shape * lattice.spacing / spacing_mm), 1).astype(int)
    block = network_input(resize(hu, tuple(shape)))
    repeats = max(_THINNEST - len(block), 0) // 2  # The network knows no body as thin as a few slices.
    block = np.pad(block, [(repeats, repeats), (0, 0), (0, 0)], "edge")
    air = -np.array(block.shape) % SIDE
    block, before = np.pad(block, np.column_stack([air // 2, air - air // 2])), air // 2 + [repeats, 0, 0]
    logits = np.empty((CLASSES, *block.shape), np.float32)
    edges = np.linspace(0, len(block) // SIDE, -(-len(block) // _SLAB) + 1).astype(int) * SIDE
    for start, stop in pairwise(edges):
        low = max(start - SIDE, 0)
        logits[:, start:stop] = network(block[low : stop + SIDE])[:, start - low : stop - low]
    return OrganMap(box, logits[:, *map(slice, before, before + shape)])


def _plausible(logits: OrganMap, lattice: Lattice) -> np.ndarray:
    """Label the voxels of one abdomen, keeping of each organ only its main piece and other large ones."""
    values = logits.values
    labels = np.zeros(values.shape[1:], np.uint8)
    some = values[1:].max(0) > values[0]
    labels[some] = values[:, some].argmax(0)
    part = lattice.ct.crop(logits.box)
    _keep_one_abdomen(labels, part.shape[0] * lattice.spacing[0] / len(labels))
    voxel_ml = part.array.size * part.voxel_ml / labels.size
    at_ends = [(0, logits.box[0].start == 0), (-1, logits.box[0].stop == lattice.ct.shape[0])]
    ends = [k for k, is_end in at_ends if is_end]
    for label in range(1, CLASSES):
        box = bounding_box(labels == label)
        if box is None:
            continue
        pieces, _ = ndimage.label(labels[box] == label)
        sizes = np.bincount(pieces.ravel())[1:] * voxel_ml
        least = (_LEAST_CUT_ML if (labels[ends] == label).any() else _LEAST_ML)[label]
        keep = np.r_[True, (sizes >= 0.3 * sizes.max()) & (sizes.max() >= least)]
        labels[box][~keep[pieces]] = 0
    if not ((labels == LIVER).any() or (labels[ends] == GALLBLADDER).any()):
        labels[labels == GALLBLADDER] = 0
    return labels


def _keep_one_abdomen(labels: np.ndarray, slice_mm: float) -> None:
    """Clear the slices that a long gap parts from the fullest run of slices with organs."""
    counts = np.count_nonzero(labels, axis=(1, 2))
    occupied = np.flatnonzero(counts)
    runs = np.split(occupied, np.flatnonzero(np.diff(occupied) * slice_mm > _GAP_MM) + 1)
    for run in sorted(runs, key=lambda run: -counts[run].sum())[1:]:
        labels[run] = 0


def _log_odds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Set each organ against all else. Away from its plausible pieces it gives way to the next best."""
    odds = np.exp(np.maximum(logits - logits.max(0), -1.5 * SURE))
    for label in range(1, CLASSES):
        limit = np.full(labels.shape, np.exp(-3 * SURE), np.float32)
        if box := bounding_box(labels == label, _REACH):
            own = labels[box] == label
            away = geodesic(own, np.ones(3), np.zeros(own.shape, np.float32))
            limit[box] = np.exp(-3 * SURE * np.minimum(away / _REACH, 1) ** 3)
        odds[label] = np.maximum(odds[label] * limit, np.exp(-3 * SURE))
    result = np.clip(np.log(odds / (odds.sum(0) * np.float32(1 + 1e-6) - odds)), -SURE, SURE)
    result[0] = -SURE
    return result
