"""The paper's random field on a 6-connected lattice: max-product, variational messages and learning.

A labelling's score (minus the paper's energy) is the sum of its voxels' unary scores and, for each pair of
neighbours p and q, `table[bin of the gradient from p to q, label of p, label of q]`. Nothing requires a
table to be submodular. Seen from q the gradient has the other sign, so
`table[g, a, b] == table[-1 - g, b, a]`.
"""

from dataclasses import dataclass

import numpy as np

from ctcrf.parallel import compiled

GRADIENT_BINS = 45
ABSENT = -1
"""In place of a given label: the voxel is no part of the field."""
_SETTLED = 0.01
_Width = tuple[int, ...]
"""As long as a node has choices. A tuple's length is known to the compiler, which then unrolls the loops."""
_Graph = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, _Width]


@dataclass(frozen=True)
class Field:
    """The voxels whose labels are open, n of them with K possible labels each, and their edges.

    Attributes:
        choices: (n, K) labels.
        neighbours: (n, 6): a node's number, or `-2 - label` for a voxel whose label is given, or -1 for none.
        bins: (n, 6) gradient bins.
        strength: (6,) weight of the edges in each direction.
    """

    choices: np.ndarray
    neighbours: np.ndarray
    bins: np.ndarray
    strength: np.ndarray

    @classmethod
    def build(
        cls,
        hu: np.ndarray,
        span_hu: float,
        voxels: np.ndarray,
        choices: np.ndarray,
        given: np.ndarray | int = ABSENT,
        strength: np.ndarray | float = 1.0,
    ) -> "Field":
        """Link the flat indices `voxels` of a block whose intensities range over `span_hu`.

        Args:
            choices: The labels open to each of them, (n, K), or to all, (K,).
            given: The labels of the block's other voxels.
            strength: Weight of the edges along each axis.
        """
        nodes = -2 - np.broadcast_to(given, hu.shape).astype(np.int32, order="C")
        nodes.ravel()[voxels] = np.arange(len(voxels))
        neighbours, bins = np.full((len(voxels), 6), -1, np.int32), np.zeros((len(voxels), 6), np.uint8)
        _link(np.ascontiguousarray(hu, np.float32), float(span_hu), nodes, voxels, neighbours, bins)
        choices = np.array(np.broadcast_to(choices, (len(voxels), choices.shape[-1])), np.uint8, order="C")
        return cls(choices, neighbours, bins, np.broadcast_to(strength, 3).repeat(2).astype(np.float32))

    def max_product(self, scores: np.ndarray, table: np.ndarray, sweeps: int = 12) -> np.ndarray:
        """Return the (n, K) beliefs of loopy max-product; each row's largest is the node's best choice."""
        return _max_product(*self._graph, _floats(scores), _floats(table), sweeps)

    def marginals(self, scores: np.ndarray, table: np.ndarray, sweeps: int = 4) -> np.ndarray:
        """Return (n, K) marginals by variational message passing, which here is the mean-field update."""
        return _mean_field(*self._graph, _floats(scores), _floats(table), _floats(softmax(scores)), sweeps)

    def pair_counts(self, marginals: np.ndarray, labels: int) -> np.ndarray:
        """Return how often each entry of a table is expected to be used, counting from both ends."""
        counts = np.zeros((GRADIENT_BINS, labels, labels))
        _count(*self._graph, _floats(marginals), counts)
        return counts + counts[::-1].transpose(0, 2, 1)

    @property
    def _graph(self) -> _Graph:
        return self.choices, self.neighbours, self.bins, self.strength, (0,) * self.choices.shape[1]


