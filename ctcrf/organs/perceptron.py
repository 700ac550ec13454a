"""The small perceptron that weighs a voxel's evidence for one structure."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from ctcrf.progress import Progress, silent

_HIDDEN = (64, 32)
_BATCH = 512
_NOT_DENORMAL = 1e-20
"""Keeps the moments of idle units from numbers so small that they are slow."""


@dataclass(frozen=True)
class Perceptron:
    """Layers as float32 (outputs, inputs + 1) matrices, whose last column is the bias, with ReLU between."""

    layers: list[np.ndarray]

    @classmethod
    def random(cls, inputs: int, rng: np.random.Generator) -> "Perceptron":
        """Make an untrained one."""
        sizes = pairwise((inputs, *_HIDDEN, 1))
        return cls([rng.normal(0, a**-0.5, (b, a + 1)).astype(np.float32) for a, b in sizes])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Map (features, n) to n log-odds."""
        return self._activations(features)[-1][0]

    def gradients(self, features: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """Return the derivative of the weighted mean cross-entropy by each layer."""
        *inputs, output = self._activations(features)
        error = (expit(output) - truth) * weights / len(truth)
        result = []
        for layer, below in zip(self.layers[::-1], inputs[::-1], strict=True):
            result.append(np.hstack([error @ below.T, error.sum(1, keepdims=True)]))
            if below is not features:
                error = (layer[:, :-1].T @ error) * (below > 0)
        return result[::-1]

    def trained(
        self,
        examples: np.ndarray,
        steps: int,
        rate: float,
        rng: np.random.Generator,
        progress: Progress = silent,
    ) -> "Perceptron":
        """Return a copy trained with AdamW on rows of features that end in the truth and a weight."""
        result = Perceptron([layer.copy() for layer in self.layers])
        moments = [np.zeros((2, *layer.shape), np.float32) for layer in self.layers]
        mean_weight = examples[:, -1].mean()
        for step in range(steps):
            if step % 500 == 0:
                progress("Weighing the evidence", step / steps)
            batch = examples[rng.integers(len(examples), size=_BATCH)].T
            gradients = result.gradients(batch[:-2], batch[-2], batch[-1] / mean_weight)
            pace = rate * min((step + 1) / 100, 1 - step / steps)
            for layer, gradient, (mean, square) in zip(result.layers, gradients, moments, strict=True):
                mean += 0.1 * (gradient - mean) + _NOT_DENORMAL
                square += 0.01 * (gradient**2 - square) + _NOT_DENORMAL
                layer -= pace * (mean / (np.sqrt(square) + 1e-6) + 0.1 * layer)
        return result

    def _activations(self, features: np.ndarray) -> list[np.ndarray]:
        values = [features]
        for layer in self.layers:
            total = layer[:, :-1] @ values[-1]
            total += layer[:, -1:]
            values.append(total if layer is self.layers[-1] else np.maximum(total, 0, out=total))
        return values
