"""Fitting the CRF's classifiers to labelled supervoxels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ctcrf.bone.crf import SupervoxelCrf
from ctcrf.bone.lessons import Lessons
from ctcrf.bone.merging import dissimilarities
from ctcrf.bone.methods import Method
from ctcrf.bone.pairwise import PairSvm, svm_points, threshold_tau
from ctcrf.bone.pooling import UNCERTAINTY, pair_features, pairs_around
from ctcrf.bone.sparse_logistic import SparseLogistic
from ctcrf.bone.training.examples import Example
from ctcrf.errors import InputError

_SUPERVOXELS = 40_000
_POOLED_PAIRS = 8000
_SVM_PAIRS = 600
_FEWEST = 20
_FEWEST_UNCERTAIN = 30
_TUNING_SCANS = 12
_PRIOR_WEIGHTS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0)
_SMOOTHNESS = (0.15, 0.3, 0.5, 0.8, 1.2)

Rows = tuple[np.ndarray, ...]


def fit_crf(
    examples: Sequence[Example], method: Method, previous: SupervoxelCrf | None = None, kernel: str = "best"
) -> SupervoxelCrf:
    """Fit every classifier. One example at a time is looked at, and a bounded sample of it is kept.

    Args:
        examples: May load each on demand.
        method: The one for which the prior's weight and the smoothness are chosen.
        previous: Supplies the classifier of a zone that the examples do not show.
        kernel: See `PairSvm.fit`.
    """
    features, position, upper, fraction = _sample(examples, _SUPERVOXELS, _supervoxel_rows)
    if not _has_both(fraction):
        raise InputError("The labels hold too little bone, or too little else, to learn from. Add scans.")
    single = SparseLogistic.fit(features, fraction)
    zones = [
        SparseLogistic.fit(features[rows], fraction[rows]) if _has_both(fraction[rows]) else absent
        for rows, absent in (
            (upper, previous.upper if previous else single),
            (~upper, previous.lower if previous else single),
        )
    ]
    prior = SparseLogistic.fit(position, fraction)
    prior = replace(prior, bias=np.array(prior.bias - logit(fraction.mean())))
    pooling = SparseLogistic.fit(*_sample(examples, _POOLED_PAIRS, lambda e: _pooling_rows(e, single)))
    tau = threshold_tau(*_sample(examples, _SUPERVOXELS, _boundary_rows))
    first, second, split = _sample(examples, _SVM_PAIRS, lambda e: _svm_rows(e, single, tau))
    if not _has_both(split):
        raise InputError("The labels hold too little of the bone's boundary to learn from. Add scans.")
    svm = PairSvm.fit(np.stack([first, second]), split, kernel)
    weights = np.array(tau), np.array(0.0), np.array(1.0)
    crf = SupervoxelCrf(
        single, zones[0], zones[1], prior, pooling, svm, *weights, Lessons.none(features.shape[1])
    )
    chosen = np.unique(np.linspace(0, len(examples) - 1, _TUNING_SCANS).astype(int))
    return _tune(crf, [examples[n] for n in chosen], method)


def _has_both(labels: np.ndarray) -> bool:
    return min((labels > 0.5).sum(), (labels <= 0.5).sum()) >= _FEWEST


def _sample(examples: Sequence[Example], total: int, rows_of: Callable[[Example], Rows]) -> Rows:
    """Draw about `total` rows, equally many per scan. `rows_of` gives each row's chance, then the columns."""
    rng, drawn = np.random.default_rng(0), []
    for example in examples:
        chance, *columns = rows_of(example)
        count = min(-(-total // len(examples)), 3 * int(np.count_nonzero(chance)))
        rows = rng.choice(len(chance), count, p=chance / chance.sum()) if count else np.zeros(0, int)
        drawn.append([column[rows] for column in columns])
    return tuple(np.concatenate(column) for column in zip(*drawn, strict=True))


def _supervoxel_rows(example: Example) -> Rows:
    """Large supervoxels are drawn more often, since they matter more to the mask."""
    graph, truth = example.graph, example.truth
    return truth.known_ml**0.75, graph.features, graph.position, graph.upper, truth.fraction


def _pooling_rows(example: Example, single: SparseLogistic) -> Rows:
    graph, bone, known = example.graph, example.truth.fraction > 0.5, example.truth.known_ml > 0
    probability = expit(single.logit(graph.features))
    doubt = np.abs(probability - 0.5)
    uncertain = doubt <= np.sort(doubt)[:_FEWEST_UNCERTAIN].max(initial=UNCERTAINTY)
    pairs, shared_mm2 = pairs_around(graph, uncertain)
    # The paper's sets leave out a background supervoxel beside a bone one.
    used = known[pairs].all(axis=1) & (bone[pairs[:, 0]] | ~bone[pairs[:, 1]])
    return shared_mm2 * used, pair_features(graph, probability, pairs), bone[pairs].all(axis=1)


def _splits(example: Example) -> tuple[np.ndarray, np.ndarray]:
    """Return which pairs are labelled, and which of them join bone to background."""
    a, b = (example.truth.fraction > 0.5)[example.graph.pairs.T]
    known = (example.truth.known_ml > 0)[example.graph.pairs].all(axis=1)
    return known, known & (a != b)


def _boundary_rows(example: Example) -> Rows:
    return _splits(example)[1].astype(float), dissimilarities(example.graph.histograms, example.graph.pairs)


def _svm_rows(example: Example, single: SparseLogistic, tau: float) -> Rows:
    graph, (known, split) = example.graph, _splits(example)
    points = svm_points(graph, expit(single.logit(graph.features)), single)
    chance = graph.shared_mm2 * known * (dissimilarities(graph.histograms, graph.pairs) > tau)
    return chance, points[graph.pairs[:, 0]], points[graph.pairs[:, 1]], split


def _tune(crf: SupervoxelCrf, examples: Sequence[Example], method: Method) -> SupervoxelCrf:
    """Choose the prior's weight, then the smoothness, by voxel Dice."""
    candidates = [replace(crf, prior_weight=np.array(weight)) for weight in _PRIOR_WEIGHTS]
    crf = max(
        candidates, key=lambda c: sum(e.truth.dice(c.unary_logit(e.graph, method) > 0) for e in examples)
    )
    energies = [(crf.energy(example.graph, method), example.truth) for example in examples]
    dice = {
        s: np.mean([truth.dice(replace(e, costs=s * e.costs).solve()) for e, truth in energies])
        for s in _SMOOTHNESS
    }
    # Of equally good ones, the strongest carries a user's correction farthest.
    smoothness = max(s for s in dice if dice[s] > max(dice.values()) - 0.001)
    return replace(crf, smoothness=np.array(smoothness))
