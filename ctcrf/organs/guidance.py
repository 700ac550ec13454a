"""What the user's labels say about one structure: geodesic distances, interpolated shape, appearance."""

import numpy as np
from scipy.special import expit

from ctcrf.organs.annotation import Known
from ctcrf.organs.evidence import LIMIT_MM, Evidence, depth_in_slices, typical
from ctcrf.organs.filters import geodesic
from ctcrf.organs.window import HIGH_HU, LOW_HU

FEATURES = 43
APPEARANCE_WEIGHTS = 19
_KNOTS = APPEARANCE_WEIGHTS - 3
_COLUMNS = 10
_SHAPE_COLUMNS = 13
_BAND_MM = 7.0
_NO_SLICE_MM = 70.0
_EXAMPLES = 4000
_STAND_INS = 400
_RIDGE = 3.0


class Guidance:
    """The user's labels inside one structure's box, and the maps that follow from them.

    Attributes:
        weights: This patient's appearance model, retrained from `last_weights`.
    """

    def __init__(self, evidence: Evidence, known: Known, last_weights: np.ndarray | None = None) -> None:
        self.evidence, self.known = evidence, known
        self.own = known.labels == evidence.label
        self.other = (known.labels > 0) & ~self.own
        self.weights = np.zeros(APPEARANCE_WEIGHTS) if last_weights is None else last_weights
        self._distances: list[np.ndarray] = []
        self._shapes = [_Shape(evidence, self.own, axis, at) for axis, at in enumerate(known.complete) if at]
        if not known.labels.any():
            return
        missed, invented = self.own & (evidence.depth < -2.5), self.other & (evidence.depth > 2.5)
        for seeds in (self.own, self.other, missed, invented):
            self._distances.append(geodesic(seeds, evidence.spacing, evidence.height, 2))
        self.weights = self._retrain()
        own_hu, claimed = evidence.soft[self.own], evidence.logit[self.other] > 0
        self._typical = typical(own_hu) if len(own_hu) else None
        hits = np.count_nonzero(evidence.logit[self.own] > 0)
        voxel_mm2 = np.prod(np.sort(evidence.spacing)[:2])
        organ_mm3 = np.count_nonzero(evidence.logit > 0) * np.prod(evidence.spacing)
        doubt = (100 + 0.25 * organ_mm3 ** (2 / 3)) / voxel_mm2  # A dab says little about a large organ.
        self._error_rates = [
            (len(own_hu) - hits) / (len(own_hu) + doubt),
            claimed.sum() / (claimed.sum() + hits + doubt),
        ]

    def open_voxels(self) -> np.ndarray:
        """Return the flat indices of the unlabelled voxels that could go either way."""
        evidence = self.evidence
        is_open = (np.abs(evidence.depth) < _BAND_MM) | (np.abs(evidence.logit) < 3.5)
        if self._distances:
            own, other, missed, invented = self._distances
            is_open |= np.where(evidence.logit > 0, invented < own + 15, missed < np.minimum(other + 25, 160))
            is_open &= self.known.labels == 0
        return np.flatnonzero(is_open)

    def features(self, voxels: np.ndarray) -> np.ndarray:
        """Return all evidence on voxels, given by flat index, as float32 (features, voxels)."""
        columns = [
            *self.evidence.features(voxels),
            *self._label_features(voxels),
            *self._shape_features(voxels),
        ]
        table = np.empty((len(columns), len(voxels)), np.float32)
        for row, column in zip(table, columns, strict=True):
            row[:] = column
        return table

    def _label_features(self, voxels: np.ndarray) -> list[np.ndarray | float]:
        if not self._distances:
            return [0.0] * _COLUMNS
        own, other, missed, invented = (np.minimum(array.take(voxels), 200) for array in self._distances)
        soft = self.evidence.soft.take(voxels)
        place, share, terms = self._appearance_terms(voxels)
        weights = self.weights.astype(np.float32)
        correction = (
            weights.take(place) * (1 - share) + weights.take(place + 1) * share + weights[_KNOTS:] @ terms
        )
        return [
            *(2 * np.exp(distance / -30) for distance in (own, other, missed, invented)),
            2 * (other - own) / (other + own + 1),
            np.tanh((other - own) / 12),
            np.tanh(correction / 4) * 2,
            np.exp(-np.abs(soft - self._typical[0]) / (3 * self._typical[1])) if self._typical else 0.0,
            *np.sqrt(self._error_rates),
        ]

    def _shape_features(self, voxels: np.ndarray) -> list[np.ndarray | float]:
        """Describe each voxel by the plane whose complete slices come nearest to it."""
        if not self._shapes:
            return [0.0] * _SHAPE_COLUMNS
        index = np.unravel_index(voxels, self.own.shape)
        best = self._shapes[0].features(index)
        for shape in self._shapes[1:]:
            columns = shape.features(index)
            best = [np.where(columns[0] > best[0], new, old) for new, old in zip(columns, best, strict=True)]
        return [*best]

    def _appearance_terms(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the intensity bin, the share that goes to the next bin, and three linear terms."""
        hu, soft, logit = (
            a.take(voxels) for a in (self.evidence.hu, self.evidence.soft, self.evidence.logit)
        )
        position = np.clip((soft - LOW_HU) * ((_KNOTS - 1) / (HIGH_HU - LOW_HU)), 0, _KNOTS - 1.001)
        terms = np.stack([np.ones_like(hu), logit / 5 * self.evidence.found, (hu - soft) / 20])
        return position.astype(np.int32), position % 1, terms

    def _retrain(self) -> np.ndarray:
        """Fit by Newton's method the logistic regression that corrects the network on the labelled voxels."""
        voxels = np.flatnonzero(self.known.labels)
        voxels = voxels[:: len(voxels) // _EXAMPLES + 1]
        # Where few voxels of the organ are labelled the network's stand in, or one dab would rule out its HU.
        core = np.flatnonzero((self.evidence.logit > 2) & ~self.other)
        wanted = min(max(_STAND_INS - int(self.own.take(voxels).sum()), 0), len(core))
        truth = np.r_[self.own.take(voxels), np.ones(wanted, bool)]
        voxels = np.r_[voxels, core[np.arange(wanted) * len(core) // max(wanted, 1)]]
        place, share, terms = self._appearance_terms(voxels)
        design = np.hstack([np.maximum(1 - np.abs((place + share)[:, None] - np.arange(_KNOTS)), 0), terms.T])
        offset = self.evidence.logit.take(voxels) * self.evidence.found

        def cost(weights: np.ndarray) -> float:
            score = offset + design @ weights
            return float(
                np.logaddexp(0, np.where(truth, -score, score)).sum() + _RIDGE * weights @ weights / 2
            )

        weights = self.weights
        for _ in range(50):
            chance = expit(offset + design @ weights)
            curvature = (design.T * (chance * (1 - chance))) @ design + _RIDGE * np.eye(APPEARANCE_WEIGHTS)
            step = np.linalg.solve(curvature, design.T @ (truth - chance) - _RIDGE * weights)
            if np.abs(step).max() < 1e-6:
                return weights + step
            while np.abs(step).max() > 1e-3 and cost(weights + step) > cost(weights):
                step /= 2
            weights = weights + step
        return weights


class _Shape:
    """A structure's outline on the complete slices of one plane, and what lies between them."""

    def __init__(self, evidence: Evidence, own: np.ndarray, axis: int, indices: list[int]) -> None:
        self.axis, self.evidence = axis, evidence
        self.network = evidence.section_depth(axis)
        drawn = depth_in_slices(np.moveaxis(own, axis, 0)[indices], evidence.spacing, axis)
        soft = np.moveaxis(evidence.soft, axis, 0)[indices]
        # A last, empty slice stands in wherever no slice lies on one side.
        self.drawn = np.concatenate([drawn, np.full_like(drawn[:1], -LIMIT_MM)])
        self.error = np.concatenate([drawn - self.network[indices], np.zeros_like(drawn[:1])])
        self.soft = np.concatenate([soft, soft[:1]])
        self.holds = np.array([(section > 0).any() for section in self.drawn], np.float32)
        levels = np.arange(own.shape[axis])
        above = np.searchsorted(indices, levels)
        sides = np.stack([above - 1, above]) % (len(indices) + 1)
        apart = np.abs(np.append(indices, 0)[sides] - levels) * evidence.spacing[axis]
        apart = np.where(sides < len(indices), apart, np.maximum(apart.max(), _NO_SLICE_MM))
        order = np.argsort(apart, axis=0, kind="stable")
        self.sides = np.take_along_axis(sides, order, 0)
        self.apart = np.minimum(np.take_along_axis(apart, order, 0), _NO_SLICE_MM).astype(np.float32)

    def features(self, index: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        """Describe voxels by the nearest slice and the one opposite. The first column says how near it is."""
        level, (row, column) = index[self.axis], (a for axis, a in enumerate(index) if axis != self.axis)
        pixel, area = row * self.drawn.shape[2] + column, self.drawn[0].size
        near, far = (sides.take(level) * area + pixel for sides in self.sides)
        share = (self.apart[1] / self.apart.sum(0)).take(level)
        close, remote = (np.exp(-apart / 20).take(level) for apart in self.apart)
        drawn, opposite, error = self.drawn.take(near), self.drawn.take(far), self.error.take(near)
        network = self.network.take(level * area + pixel)
        between = share * drawn + (1 - share) * opposite
        mean_error = share * error + (1 - share) * self.error.take(far)
        change = self.evidence.soft[index] - self.soft.take(near)
        return [
            2 * close,
            2 * remote,
            *(holds.take(level) for holds in self.holds[self.sides]),
            2 * close * np.tanh(drawn / 5),
            2 * remote * np.tanh(opposite / 5),
            np.tanh(between / 4),
            between / 15,
            np.tanh(network / 5),
            np.tanh((network + mean_error * self.evidence.found) / 4),
            2 * close * np.tanh(error / 5),
            np.tanh(mean_error / 5),
            2 * close * np.tanh(drawn / 3) * np.exp(np.abs(change) / -25),
        ]
