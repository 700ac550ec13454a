"""Filters, the lattice and the perceptron against scipy, loops and finite differences."""

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from ctcrf.organs.annotation import Known
from ctcrf.organs.filters import FAR, geodesic, interpolate, signed_distance, smooth
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.perceptron import Perceptron
from ctcrf.volume import Volume

SPACING = np.array([3.0, 1.5, 2.0])


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 6, 5), (4, 1, 1)])
def test_geodesic_distance_converges_to_dijkstras(shape):
    rng = np.random.default_rng(0)
    height = rng.uniform(0, 20, shape).astype("f4")
    seeds = np.zeros(shape, bool)
    seeds.flat[[1, -1]] = True
    places = np.argwhere(np.ones(shape))
    steps = places[:, None] - places
    cost = np.linalg.norm(steps * SPACING, axis=2) + np.abs(np.subtract.outer(height.ravel(), height.ravel()))
    graph = sparse.csr_array(cost * (np.abs(steps).max(2) == 1))
    expected = dijkstra(graph, indices=np.flatnonzero(seeds), min_only=True).reshape(shape)
    np.testing.assert_allclose(geodesic(seeds, SPACING, height, 8), expected, rtol=1e-5)


def test_signed_distance_is_near_the_euclidean_one():
    ball = np.linalg.norm((np.moveaxis(np.indices((15, 30, 24)), 0, -1) - [7, 14, 11]) * SPACING, axis=3) < 14
    exact = ndimage.distance_transform_edt(ball, SPACING) - ndimage.distance_transform_edt(~ball, SPACING)
    np.testing.assert_allclose(signed_distance(ball, SPACING, 99) + 0.75 * np.sign(exact), exact, rtol=0.25)


def test_a_far_spacing_keeps_slices_apart():
    mask = np.zeros((2, 9, 9), bool)
    mask[0, 3:6, 3:6] = True
    depth = signed_distance(mask, np.array([FAR, 2, 2]), 30)
    assert depth[0, 4, 4] == 3
    assert (depth[1] == -30).all()


def test_smoothing_is_a_gaussian_normalised_at_the_edges():
    array = np.random.default_rng(0).normal(size=(9, 14, 11))
    blurred, weight = (
        ndimage.gaussian_filter(a, 2.9 / SPACING, mode="constant") for a in (array, 1 + 0 * array)
    )
    np.testing.assert_allclose(smooth(array, SPACING, 2.9), blurred / weight, atol=1e-3)


def test_interpolation_is_linear():
    rng = np.random.default_rng(0)
    array, positions = (
        rng.normal(size=(6, 7, 8)),
        [rng.uniform(-1, 6, 4), rng.uniform(2, 4, 5), np.array([9.0])],
    )
    expected = ndimage.map_coordinates(array, np.meshgrid(*positions, indexing="ij"), order=1, mode="nearest")
    np.testing.assert_allclose(interpolate(array, positions), expected, atol=1e-5)


def test_lattice_voxels_average_and_vote_over_their_blocks():
    rng = np.random.default_rng(0)
    ct = Volume.from_array(rng.integers(-300, 400, (5, 8, 10)).astype("i2"), (0.8, 0.8, 1.25), (4, 5, 6))
    known = rng.choice(np.array([0, 0, 0, 0, 0, 0, 2, 7, 255], "u1"), ct.shape)
    lattice = Lattice(ct)
    coarse = lattice.coarsen(Known(known, ([2, 3, 4], [], [7])))
    assert coarse.complete == ([1, 2], [], [2])
    np.testing.assert_allclose(lattice.ct.to_world([0, 0, 0]), ct.to_world([0.5, 1, 1]))
    for k, j, i in np.ndindex(3, 3, 4):
        block = np.s_[2 * k : 2 * k + 2, 3 * j : 3 * j + 3, 3 * i : 3 * i + 3]
        assert lattice.ct.array[k, j, i] == pytest.approx(ct.array[block].clip(-125, 240).mean(), abs=1e-3)
        assert coarse.labels[k, j, i] == np.bincount(known[block][known[block] > 0], minlength=1).argmax()


def test_refined_outlines_are_finer_than_the_lattice():
    ct = Volume.from_array(np.zeros((40, 61, 62), "i2"), (0.8, 0.8, 1.25))
    lattice = Lattice(ct)

    def depth(grid):
        return 19 - np.linalg.norm(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - 24, axis=3)

    box = np.s_[1:20, 1:21, 0:20]
    inside = depth(lattice.ct)[box].astype("f4")
    labels, truth = 3 * (inside > 0).astype("u1"), 3 * (depth(ct) > 0)
    blocky = (lattice.enlarge(box, labels) != truth).sum()
    assert (lattice.refine(box, labels, np.abs(inside)) != truth).sum() < blocky / 4


def test_perceptron_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    net = Perceptron([layer.astype(float) for layer in Perceptron.random(5, rng).layers])
    features, truth, weights = rng.normal(size=(5, 20)), rng.integers(2, size=20), rng.random(20)

    def loss():
        return np.mean(weights * np.logaddexp(0, net(features) * (1 - 2 * truth)))

    for layer, gradient in zip(net.layers, net.gradients(features, truth, weights), strict=True):
        direction, before = rng.normal(size=layer.shape), loss()
        layer += 1e-7 * direction
        assert (loss() - before) / 1e-7 == pytest.approx((gradient * direction).sum(), rel=1e-3)
