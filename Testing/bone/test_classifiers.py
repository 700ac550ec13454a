from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ctcrf import Volume
from ctcrf.bone.crf import Energy
from ctcrf.bone.graph_cut import graph_cut
from ctcrf.bone.lessons import Lessons
from ctcrf.bone.narrow_band import SLAB, SURE, BandSettings, cut_band, solve_voxels, voxel_gains
from ctcrf.bone.pairwise import PairSvm, mlpk, split_costs, threshold_tau
from ctcrf.bone.parsing import Graph
from ctcrf.bone.pooling import pool
from ctcrf.bone.sparse_logistic import SparseLogistic, posterior
from ctcrf.grid import resize


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1500, 12))
    return features, (rng.random(1500) < expit(2 * features[:, 0] - features[:, 1] + 0.5)).astype(float)


@pytest.fixture
def chain():
    """Soft tissue, soft tissue and cortex in a row."""
    histograms = np.array([[0, 0, 50, 0, 0], [0, 0, 80, 0, 0], [0, 0, 1, 9, 40.0]])
    pairs, shared = np.array([[0, 1], [1, 2]]), np.array([10.0, 30.0])
    features = np.array([[0.0], [1.0], [3.0]])
    return Graph(features, features, np.zeros(3, bool), histograms, np.full(3, 50.0), pairs, shared)


def test_newton_finds_what_scikit_learn_finds_and_the_curvature_there(samples):
    features, labels = samples
    weights, variance = posterior(features, labels, np.full(12, 2.0), np.zeros(12))
    expected = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-9).fit(features, labels)
    assert weights == pytest.approx(expected.coef_[0], abs=1e-4)
    hessian = approx_fprime(weights, lambda w: features.T @ (expit(features @ w) - labels) + 2 * w)
    assert variance == pytest.approx(np.diag(np.linalg.inv(hessian)), rel=0.02)


def test_useless_features_are_removed_and_the_rest_satisfy_eq_10(samples):
    features, labels = samples
    classifier = SparseLogistic.fit(features * 50 + 7, labels)
    assert classifier.weights[:2] == pytest.approx([2, -1], abs=0.25)
    assert (classifier.weights[2:] == 0).sum() >= 3  # By chance, some noise always seems useful.
    kept = np.flatnonzero(classifier.weights)
    design = np.column_stack([classifier.standardise(features * 50 + 7)[:, kept], np.ones(1500)])
    weights, precision = np.zeros(len(kept) + 1), np.r_[np.ones(len(kept)), 0.01]
    for _ in range(300):
        weights, variance = posterior(design, labels, precision, weights)
        precision[:-1] = 1 / (weights**2 + variance)[:-1]
    assert classifier.weights[kept] == pytest.approx(weights[:-1], abs=0.01)


def test_separable_classes_and_a_constant_feature_give_finite_weights():
    features = np.column_stack([np.linspace(-1, 1, 60), np.ones(60)])
    classifier = SparseLogistic.fit(features, features[:, 0] > 0)
    assert np.array_equal(classifier.logit(features) > 0, features[:, 0] > 0)
    assert classifier.weights[1] == 0


def test_pooling_is_eq_11_and_leaves_the_certain_alone(chain):
    classifier = SparseLogistic(np.zeros(4), np.ones(4), np.array([1.0, 0, -0.5, 0]), np.array(0.0))
    pooled = pool(chain, np.array([0.1, 0.45, 0.9]), classifier)
    assert pooled == pytest.approx([0.1, 10 / 50 * expit(1 - 0) + 30 / 50 * expit(3 - 0.5), 0.9])


def test_mlpk_is_eq_12_and_ignores_the_order_within_a_pair():
    ends, others = np.random.default_rng(1).normal(size=(2, 2, 4, 3))
    assert mlpk(ends, others, 0) == pytest.approx(((ends[0] - ends[1]) @ (others[0] - others[1]).T) ** 2)
    (a, b), (c, d) = ends[:, 1], others[:, 2]
    k = [np.exp(-0.3 * ((x - y) ** 2).sum()) for x, y in ((a, c), (a, d), (b, c), (b, d))]
    assert mlpk(ends, others, 0.3)[1, 2] == pytest.approx((k[0] - k[1] - k[2] + k[3]) ** 2)
    assert mlpk(ends[::-1], others, 0.3) == pytest.approx(mlpk(ends, others, 0.3))


