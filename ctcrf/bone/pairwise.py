"""What it costs to give two neighbours different labels (the paper's section 3.4)."""

from dataclasses import dataclass

import numpy as np

from ctcrf.bone.merging import dissimilarities
from ctcrf.bone.parsing import Graph
from ctcrf.bone.sparse_logistic import SparseLogistic

_CHUNK = 1024
_HIGHEST_COST = 3.0


@dataclass(frozen=True, eq=False)
class PairSvm:
    """A support vector machine with the metric learning pairwise kernel (Eq. 12).

    Attributes:
        support: (2, s, d) the two ends of each support pair.
        coefficients: (s,) their signed weights.
        gamma: The Gaussian kernel's; 0 means the linear kernel.
        sigmoid: Slope and offset from the margin to log-odds.
    """

    support: np.ndarray
    coefficients: np.ndarray
    gamma: np.ndarray
    sigmoid: np.ndarray

    @classmethod
    def fit(cls, ends: np.ndarray, labels: np.ndarray, kernel: str) -> "PairSvm":
        """Learn from (2, m, d) pairs. `kernel` is "linear", "gaussian", or "best" by cross-validation."""
        gammas = {"linear": 0.0, "gaussian": 0.5 / ends.shape[2]}
        fits = [cls._fit(ends, labels, gamma) for name, gamma in gammas.items() if kernel in (name, "best")]
        return min(fits, key=lambda fit: fit[1])[0]

    @classmethod
    def _fit(cls, ends: np.ndarray, labels: np.ndarray, gamma: float) -> tuple["PairSvm", float]:
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import log_loss
        from sklearn.model_selection import cross_val_predict
        from sklearn.svm import SVC

        gram = mlpk(ends, ends, gamma)
        svm = SVC(C=1 / gram.diagonal().mean(), kernel="precomputed")
        margins = cross_val_predict(svm, gram, labels, cv=3, method="decision_function")[:, None]
        platt = LogisticRegression().fit(margins, labels)
        svm.fit(gram, labels)
        slope = platt.coef_[0, 0]
        sigmoid = np.array([slope, platt.intercept_[0] + slope * svm.intercept_[0]])
        fitted = cls(ends[:, svm.support_].astype(np.float32), svm.dual_coef_[0], np.array(gamma), sigmoid)
        return fitted, log_loss(labels, platt.predict_proba(margins))

    def logit(self, points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return, for pairs of rows of `points`, the log-odds that one is bone and the other is not."""
        embedded = _embed(points.astype(np.float32), self.support, float(self.gamma))
        margins, coefficients = np.empty(len(pairs)), self.coefficients.astype(np.float32)
        for start in range(0, len(pairs), _CHUNK):
            a, b = pairs[start : start + _CHUNK].T
            difference = embedded[a] - embedded[b]
            margins[start : start + _CHUNK] = np.einsum("ns,ns,s->n", difference, difference, coefficients)
        return self.sigmoid[0] * margins + self.sigmoid[1]


def mlpk(ends: np.ndarray, others: np.ndarray, gamma: float) -> np.ndarray:
    """Return Eq. 12 between (2, m, d) and (2, s, d) pairs."""
    return (_embed(ends[0], others, gamma) - _embed(ends[1], others, gamma)) ** 2


def _embed(points: np.ndarray, ends: np.ndarray, gamma: float) -> np.ndarray:
    return base_kernel(points, ends[0], gamma) - base_kernel(points, ends[1], gamma)


def base_kernel(points: np.ndarray, others: np.ndarray, gamma: float) -> np.ndarray:
    """Return the Gaussian kernel between two sets of rows, or with a `gamma` of 0 the linear one."""
    products = points @ others.T
    if not gamma:
        return products
    return np.exp(gamma * (2 * products - (points**2).sum(axis=1)[:, None] - (others**2).sum(axis=1)))


def svm_points(graph: Graph, probability: np.ndarray, scaler: SparseLogistic) -> np.ndarray:
    """Return each supervoxel's standardised features with its probability added: 31 numbers for 30."""
    return np.column_stack([scaler.standardise(graph.features), 4 * probability - 2])


def threshold_tau(boundary_dissimilarities: np.ndarray) -> float:
    """Return the mean less two deviations, on a log scale; on the plain scale it would be negative."""
    logs = np.log(boundary_dissimilarities[boundary_dissimilarities > 1e-3])
    return float(np.exp(logs.mean() - 2 * logs.std())) if len(logs) else 0.0


def split_costs(graph: Graph, points: np.ndarray, svm: PairSvm, tau: float) -> np.ndarray:
    """Return each pair's cost: learnt where Eq. 1 exceeds `tau`, and the chi-squared contrast elsewhere."""
    a, b = (graph.histograms / graph.histograms.sum(axis=1, keepdims=True))[graph.pairs.T]
    chi_squared = ((a - b) ** 2 / (a + b + 1e-12)).sum(axis=1) / 2
    costs = _HIGHEST_COST * np.exp(-4 * chi_squared)
    dissimilar = dissimilarities(graph.histograms, graph.pairs) > tau
    costs[dissimilar] = np.minimum(
        np.logaddexp(0, -svm.logit(points, graph.pairs[dissimilar])), _HIGHEST_COST
    )
    return costs
