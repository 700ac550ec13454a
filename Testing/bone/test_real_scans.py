"""Guards against regressions. The shipped model has seen some of these scans, so they measure no accuracy."""

import numpy as np
import pytest

from ctcrf import BoneSession, segment_bone
from ctcrf.bone.evaluation.stability import phase_dice
from ctcrf.bone.model import BoneModel
from ctcrf.bone.training.low_dose import low_dose_copy
from ctcrf.hounsfield import prepare_ct
from ctcrf.io import read_volume
from ctcrf.metrics import dice


@pytest.fixture
def scan(data):
    return lambda name: prepare_ct(read_volume(data / "unlabelled" / name / "ct.nii.gz"))


def test_a_whole_body_has_its_skeleton_and_fillings_and_no_table(scan):
    ct = scan("whole_body_petct")
    session = BoneSession(ct)
    labels = session.labels().array
    assert 2800 < (labels == 1).sum() * ct.voxel_ml < 4300
    assert not labels[:, 200:].any()
    assert set(np.nonzero(labels == 2)[0]) <= set(range(226, 240))
    assert (labels == 2).any()
    assert 0.05 < session.parse.graph.upper.mean() < 0.4


def test_a_chest_with_dense_contrast_has_no_bone_in_its_organs_and_next_to_no_metal(data):
    ct, bone, organs = (
        read_volume(data / "bone/lidc_0001" / f"{n}.nii.gz") for n in ("ct", "bone", "organs")
    )
    labels = segment_bone(ct).array
    assert dice(labels == 1, bone.array) > 0.85
    assert (labels[organs.array > 0] == 1).sum() * ct.voxel_ml < 2
    assert (labels == 2).sum() * ct.voxel_ml < 1


def test_the_full_system_beats_the_first_classifier(data):
    ct, bone = (read_volume(data / "bone/ts_example_ct" / f"{name}.nii.gz") for name in ("ct", "bone"))
    first, full = (dice(segment_bone(ct, method=m).array == 1, bone.array) for m in ("unary-1", "full"))
    assert full > first > 0.5


def test_a_click_in_thick_slices_does_not_take_the_whole_spine(scan):
    ct = scan("kidneys_plain")
    session = BoneSession(ct)
    before = session.labels().array
    for voxel in np.random.default_rng(0).choice(np.argwhere((before == 1) & (ct.array < 150)), 12):
        session.set_corrections([(ct.to_world(voxel), False)])
        assert 0 < (session.labels().array != before).sum() * ct.voxel_ml < 80


def test_a_moved_low_dose_copy_is_aligned_and_agrees(scan):
    ct = scan("low_dose_36")
    moved = low_dose_copy(ct)
    moved.affine[:3, 3] += (6, -4, 5)
    assert phase_dice(ct, moved, BoneModel.load()) > 0.92
