"""The Bayesian sparse linear classifier of the paper's section 3.2."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

_REMOVE_ABOVE = 1e10
_LARGEST_Z = 5.0


@dataclass(frozen=True, eq=False)
class SparseLogistic:
    """Logistic regression on standardised features, in which useless ones have a weight of exactly 0."""

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> "SparseLogistic":
        """Learn from (n, d) features and labels from 0 to 1.

        Newton's method finds the weights of Eq. 9. Each weight's prior precision is then set by type-II
        maximum likelihood, and a feature whose precision passes 1e10 is removed. The update is MacKay's
        form of Eq. 10: it has the same fixed points, and gets to 1e10 in tens of rounds, not billions.
        """
        mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-6
        blank = cls(mean, scale, np.zeros(len(mean)), np.zeros(()))
        design = np.column_stack([blank.standardise(features), np.ones(len(labels))])
        weights, precision = np.zeros(design.shape[1]), np.r_[np.ones(len(mean)), 0.01]
        for _ in range(100):
            active = np.flatnonzero(precision <= _REMOVE_ABOVE)
            before, precision_before = weights.copy(), precision.copy()
            weights[:] = 0
            weights[active], variance = posterior(
                design[:, active], labels, precision[active], before[active]
            )
            determined = np.maximum(1 - precision[active] * variance, 1e-12)
            precision[active[:-1]] = np.maximum(determined / (weights[active] ** 2 + 1e-30), 0.01)[:-1]
            if np.allclose(precision, precision_before, rtol=0.01, atol=0):
                break
        weights[precision > _REMOVE_ABOVE] = 0
        return cls(mean, scale, weights[:-1], np.array(weights[-1]))

    def standardise(self, features: np.ndarray) -> np.ndarray:
        """Return z-scores, limited so that no one strange feature outvotes the rest."""
        return np.clip((features - self.mean) / self.scale, -_LARGEST_Z, _LARGEST_Z)

    def logit(self, features: np.ndarray) -> np.ndarray:
        """Return the log-odds of class 1."""
        return self.standardise(features) @ self.weights + self.bias


def posterior(
    design: np.ndarray, labels: np.ndarray, precision: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the most probable weights, starting from `weights`, and their variances (Laplace's method)."""

    def cost(trial: np.ndarray) -> float:
        logit = design @ trial
        return float((np.logaddexp(0, logit) - labels * logit).sum() + precision @ trial**2 / 2)

    for _ in range(50):
        probability = expit(design @ weights)
        gradient = design.T @ (probability - labels) + precision * weights
        scaled = design * np.sqrt(probability * (1 - probability))[:, None]
        covariance = np.linalg.inv(scaled.T @ scaled + np.diag(precision))
        step = covariance @ gradient
        if gradient @ step < 1e-3:
            return weights - step, np.diag(covariance)
        current = cost(weights)
        while cost(weights - step) > current:
            step /= 2
        weights = weights - step
    return weights, np.diag(covariance)
