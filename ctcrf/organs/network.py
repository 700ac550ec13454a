"""The network's evidence: where each of the five organs probably is."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from ctcrf.boxes import Box, bounding_box, union, whole, within
from ctcrf.grid import resize
from ctcrf.network.runtime import MOST_CALLS, Network
from ctcrf.organs.filters import geodesic, interpolate
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.window import CLASSES, GALLBLADDER, LIVER, body_box, network_input
from ctcrf.parallel import over_slabs, thread_map
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

SPACING_MM = 3.0
SIDE = 16
"""The network takes blocks whose sides are multiples of this."""
SURE = 10.0
"""The largest log-odds."""
_REACH = 12
"""Voxels from its plausible pieces at which an organ has faded out."""
_THINNEST = 20
_SLAB = 6 * SIDE
_GAP_MM = 150.0
_LEAST_ML = np.array([0, 150, 15, 15, 0.3, 15])
"""By label: a smaller find is no organ. The second row holds where the scan's end cuts it."""
_LEAST_CUT_ML = np.array([0, 10, 2, 2, 0.3, 3])


@dataclass(frozen=True)
class OrganMap:
    """One map per class on the network's grid.

    Attributes:
        corner: Where the maps begin, in lattice voxels from the lattice's outer corner.
        step: Lattice voxels per voxel of the maps.
    """

    values: np.ndarray
    corner: np.ndarray
    step: np.ndarray

    def sample(self, label: int, box: Box) -> np.ndarray:
        """Interpolate a class's map at each voxel of a box of the lattice."""
        sides = zip(box, self.corner, self.step, strict=True)
        centres = [(np.arange(s.start, s.stop) + 0.5 - corner) / step - 0.5 for s, corner, step in sides]
        return interpolate(self.values[label], centres)

    def labels(self, lattice: Lattice) -> Volume:
        """Return the organs with positive log-odds, on this map's grid."""
        labels = np.where(self.values.max(0) > 0, self.values.argmax(0), 0).astype(np.uint8)
        return lattice.ct.with_block(labels, self.corner).scaled(labels, self.step)

    def extent(self, mask: np.ndarray) -> Box | None:
        """Return the lattice box around a mask on this map's grid."""
        box = bounding_box(mask)
        if box is None:
            return None
        low, high = self.corner + self.step * np.array([(side.start, side.stop) for side in box]).T
        return tuple(map(slice, (low + 1e-6).astype(int).tolist(), np.ceil(high - 1e-6).astype(int).tolist()))


def find_organs(lattice: Lattice, network: Network, progress: Progress = silent) -> OrganMap:
    """Return each organ's log-odds."""
    progress("Finding the organs", 0.0)
    box = body_box(lattice.ct)
    logits = _look(lattice, network, box)
    progress("Finding the organs", 0.8)
    return _log_odds(logits, _plausible(logits, lattice, box))


def _look(lattice: Lattice, network: Network, box: Box) -> OrganMap:
    """Run the network over a box, in overlapping slabs across its longest side."""
    hu = lattice.ct.array[box]
    shape = np.maximum(np.round(hu.shape * lattice.spacing / SPACING_MM), 1).astype(int)
    block = network_input(resize(hu, tuple(shape)))
    repeats = max(_THINNEST - len(block), 0) // 2  # The network knows no body as thin as a few slices.
    block = np.pad(block, [(repeats, repeats), (0, 0), (0, 0)], "edge")
    air = -np.array(block.shape) % SIDE
    block, before = np.pad(block, np.column_stack([air // 2, air - air // 2])), air // 2 + [repeats, 0, 0]
    logits = np.empty((CLASSES, *block.shape), np.float32)
    axis = int(np.argmax(block.shape))
    lead, count = (slice(None),) * axis, 2 * -(-block.shape[axis] // (2 * _SLAB))

    def run(span: tuple[int, int]) -> None:
        start, stop = span
        low = max(start - SIDE, 0)
        found = network(block[*lead, low : stop + SIDE])
        logits[:, *lead, start:stop] = found[:, *lead, start - low : stop - low]

    edges = np.unique(np.linspace(0, block.shape[axis] // SIDE, count + 1).astype(int)) * SIDE
    thread_map(run, pairwise(edges), MOST_CALLS)
    corner = np.array([side.start for side in box])
    return OrganMap(logits[:, *map(slice, before, before + shape)], corner, hu.shape / shape)


def _plausible(logits: OrganMap, lattice: Lattice, seen: Box) -> np.ndarray:
    """Label the voxels of one abdomen, keeping of each organ only its main piece and other large ones."""
    labels = np.zeros(logits.values.shape[1:], np.uint8)

    def choose(start: int, stop: int) -> None:
        values = logits.values[:, start:stop]
        some = values[1:].max(0) > values[0]
        labels[start:stop][some] = values[:, some].argmax(0)

    over_slabs(choose, len(labels))
    _keep_one_abdomen(labels, logits.step[0] * lattice.spacing[0])
    voxel_ml = logits.step.prod() * lattice.ct.voxel_ml
    at_ends = [(0, seen[0].start == 0), (-1, seen[0].stop == lattice.ct.shape[0])]
    ends = [k for k, is_end in at_ends if is_end]
    for label in range(1, CLASSES):
        box = bounding_box(labels == label)
        if box is None:
            continue
        own = labels[box] == label
        pieces = ndimage.label(own)[0][own]
        sizes = np.bincount(pieces) * voxel_ml
        least = (_LEAST_CUT_ML if (labels[ends] == label).any() else _LEAST_ML)[label]
        labels[box][own] = label * ((sizes >= 0.3 * sizes.max()) & (sizes.max() >= least))[pieces]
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


def _log_odds(logits: OrganMap, labels: np.ndarray) -> OrganMap:
    """Set each organ against all else. Away from its plausible pieces it gives way to the next best."""
    boxes = {label: box for label in range(1, CLASSES) if (box := bounding_box(labels == label, _REACH))}

    def against_background(label: int) -> np.ndarray:
        box = boxes[label]
        away = geodesic(labels[box] == label, np.ones(3), np.zeros(labels[box].shape, np.float32))
        away = np.minimum(away / _REACH, 1)
        lead = np.clip(logits.values[label][box] - logits.values[0][box], -3 * SURE, 6 * SURE)
        return np.exp(lead - 3 * SURE * away * away * away)

    odds = thread_map(against_background, boxes)
    outer = union(boxes.values()) if boxes else whole((1, 1, 1))
    total = np.ones(labels[outer].shape, np.float32)
    result = np.full((CLASSES, *total.shape), -SURE, np.float32)
    places = [within(box, outer) for box in boxes.values()]
    for at, own in zip(places, odds, strict=True):
        total[at] += own
    for label, at, own in zip(boxes, places, odds, strict=True):
        result[label][at] = np.clip(np.log(own / np.maximum(total[at] - own, 1)), -SURE, SURE)
    return OrganMap(result, logits.corner + logits.step * [side.start for side in outer], logits.step)
