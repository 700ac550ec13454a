"""Where each class lies in the aligned volume: Gaussian mixtures, fitted by weighted EM."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctcrf.organs.field import softmax

_PAIRS = np.triu_indices(4)
_LEAST_VARIANCE = 2e-4
_GUESSED_REACH = 0.06


@dataclass(frozen=True)
class Mixture:
    """Gaussians over positions in the unit cube.

    Attributes:
        coefficients: (components, 10): each component's log-density times its share, as a quadratic
            polynomial in `monomials`.
    """

    coefficients: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, weights: np.ndarray, count: int, *, diagonal: bool) -> "Mixture":
        """Start from K-means and run EM, in which a point of weight w counts as w points."""
        from sklearn.cluster import KMeans

        count = min(count, len(points))
        shares = np.eye(count)[
            KMeans(count, n_init=1, random_state=0).fit_predict(points, sample_weight=weights)
        ]
        terms = monomials(points)
        for _ in range(30):
            mixture = cls(_coefficients(terms.T @ (shares * weights[:, None]), diagonal))
            shares = softmax(terms @ mixture.coefficients.T)
        return mixture

    @classmethod
    def around(cls, points: np.ndarray) -> "Mixture":
        """Return one Gaussian over a few labelled points, widened since they may all lie in one slice."""
        spread = np.vstack([np.eye(3), -np.eye(3)]) * _GUESSED_REACH
        return cls(_coefficients(monomials((points[:, None] + spread).reshape(-1, 3)).sum(0)[:, None], False))

    def log_density(self, terms: np.ndarray) -> np.ndarray:
        """Return log p(position | class) for the `monomials` of some points."""
        parts = self.coefficients.astype(terms.dtype) @ terms.T
        top = parts.max(0)
        return top + np.log(np.exp(np.maximum(parts - top, -30)).sum(0))


def choose_mixture(
    training: np.ndarray, validation: np.ndarray, counts: Sequence[int], diagonal: bool
) -> Mixture:
    """Fit a map of voxel counts, with the number of Gaussians that best explains another patients' map."""
    count = counts[0]
    if len(counts) > 1 and training.any() and validation.any():
        points, weights = _weighted_points(validation)
        terms = monomials(points)
        fits = (Mixture.fit(*_weighted_points(training), n, diagonal=diagonal) for n in counts)
        count = counts[int(np.argmax([fit.log_density(terms) @ weights for fit in fits]))]
    return Mixture.fit(*_weighted_points(training + validation), count, diagonal=diagonal)


def monomials(points: np.ndarray) -> np.ndarray:
    """Return the ten products of two of (z, y, x, 1)."""
    extended = np.column_stack([points, np.ones(len(points), points.dtype)])
    return extended[:, _PAIRS[0]] * extended[:, _PAIRS[1]]


def _weighted_points(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (np.argwhere(counts) + 0.5) / counts.shape, counts[counts > 0].astype(float)


def _coefficients(sums: np.ndarray, diagonal: bool) -> np.ndarray:
    """The M step: turn each component's weighted sums of monomials into its polynomial."""
    moments = np.zeros((sums.shape[1], 4, 4))
    moments[:, *_PAIRS] = moments[:, *_PAIRS[::-1]] = sums.T
    mass = moments[:, 3, 3] + 1e-9
    mean = moments[:, :3, 3] / mass[:, None]
    covariance = moments[:, :3, :3] / mass[:, None, None] - mean[:, :, None] * mean[:, None]
    covariance = covariance * (np.eye(3) if diagonal else 1) + _LEAST_VARIANCE * np.eye(3)
    centring = np.concatenate([np.broadcast_to(np.eye(3), covariance.shape), -mean[:, :, None]], axis=2)
    form = -0.5 * centring.transpose(0, 2, 1) @ np.linalg.inv(covariance) @ centring
    form[:, 3, 3] += np.log(mass / mass.sum()) - 0.5 * np.linalg.slogdet(2 * np.pi * covariance)[1]
    return (form * (2 - np.eye(4)))[:, *_PAIRS]
