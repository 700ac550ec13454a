"""`segment_organs` on the phantom, and on real scans that the model has not seen."""

import numpy as np
import pytest
from scipy import ndimage

from ctcrf import InputError, Volume, segment_organs
from ctcrf.grid import resample, resize_labels
from ctcrf.io import read_volume
from ctcrf.metrics import dice
from ctcrf.organs.protocol import copy_slices, even_indices, even_slices
from ctcrf.orientation import PLANES
from ctcrf.phantom import make_phantom


def scores(result, truth, labels=range(1, 6)):
    return np.array([dice(result.array == n, truth.array == n) for n in labels])


def ball(grid, centre, radius_mm):
    return (
        np.linalg.norm(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre, axis=3) < radius_mm
    )


def stored_differently(volume):
    turned = Volume(volume.array.transpose(2, 0, 1), volume.affine[:, [1, 2, 0, 3]])
    return turned.crop(np.s_[::-1, ::-1, :])


def test_all_organs_are_found_without_labels(phantom, automatic):
    assert automatic.same_grid(phantom.ct)
    assert automatic.array.dtype == np.uint8
    assert scores(automatic, phantom.organs).min() > 0.8


def test_clipped_and_true_hu_give_the_same_result(phantom, automatic):
    clipped = phantom.ct.with_array(phantom.ct.array.clip(-125, 275).astype("f4"))
    assert np.array_equal(segment_organs(clipped).array, automatic.array)


def test_storage_and_threads_do_not_change_the_result(phantom, monkeypatch):
    drawn = even_slices(phantom.organs, 3)
    monkeypatch.setenv("CTCRF_THREADS", "1")
    expected = stored_differently(segment_organs(phantom.ct, slices=drawn))
    monkeypatch.setenv("CTCRF_THREADS", "5")
    result = segment_organs(stored_differently(phantom.ct), slices=stored_differently(drawn))
    assert result.same_grid(expected)
    assert np.array_equal(result.array, expected.array)


def test_inputs_stay_unchanged(phantom):
    drawn = phantom.ct.with_array(even_slices(phantom.organs, 2).array % 255)
    before = phantom.ct.array.copy(), drawn.array.copy()
    segment_organs(phantom.ct, slices=drawn)
    assert np.array_equal(before[0], phantom.ct.array)
    assert np.array_equal(before[1], drawn.array)
    assert drawn.array.flags.writeable


@pytest.mark.parametrize("plane", PLANES)
def test_complete_slices_come_back_unchanged_zeros_included(phantom, plane):
    wrong = phantom.organs.with_array(np.where(phantom.organs.array == 1, 0, phantom.organs.array))
    drawn = even_slices(wrong, 4, plane).array % 255
    axis = PLANES.index(plane)
    complete = np.moveaxis(drawn, axis, 0).any(axis=(1, 2))
    result = segment_organs(phantom.ct, slices=wrong.with_array(drawn), plane=plane).array
    assert np.array_equal(result.compress(complete, axis), drawn.compress(complete, axis))


def test_single_voxels_of_a_fine_scan_come_back_unchanged():
    fine = make_phantom(0, (1.2, 1.2, 6))
    strokes = np.zeros(fine.ct.shape, "u1")
    voxels = np.random.default_rng(0).choice(strokes.size, 60, replace=False)
    strokes.flat[voxels] = np.resize([1, 4, 255, 254], 60)
    result = segment_organs(fine.ct, strokes=fine.ct.with_array(strokes))
    assert np.array_equal(result.array.flat[voxels], strokes.flat[voxels] % 255)


def test_the_users_own_structures_are_followed(phantom):
    truth, hu = phantom.organs.array.copy(), phantom.ct.array.copy()
    tumour, mass = ball(phantom.ct, (-80, 0, 45), 24), ball(phantom.ct, (40, -25, -45), 26)
    truth[tumour], truth[mass] = 9, 200
    hu[tumour] -= 60
    hu[mass] = 60
    truth = phantom.ct.with_array(truth)
    result = segment_organs(phantom.ct.with_array(hu), slices=even_slices(truth, 10))
    assert scores(result, truth, (1, 9, 200)).min() > 0.8


