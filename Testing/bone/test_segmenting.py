import numpy as np
import pytest
from scipy import ndimage

from ctcrf import BoneSession, Cancelled, InputError, Volume, segment_bone, split_cortex
from ctcrf.bone.methods import METHODS
from ctcrf.bone.position import find_neck
from ctcrf.metrics import dice


@pytest.fixture(scope="module")
def result(phantom):
    return segment_bone(phantom.ct)


def test_the_skeleton_is_found_and_neither_organs_nor_table(phantom, result):
    assert result.same_grid(phantom.ct)
    assert result.array.dtype == np.uint8
    assert dice(result.array == 1, phantom.bone.array > 0) > 0.8
    assert result.array[phantom.organs.array > 0].mean() < 0.002
    assert not result.array[~ndimage.binary_dilation(phantom.bone.array, iterations=4)].any()


@pytest.mark.parametrize("method", [name for name in METHODS if name != "default"])
def test_each_method_of_the_paper_is_usable(phantom, method):
    assert dice(segment_bone(phantom.ct, method=method).array == 1, phantom.bone.array > 0) > 0.5


def test_a_simpleitk_image_on_one_thread_gives_the_same_and_stays_unchanged(phantom, result, monkeypatch):
    monkeypatch.setenv("CTCRF_THREADS", "1")
    before = phantom.ct.array.copy()
    assert np.array_equal(segment_bone(phantom.ct.to_sitk()).array, result.array)
    monkeypatch.setenv("CTCRF_THREADS", "5")
    assert np.array_equal(segment_bone(phantom.ct).array, result.array)
    assert np.array_equal(phantom.ct.array, before)


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4"])
def test_padding_voxel_type_and_flips_change_nothing(phantom, result, dtype):
    padded = np.where(phantom.ct.array == -1024, -3024, phantom.ct.array).astype(dtype)
    flip = np.s_[:, ::-1, ::-1]
    stored = phantom.ct.crop(flip).with_array(padded[flip].copy())
    assert stored.array.min() == -3024
    assert np.array_equal(segment_bone(stored).array[flip], result.array)


@pytest.mark.parametrize("method", ["default", "unary-1", "full"])
@pytest.mark.parametrize("inside_hu", [-1000, 40])
def test_a_scan_without_bone_gives_an_empty_mask(method, inside_hu):
    hu = np.random.default_rng(0).normal(-1000, 8, (30, 60, 60))
    hu[:, 10:50, 10:50] += inside_hu + 1000
    assert not segment_bone(Volume.from_array(hu, 3), method=method).array.any()


@pytest.mark.parametrize("slices", [3, 8])
def test_a_few_slices_are_enough(phantom, slices):
    box = (slice(k := int(phantom.bone.array.sum((1, 2)).argmax()), k + slices), slice(None), slice(None))
    assert dice(segment_bone(phantom.ct.crop(box)).array == 1, phantom.bone.array[box] > 0) > 0.6


def test_a_screw_is_metal(phantom):
    k, j, i = np.unravel_index(ndimage.distance_transform_edt(phantom.bone.array).argmax(), phantom.ct.shape)
    screw = np.zeros(phantom.ct.shape, bool)
    screw[k - 1 : k + 1, j - 3 : j + 14, i - 1 : i + 2] = True
    found = segment_bone(phantom.ct.with_array(np.where(screw, 3071, phantom.ct.array)))
    assert np.array_equal(found.array == 2, screw)


def test_cortex_surrounds_the_marrow(phantom, result):
    split = split_cortex(phantom.ct, result).array
    assert np.array_equal(split > 0, result.array > 0)
    assert (split == 3).any()
    assert split[ndimage.binary_dilation(split == 3)].all()
    assert phantom.ct.array[split == 3].max() < 500


def test_progress_rises_to_one_and_can_cancel(phantom):
    heard = []
    segment_bone(phantom.ct, progress=lambda stage, fraction: heard.append(fraction))
    assert heard == sorted(heard)
    assert heard[-1] == 1

    def cancel(stage, fraction):
        raise Cancelled

    with pytest.raises(Cancelled):
        segment_bone(phantom.ct, progress=cancel)


def test_the_neck_lies_below_the_brain_and_the_user_can_move_it(phantom):
    radius = np.linalg.norm((np.indices((100, 70, 70)).T - (75, 35, 35)).T, axis=0) * 3
    head = Volume.from_array(np.select([radius < 64, radius < 72], [30, 900], -1000).astype(np.float32), 3)
    assert 70 < (75 * 3 - 64) - find_neck(head) * 3 < 100
    assert not BoneSession(phantom.ct).parse.graph.upper.any()
    middle = phantom.ct.to_world(np.array(phantom.ct.shape) / 2)
    assert 0.2 < BoneSession(phantom.ct, neck=middle).parse.graph.upper.mean() < 0.8


def test_bad_requests_name_their_cause(phantom):
    with pytest.raises(InputError, match="unary-1"):
        segment_bone(phantom.ct, method="best")
    with pytest.raises(InputError, match="neck"):
        segment_bone(phantom.ct, neck=(1, 2))
    with pytest.raises(InputError, match="window"):
        segment_bone(phantom.ct.with_array(phantom.ct.array.clip(-125, 275)))