@pytest.mark.parametrize("kernel", ["linear", "gaussian", "best"])
def test_the_svm_learns_which_difference_marks_a_boundary(kernel):
    rng = np.random.default_rng(2)
    bone = rng.random(400) < 0.5
    points = np.column_stack([2.0 * bone + rng.normal(0, 0.2, 400), rng.normal(size=400)])
    pairs = np.arange(400).reshape(-1, 2)
    split = bone[pairs[:, 0]] != bone[pairs[:, 1]]
    svm = PairSvm.fit(points[pairs[:150].T], split[:150], kernel)
    assert ((svm.logit(points, pairs[150:]) > 0) == split[150:]).mean() > 0.9


def test_tau_switches_between_the_contrast_term_and_the_svm(chain):
    even = PairSvm(np.zeros((2, 1, 1)), np.zeros(1), np.array(0.0), np.zeros(2))
    contrast = split_costs(chain, chain.features, even, np.inf)
    assert contrast[0] > 10 * contrast[1]
    assert split_costs(chain, chain.features, even, 1.0) == pytest.approx([contrast[0], -np.log(0.5)])
    assert threshold_tau(np.exp([1.0, 3.0])) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(10))
def test_the_cut_is_the_best_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    pairs = np.argwhere(np.triu(rng.random((9, 9)) < 0.4, 1))
    gain, costs = rng.normal(size=9), rng.random(len(pairs)) / 2
    every = np.array(list(product([False, True], repeat=9)))
    merit = every @ gain - (every[:, pairs[:, 0]] != every[:, pairs[:, 1]]) @ costs
    assert np.array_equal(graph_cut(gain, pairs, costs), every[merit.argmax()])
    merit[~every[:, 0] | every[:, 1]] = -np.inf
    fixed = Energy(expit(gain), np.ones(9), pairs, costs).solve({0: True, 1: False})
    assert np.array_equal(fixed, every[merit.argmax()])


@pytest.mark.parametrize("seed", range(5))
def test_the_narrow_band_gives_the_cut_of_the_whole_lattice(seed):
    rng = np.random.default_rng(seed)
    gain = (2 * rng.integers(-25, 25, (5, 6, 7)) + 1).astype(np.int8)
    hu, face_costs = rng.integers(0, 200, gain.shape).astype(np.int16), np.array([2.0, 6.0, 5.0])
    nodes, pairs, costs = np.arange(gain.size).reshape(gain.shape), [], []
    for axis in range(3):
        pairs.append(np.column_stack([np.delete(nodes, end, axis).ravel() for end in (-1, 0)]))
        costs.append(face_costs[axis] * np.exp(-((np.diff(hu, axis=axis).ravel() / 120) ** 2) / 2))
    whole = graph_cut(gain.ravel().astype(float), np.vstack(pairs), np.concatenate(costs))
    assert (whole != (gain.ravel() > 0)).any()
    assert np.array_equal(solve_voxels(gain, hu, face_costs).ravel(), whole)


@pytest.mark.parametrize("shape", [(40, 47, 53), (20, 20, 24), (9, 13, 11)])
def test_leaving_out_certain_background_changes_no_voxel(shape):
    rng, settings = np.random.default_rng(0), BandSettings(0.1, 0.1, 10, 9)
    score = np.full((20, 20, 24), -SURE, np.int8)
    score[3:15, 6:13, 17:] = rng.integers(-SURE, SURE, (12, 7, 7))
    ct = Volume.from_array(rng.integers(0, 400, shape).astype(np.int16), 1)
    working, rows = resize(ct.array, score.shape), np.s_[: SLAB + 2, :, :]
    gain = voxel_gains(ct.array[rows], rows, shape, working, score, settings)
    expected = solve_voxels(gain, ct.array[rows], np.full(3, 9.0))[:SLAB]
    assert expected.any()
    assert np.array_equal(cut_band(ct, working, score, settings, 0), expected)


def test_lessons_add_up_and_stay_local():
    points = np.array([[0.0, 0], [12, 0], [0, 30]])
    lessons = Lessons.none(2).extended(points[:1], np.array([5.0])).extended(points[1:2], np.array([-4.0]))
    assert lessons.shift(points) == pytest.approx([5, -4, 0], abs=0.3)
