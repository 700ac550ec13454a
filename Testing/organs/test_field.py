"""The lattice field against enumeration of every labelling."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from ctcrf.organs.field import ABSENT, GRADIENT_BINS, Field, ascent_step, softmax

SPAN = 300.0


def random_table(rng, labels, scale=1.0):
    """Far from submodular."""
    table = rng.normal(0, scale, (GRADIENT_BINS, labels, labels))
    return (table + table[::-1].transpose(0, 2, 1)) / 2


def pair_score(hu, labelling, table, strength=(1, 1, 1)):
    total = 0.0
    for p in np.ndindex(hu.shape):
        for axis in range(3):
            q = tuple(np.add(p, np.eye(3, dtype=int)[axis]))
            if q[axis] < hu.shape[axis]:
                step = hu[q] - hu[p]
                gradient = 22 + int(np.sign(step)) * min(round(22 * np.sqrt(abs(step) / SPAN)), 22)
                total += strength[axis] * table[gradient, labelling[p], labelling[q]]
    return total


def enumerate_scores(hu, voxels, choices, given, scores, table, strength=(1, 1, 1)):
    picks = np.array(list(product(range(choices.shape[1]), repeat=len(voxels))))
    rows, totals = np.arange(len(voxels)), []
    for pick in picks:
        labelling = given.copy()
        labelling.flat[voxels] = choices[rows, pick]
        totals.append(scores[rows, pick].sum() + pair_score(hu, labelling, table, strength))
    return picks, np.array(totals)


@pytest.mark.parametrize("seed", range(5))
def test_max_product_is_exact_on_a_tree_among_given_voxels(seed):
    rng = np.random.default_rng(seed)
    hu, given = rng.uniform(-150, 200, (2, 3, 3)), rng.integers(4, size=(2, 3, 3))
    voxels = np.array([0, 1, 2, 4, 7, 13])
    choices = np.array([rng.permutation(4)[:3] for _ in voxels])
    scores, table, strength = rng.normal(size=(6, 3)), random_table(rng, 4), np.array([0.5, 1, 2])
    picks, totals = enumerate_scores(hu, voxels, choices, given, scores, table, strength)
    beliefs = Field.build(hu, SPAN, voxels, choices, given, strength).max_product(scores, table)
    expected = np.array([[totals[picks[:, n] == k].max() for k in range(3)] for n in range(6)])
    np.testing.assert_allclose(beliefs - beliefs.max(1, keepdims=True), expected - totals.max(), atol=0.03)


def test_max_product_finds_the_best_labelling_of_most_loopy_cubes():
    hits = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        hu, voxels, choices = rng.uniform(-150, 200, (2, 2, 2)), np.arange(8), np.tile([0, 1], (8, 1))
        scores, table = rng.normal(size=(8, 2)), random_table(rng, 2)
        picks, totals = enumerate_scores(hu, voxels, choices, np.zeros((2, 2, 2), int), scores, table)
        found = Field.build(hu, SPAN, voxels, choices).max_product(scores, table).argmax(1)
        hits += np.array_equal(found, picks[totals.argmax()])
    assert hits >= 9


def test_variational_marginals_approach_the_true_ones_under_weak_coupling():
    rng = np.random.default_rng(0)
    hu, voxels, choices = rng.uniform(-150, 200, (1, 2, 3)), np.arange(6), np.tile([0, 1, 2], (6, 1))
    scores, table = rng.normal(size=(6, 3)), random_table(rng, 3, 0.3)
    picks, totals = enumerate_scores(hu, voxels, choices, np.zeros((1, 2, 3), int), scores, table)
    exact = np.einsum("l,lnk->nk", np.exp(totals - logsumexp(totals)), np.eye(3)[picks])
    found = Field.build(hu, SPAN, voxels, choices).marginals(scores, table, 20)
    assert np.abs(found - exact).max() < 0.01 < np.abs(softmax(scores) - exact).max() / 4


def test_pair_counts_are_the_derivative_of_the_score():
    rng = np.random.default_rng(1)
    hu, labelling = rng.uniform(-150, 200, (3, 4, 2)), rng.integers(3, size=(3, 4, 2))
    table = random_table(rng, 3)
    counts = Field.build(hu, SPAN, np.arange(24), np.arange(3)).pair_counts(np.eye(3)[labelling.ravel()], 3)
    assert (counts * table).sum() / 2 == pytest.approx(pair_score(hu, labelling, table))


def test_absent_voxels_have_no_edges():
    field = Field.build(np.zeros((1, 1, 5)), SPAN, np.array([0, 1, 3]), np.arange(2), ABSENT)
    assert field.pair_counts(np.eye(2)[[0, 1, 1]], 2).sum() == 2


def test_learning_finds_a_table_that_is_not_submodular():
    board = np.indices((4, 6, 6)).sum(0).ravel() % 2
    truth, rng = np.eye(2)[board], np.random.default_rng(0)
    scores = 0.7 * truth + rng.normal(0, 0.5, truth.shape)
    field = Field.build(np.zeros((4, 6, 6)), SPAN, np.arange(len(board)), np.arange(2))
    table = np.zeros((GRADIENT_BINS, 2, 2))
    for _ in range(20):
        expected = field.pair_counts(field.marginals(scores, table), 2)
        table += 0.3 * ascent_step(field.pair_counts(truth, 2), expected, table, 1)
    assert table[22, 0, 1] + table[22, 1, 0] > table[22, 0, 0] + table[22, 1, 1]
    assert (
        (field.max_product(scores, table).argmax(1) == board).mean()
        > 0.98
        > (scores.argmax(1) == board).mean()
    )
