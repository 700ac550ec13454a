"""Agreement measures against distance transforms, and the phantom."""

import numpy as np
import pytest
from scipy import ndimage

from ctcrf.metrics import dice, surface_measures
from ctcrf.phantom import make_phantom

SPACING = (0.8, 1.1, 3.0)


def test_surface_measures_match_a_distance_transform():
    rng = np.random.default_rng(0)
    a, b = (ndimage.gaussian_filter(rng.normal(size=(12, 20, 24)), 2) > 0.03 for _ in range(2))
    edges = [mask & ~ndimage.binary_erosion(mask) for mask in (a, b)]
    there, back = (ndimage.distance_transform_edt(~x, SPACING[::-1])[y] for x, y in (edges, edges[::-1]))
    assert surface_measures(a, b, SPACING, 2.5)[1] == pytest.approx(
        max(np.percentile(there, 95), np.percentile(back, 95))
    )
    assert surface_measures(a, b, SPACING, 2.5)[0] == pytest.approx(np.mean(np.r_[there, back] <= 2.5))


def test_dice_counts_overlap():
    assert dice(np.array([1, 1, 1, 0]), np.array([0, 0, 1, 1])) == 0.4


def test_empty_masks_agree_with_each_other_and_with_nothing_else():
    empty, full = np.zeros((3, 3, 3), bool), np.ones((3, 3, 3), bool)
    for other, expected in [(empty, (1, 1, 0)), (full, (0, 0, np.inf))]:
        scores = (
            dice(empty, other),
            *surface_measures(empty, other, SPACING, 2),
        )
        assert scores == expected


def test_the_phantom_has_its_organs_on_the_right_sides(phantom):
    left = [phantom.ct.to_world(np.argwhere(phantom.organs.array == n).mean(0))[0] for n in range(1, 6)]
    assert np.sign(left).tolist() == [-1, -1, 1, -1, 1]
    assert not (phantom.bone.array & (phantom.organs.array > 0)).any()
    assert phantom.ct.array[phantom.bone.array > 0].mean() > 300


def test_the_seed_chooses_the_patient(phantom):
    assert np.array_equal(make_phantom(0, 4).ct.array, phantom.ct.array)
    assert not np.array_equal(make_phantom(1, 4).organs.array, phantom.organs.array)
