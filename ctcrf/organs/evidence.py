"""What the scan and the network say about one structure. None of it depends on the user's labels."""

from functools import cached_property

import numpy as np

from ctcrf.boxes import Box
from ctcrf.organs.filters import FAR, geodesic, signed_distance, smooth
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.network import SURE, OrganMap
from ctcrf.organs.window import CLASSES, HIGH_HU, LOW_HU

LIMIT_MM = 30.0
"""Signed distances stop here."""
_MM_PER_HU = 0.4
_KINDS = ([1], [2, 3], [4], [5])
_BINS = 48


class Evidence:
    """Maps over one box of the lattice, for one label.

    Attributes:
        logit: The network's log-odds; the lowest possible for a structure that it does not know.
        depth: Millimetres inside the network's outline.
        soft: The HU, slightly smoothed.
        height: The relief that geodesic paths cross, in millimetres.
    """

    def __init__(self, lattice: Lattice, organs: OrganMap, label: int, box: Box) -> None:
        self.label, self.box, self.spacing = label, box, lattice.spacing
        self.hu = np.ascontiguousarray(lattice.ct.array[box])
        self.logit = organs.sample(label, box) if label < CLASSES else np.full_like(self.hu, -SURE)
        self.found = bool(self.logit.max() > 0)
        self.depth = signed_distance(self.logit > 0, self.spacing, LIMIT_MM)
        self.soft = smooth(self.hu, self.spacing, 1.4)
        self.height = self.soft * np.float32(_MM_PER_HU)
        self._sections: dict[int, np.ndarray] = {}

    def section_depth(self, axis: int) -> np.ndarray:
        """Return millimetres inside the network's outline within each slice, with `axis` moved first."""
        if axis not in self._sections:
            self._sections[axis] = depth_in_slices(np.moveaxis(self.logit > 0, axis, 0), self.spacing, axis)
        return self._sections[axis]

    def features(self, voxels: np.ndarray) -> list[np.ndarray | float]:
        """Describe voxels, given by flat index, by numbers of about unit size."""
        hu, soft, logit, depth, wide, *rest = (array.take(voxels) for array in self._maps)
        columns = [
            logit / 5,
            np.tanh(logit / 2),
            np.tanh(depth / 6),
            np.minimum(hu + 100, 100) / 50,
            (hu - soft) / 20,
            (soft - wide) / 20,
        ]
        kinds = [float(self.found and self.label in kind) for kind in _KINDS]
        if not self.found:
            return [*columns, *kinds, *[0.0] * 10]
        local_in, local_out, from_core, from_outside, support = rest
        ratio, centre, spread = self._intensity_model
        contrast = local_in - local_out
        return [
            *columns,
            *kinds,
            2 * (hu - centre) / (max(centre, 0) + 100),
            ratio.take(_bin(hu)) / 2,
            ratio.take(_bin(soft)) / 2,
            np.tanh((soft - centre) / (4 * spread)),
            np.tanh((soft - local_in) / 40),
            np.tanh(contrast / 80),
            np.tanh(2 * (hu - (local_in + local_out) / 2) * contrast / (contrast**2 + 400)),
            (from_outside - from_core) / (from_outside + from_core + 2),
            np.exp(from_core / -25),
            2 * support - 1,
        ]

    @cached_property
    def _maps(self) -> list[np.ndarray]:
        maps = [self.hu, self.soft, self.logit, self.depth, smooth(self.hu, self.spacing, 3.5)]
        if not self.found:
            return maps
        core = (self.depth >= min(4, self.depth.max())) & (self.logit >= min(2, self.logit.max() / 2))
        outside = (self.depth < -4) & (self.logit < -2)
        shell = (self.depth < -1.5) & (self.depth > -8)
        means = []
        for mask in (self.depth > min(1.5, self.depth.max() / 2), shell):
            usual = np.float32(self.hu[mask].mean() if mask.any() else 0)
            total, weight = smooth(self.hu * mask, self.spacing, 5), smooth(mask, self.spacing, 5)
            means.append((total + 0.01 * usual) / (weight + 0.01))
        distances = [geodesic(seeds, self.spacing, self.height) for seeds in (core, outside)]
        return [*maps, *means, *distances, smooth(self.logit > 0, self.spacing, 6)]

    @cached_property
    def _intensity_model(self) -> tuple[np.ndarray, float, float]:
        """Return this patient's log-odds of each intensity bin, and the organ's median and spread."""
        inside, shell = self.soft[self.depth > 0], self.soft[(self.depth < 0) & (self.depth > -10)]
        counts = [
            np.convolve(np.bincount(_bin(hu), minlength=_BINS), [1, 2, 1], "same") + 1
            for hu in (inside, shell)
        ]
        own, other = (count / count.sum() + 1e-3 for count in counts)
        return np.log(own / other).astype(np.float32), *typical(inside)


def typical(hu: np.ndarray) -> tuple[float, float]:
    """Return the median and a robust standard deviation."""
    low, middle, high = np.percentile(hu[:: len(hu) // 5000 + 1], [25, 50, 75])
    return float(middle), float(0.74 * (high - low) + 4)


def depth_in_slices(masks: np.ndarray, spacing: np.ndarray, axis: int) -> np.ndarray:
    """Return 2D signed distances for a stack of slices that were cut across `axis`."""
    return signed_distance(masks, np.array([FAR, *np.delete(spacing, axis)]), LIMIT_MM)


def _bin(hu: np.ndarray) -> np.ndarray:
    return ((hu - LOW_HU) * ((_BINS - 0.01) / (HIGH_HU - LOW_HU))).astype(np.int32)