def _floats(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Turn each row of scores into probabilities."""
    odds = scores.T.copy()  # NumPy reduces short rows slowly.
    odds -= odds.max(0)
    np.exp(odds, out=odds)
    return (odds / odds.sum(0)).T


def ascent_step(observed: np.ndarray, expected: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    """Return the gradient of the penalised log-likelihood, scaled by how often each feature fires."""
    return (observed - expected - ridge * weights) / (observed + expected + ridge + 1)


@compiled
def _link(
    hu: np.ndarray,
    span: float,
    nodes: np.ndarray,
    voxels: np.ndarray,
    neighbours: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Find neighbours and gradient bins. The bins are narrowest around zero, where most gradients lie."""
    middle, (depth, rows, columns) = GRADIENT_BINS // 2, hu.shape
    values, numbers = hu.ravel(), nodes.ravel()
    for node, voxel in enumerate(voxels):
        k, j, i = voxel // (rows * columns), voxel // columns % rows, voxel % columns
        present = k > 0, k < depth - 1, j > 0, j < rows - 1, i > 0, i < columns - 1
        for way, step in enumerate((-rows * columns, rows * columns, -columns, columns, -1, 1)):
            if present[way]:
                gradient = values[voxel + step] - values[voxel]
                size = min(int(middle * np.sqrt(abs(gradient) / span) + 0.5), middle)
                neighbours[node, way] = numbers[voxel + step]
                bins[node, way] = middle + size if gradient > 0 else middle - size


@compiled
def _max_product(
    choices: np.ndarray,
    neighbours: np.ndarray,
    bins: np.ndarray,
    strength: np.ndarray,
    unrolled: _Width,
    scores: np.ndarray,
    table: np.ndarray,
    sweeps: int,
) -> np.ndarray:
    """Sweep forwards and backwards, visiting only the nodes whose incoming messages have changed."""
    count, width = len(scores), len(unrolled)
    beliefs, inbox = scores.copy(), np.zeros((count, 6, width), np.float32)
    for node, way in np.ndindex(count, 6):
        for a in range(width if neighbours[node, way] < -1 else 0):
            beliefs[node, a] += (
                strength[way] * table[bins[node, way], choices[node, a], -2 - neighbours[node, way]]
            )
    stale, message = np.ones(count, np.bool_), np.empty(width, np.float32)
    for sweep in range(sweeps):
        for place in range(count):
            node = count - 1 - place if sweep % 2 else place
            for way in range(6 if stale[node] else 0):
                if neighbours[node, way] < 0:
                    continue
                other, gradient, top = np.uint64(neighbours[node, way]), bins[node, way], np.float32(-np.inf)
                for b in range(width):
                    best = np.float32(-np.inf)
                    for a in range(width):
                        pair = strength[way] * table[gradient, choices[node, a], choices[other, b]]
                        best = max(best, beliefs[node, a] - inbox[node, way, a] + pair)
                    message[b], top = best, max(top, best)
                for b in range(width):
                    change = message[b] - top - inbox[other, way ^ 1, b]
                    inbox[other, way ^ 1, b] += change
                    beliefs[other, b] += change
                    stale[other] |= abs(change) > _SETTLED
            stale[node] = False
    return beliefs


@compiled
def _mean_field(
    choices: np.ndarray,
    neighbours: np.ndarray,
    bins: np.ndarray,
    strength: np.ndarray,
    unrolled: _Width,
    scores: np.ndarray,
    table: np.ndarray,
    marginals: np.ndarray,
    sweeps: int,
) -> np.ndarray:
    count, width = len(scores), len(unrolled)
    total = np.empty(width, np.float32)
    for turn in range(sweeps * count):
        node = count - 1 - turn % count if turn // count % 2 else turn % count
        for a in range(width):
            total[a] = scores[node, a]
        for way in range(6):
            other, gradient = neighbours[node, way], bins[node, way]
            for a in range(width if other < -1 else 0):
                total[a] += strength[way] * table[gradient, choices[node, a], -2 - other]
            if other < 0:
                continue
            for b in range(width):
                label, weight = choices[np.uint64(other), b], strength[way] * marginals[np.uint64(other), b]
                for a in range(width):
                    total[a] += weight * table[gradient, choices[node, a], label]
        top, norm = total[0], np.float32(0)
        for a in range(width):
            top = max(top, total[a])
        for a in range(width):
            total[a] = np.exp(max(total[a] - top, np.float32(-30)))
            norm += total[a]
        for a in range(width):
            marginals[node, a] = total[a] / norm
    return marginals


@compiled
def _count(
    choices: np.ndarray,
    neighbours: np.ndarray,
    bins: np.ndarray,
    strength: np.ndarray,
    unrolled: _Width,
    marginals: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count each edge once."""
    width = len(unrolled)
    for node, way in np.ndindex(neighbours.shape):
        other = neighbours[node, way]
        for b in range(width if other > node else int(other < -1)):
            label, weight = (choices[other, b], marginals[other, b]) if other >= 0 else (-2 - other, 1.0)
            for a in range(width if weight > 1e-5 else 0):
                counts[bins[node, way], choices[node, a], np.uint8(label)] += (
                    strength[way] * weight * marginals[node, a]
                )