def test_a_stroke_grows_into_its_structure_without_background_strokes(phantom):
    hu, mass = phantom.ct.array.copy(), ball(phantom.ct, (40, -25, -45), 22)
    hu[mass] = 100
    strokes = (6 * ball(phantom.ct, (40, -25, -45), 8)).astype("u1")
    result = segment_organs(phantom.ct.with_array(hu), strokes=phantom.ct.with_array(strokes))
    assert dice(result.array == 6, mass) > 0.7


@pytest.mark.parametrize("label", [3, 4])
def test_a_removed_organ_is_not_invented(phantom, label):
    hu = phantom.ct.array.copy()
    hu[ndimage.binary_dilation(phantom.organs.array == label)] = -95
    assert not (segment_organs(phantom.ct.with_array(hu)).array == label).any()


@pytest.mark.parametrize("box", [np.s_[:8, :, :], np.s_[40:42, :, :], np.s_[30:34, 30:34, 2:9]])
def test_any_field_of_view_is_accepted(phantom, box):
    ct, truth = phantom.ct.crop(box), phantom.organs.crop(box)
    result = segment_organs(ct)
    assert result.same_grid(ct)
    assert result.array[truth.array == 0].astype(bool).mean() < 0.05


def test_a_few_slices_are_enough(phantom):
    box = np.s_[44:48, :, :]
    assert scores(segment_organs(phantom.ct.crop(box)), phantom.organs.crop(box), (1, 5)).min() > 0.85


def test_labels_on_a_finer_cropped_grid_are_placed_and_no_thin_slice_is_lost(phantom):
    fine = resample(phantom.organs, (2, 2, 1))
    fine = fine.with_array(resize_labels(np.roll(phantom.organs.array, 2, 2), fine.shape))
    indices = [100, 141, 162, 203]
    drawn = copy_slices(fine, indices).crop(np.s_[90:, 4:-4, ::-1])
    result = segment_organs(phantom.ct, slices=drawn).array
    for index in indices:
        assert np.array_equal(result[index // 4], fine.array[index, ::2, ::2])


def test_even_slices_follow_the_protocol():
    labels = np.zeros((60, 2, 2), "u1")
    labels[7:51] = 1
    assert even_indices(Volume.from_array(labels, (1, 1, 1)), 5) == [11, 20, 28, 37, 46]


def test_bad_input_is_named(phantom):
    drawn = even_slices(phantom.organs, 3)
    elsewhere = Volume.from_array(drawn.array, (4, 4, 4), (900, 0, 0))
    for arguments, message in [
        ({"slices": elsewhere}, "outside the CT"),
        ({"strokes": drawn.with_array(0 * drawn.array)}, "strokes are empty"),
        ({"slices": phantom.ct}, "whole numbers from 0 to 255"),
        ({"slices": drawn, "plane": "oblique"}, "no plane 'oblique'"),
        ({"slices": even_slices(phantom.organs, 3, "coronal")}, "drawn in the coronal plane"),
        ({"method": "crf-X"}, "no organ method"),
        ({"method": "crf", "landmarks": [1, 2, 3]}, "Six landmarks"),
        ({"method": "crf", "landmarks": np.zeros((6, 3))}, "out of order"),
    ]:
        with pytest.raises(InputError, match=message):
            segment_organs(phantom.ct, **arguments)


@pytest.mark.parametrize("name", ["head", "low_dose_22", "low_dose_24", "low_dose_26", "low_dose_32"])
def test_no_organ_is_invented_in_a_head_or_a_limb(data, name):
    assert not segment_organs(read_volume(data / "unlabelled" / name / "ct.nii.gz")).array.any()


@pytest.mark.parametrize("name", ["lidc_0001", "ts_example_ct"])
def test_results_hold_at_other_hospitals(data, name):
    ct, truth = (read_volume(data / "bone" / name / f"{kind}.nii.gz") for kind in ("ct", "organs"))
    assert scores(segment_organs(ct), truth, (1, 2, 3, 5)).mean() > 0.88
