from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctcrf import InputError, Volume
from ctcrf.boxes import bounding_box
from ctcrf.grid import resample, resize, resize_labels
from ctcrf.network.patches import cut_patch
from ctcrf.orientation import canonical, restore
from ctcrf.volume import as_volume


@pytest.fixture
def oblique():
    direction = Rotation.from_euler("xyz", (10, -15, 20), degrees=True).as_matrix()
    array = np.random.default_rng(0).random((4, 5, 6))
    return Volume.from_array(array, (0.7, 1.1, 3.0), (5, -8, 13), direction)


def test_points_agree_with_simpleitk(oblique):
    point = oblique.to_sitk().TransformIndexToPhysicalPoint((5, 2, 3))
    assert oblique.to_world([3, 2, 5]) == pytest.approx(point)
    assert oblique.to_index(point) == pytest.approx([3, 2, 5])
    assert Volume.from_sitk(oblique.to_sitk()).same_grid(oblique)


def test_a_crop_stays_where_it_is(oblique):
    crop = oblique.crop((slice(1, 3), slice(None, None, -2), slice(2, None)))
    assert crop.array[1, 1, 1] == oblique.array[2, 2, 3]
    assert crop.to_world([1, 1, 1]) == pytest.approx(oblique.to_world([2, 2, 3]))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_every_storage_order_has_one_canonical_form(oblique, order):
    for flips in product([False, True], repeat=3):
        stored = Volume.from_sitk(sitk.Flip(sitk.PermuteAxes(oblique.to_sitk(), order), flips))
        turned = canonical(stored)
        assert turned.same_grid(oblique)
        assert np.array_equal(turned.array, oblique.array)
        assert np.array_equal(restore(turned.array, stored).array, stored.array)


def test_shrinking_averages_and_growing_interpolates():
    array = np.random.default_rng(1).random((6, 8, 9)).astype(np.float32)
    assert resize(array, (3, 2, 3)) == pytest.approx(
        array.reshape(3, 2, 2, 4, 3, 3).mean((1, 3, 5)), abs=1e-5
    )
    grown = ndimage.zoom(array, (13 / 6, 2, 20 / 9), order=1, grid_mode=True, mode="nearest")
    assert resize(array, (13, 16, 20)) == pytest.approx(grown, abs=1e-5)
    assert np.array_equal(resize_labels(resize_labels(array, (18, 24, 27)), array.shape), array)


def test_resampling_keeps_the_extent(oblique):
    coarse = resample(oblique, 2.0)
    for corner in (0, 1):
        assert coarse.to_world(corner * np.array(coarse.shape) - 0.5) == pytest.approx(
            oblique.to_world(corner * np.array(oblique.shape) - 0.5)
        )


def test_a_patch_is_what_scipy_interpolates():
    array = np.random.default_rng(2).integers(0, 1000, (20, 20, 20)).astype(np.int16)
    frame, centre = Rotation.from_euler("x", 25, degrees=True).as_matrix() * 1.2, np.array([9.3, 10, 8.8])
    expected = ndimage.affine_transform(
        array, frame, centre - frame @ np.full(3, 2.5), (6, 6, 6), float, order=1
    )
    assert cut_patch(array, centre, frame, (6, 6, 6), 0) == pytest.approx(expected, abs=0.01)


def test_bounding_box_has_its_margin_within_the_array():
    mask = np.zeros((5, 6, 7), bool)
    assert bounding_box(mask) is None
    mask[0, 3, 4:6] = True
    assert bounding_box(mask, 2) == (slice(0, 3), slice(1, 6), slice(2, 7))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Volume.from_array(np.zeros((4, 4)), 1), "3D"),
        (lambda: Volume.from_array(np.zeros((4, 4, 4)), (1, 0, 1)), "spacing"),
        (lambda: as_volume(np.zeros((4, 4, 4))), "from_array"),
        (lambda: as_volume(sitk.Image(4, 4, sitk.sitkInt16)), "3D"),
    ],
)
def test_what_is_no_volume_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
