"""Selective regional pooling: uncertain supervoxels ask their neighbours (the paper's section 3.3)."""

import numpy as np
from scipy.special import expit

from ctcrf.bone.parsing import Graph
from ctcrf.bone.sparse_logistic import SparseLogistic

UNCERTAINTY = 0.1
"""A probability within this of one half is uncertain."""


def pairs_around(graph: Graph, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (chosen supervoxel, neighbour) pairs, and the area that each shares."""
    directed = np.vstack([graph.pairs, graph.pairs[:, ::-1]])
    wanted = chosen[directed[:, 0]]
    return directed[wanted], np.tile(graph.shared_mm2, 2)[wanted]


def pair_features(graph: Graph, probability: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Join the features and probability of each pair, the more bone-like one first: 62 numbers for 30."""
    described = np.column_stack([graph.features, probability])
    ordered = np.where((probability[pairs[:, 0]] >= probability[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    return np.hstack([described[ordered[:, 0]], described[ordered[:, 1]]])


def pool(graph: Graph, probability: np.ndarray, classifier: SparseLogistic) -> np.ndarray:
    """Replace each uncertain probability by Eq. 11, and keep the others."""
    uncertain = np.abs(probability - 0.5) <= UNCERTAINTY
    pairs, shared_mm2 = pairs_around(graph, uncertain)
    votes = shared_mm2 * expit(classifier.logit(pair_features(graph, probability, pairs)))
    return np.where(
        uncertain, np.bincount(pairs[:, 0], votes, len(probability)) / graph.surfaces_mm2, probability
    )
