"""Corrections folded into a model: supervoxels that look like a corrected one follow it."""

from dataclasses import dataclass

import numpy as np

from ctcrf.bone.pairwise import base_kernel

_GAMMA = 0.1
_RIDGE = 0.05
_MOST_EXAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Lessons:
    """Kernel ridge regression of the change in log-odds that the user asked for.

    It fades to nothing away from its examples, so a correction cannot spoil unlike structures.
    The examples are standardised features; no voxel of a patient is kept.
    """

    examples: np.ndarray
    targets: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def none(cls, features: int) -> "Lessons":
        """Return lessons that change nothing."""
        return cls(np.zeros((0, features)), np.zeros(0), np.zeros(0))

    def shift(self, points: np.ndarray) -> np.ndarray:
        """Return the change in log-odds for standardised features."""
        return base_kernel(points, self.examples, _GAMMA) @ self.coefficients

    def extended(self, points: np.ndarray, changes: np.ndarray) -> "Lessons":
        """Add examples whose present log-odds should move by `changes`. The latest 2000 are kept."""
        examples = np.vstack([self.examples, points])[-_MOST_EXAMPLES:]
        targets = np.r_[self.targets, self.shift(points) + changes][-_MOST_EXAMPLES:]
        gram = base_kernel(examples, examples, _GAMMA) + _RIDGE * np.eye(len(examples))
        return Lessons(examples, targets, np.linalg.solve(gram, targets))
