"""A labelling with its doubts, and the slice on which they weigh most."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ctcrf.boxes import Box
from ctcrf.organs.lattice import Lattice

CERTAIN = 12.0
"""The lead of a label that is beyond doubt."""
_SMALLEST_ML = 5.0
_REACH_MM = 7.0
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Prediction:
    """Labels in one box of a lattice; all else is background.

    Attributes:
        rivals: Each voxel's second-best label.
        lead: The log-odds of its label against that one.
    """

    lattice: Lattice
    box: Box
    labels: np.ndarray
    rivals: np.ndarray
    lead: np.ndarray

    @classmethod
    def empty(cls, lattice: Lattice, box: Box = (slice(0, 1),) * 3) -> "Prediction":
        """Predict background throughout."""
        shape = lattice.ct.array[box].shape
        return cls(lattice, box, np.zeros(shape, "u1"), np.zeros(shape, "u1"), np.full(shape, CERTAIN, "f4"))

    def on_scan(self) -> np.ndarray:
        """Return the labels on the canonical scan's grid."""
        return self.lattice.refine(self.box, self.labels, self.lead)

    def uncertainty(self) -> np.ndarray:
        """Return, on the canonical scan's grid, 0 where a label is sure and 100 where it is a toss-up."""
        return self.lattice.enlarge(self.box, np.rint(200 * expit(-self.lead)).astype(np.uint8))

    def best_slice(self, axis: int, complete: list[int]) -> int | None:
        """Return the scan's slice around which most Dice is expected to be lost, or None if none is.

        A voxel's chance of error counts against both labels in question, each relative to its volume.
        A slice mends what lies within some millimetres of it, less so beside the `complete` ones.
        """
        doubtful = np.nonzero(self.lead < CERTAIN / 2)
        sizes = np.bincount(self.labels[self.labels > 0], minlength=256)
        worth = 1 / np.maximum(sizes, _SMALLEST_ML / self.lattice.ct.voxel_ml)
        worth[0] = 0
        loss = expit(-self.lead[doubtful]) * (worth[self.labels[doubtful]] + worth[self.rivals[doubtful]])
        profile = np.bincount(doubtful[axis], loss, self.labels.shape[axis])
        factor = int(self.lattice.factors[axis])
        indices = (np.arange(len(profile)) + self.box[axis].start) * factor + (factor - 1) // 2
        indices = np.minimum(indices, self.lattice.scan_shape[axis] - 1)
        step_mm = self.lattice.spacing[axis] / factor
        gain = np.exp(-np.abs(indices[:, None] - indices) * step_mm / _REACH_MM) @ profile
        if complete:
            gain *= -np.expm1(-np.abs(indices[:, None] - complete).min(1) * step_mm / _REACH_MM)
        return int(indices[gain.argmax()]) if gain.max() > _NEGLIGIBLE else None
