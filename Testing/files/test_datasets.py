import json

import exports
import numpy as np
import pytest

from ctcrf import InputError, Volume, io
from ctcrf.datasets import find_cases
from ctcrf.structures import ORGAN_STRUCTURES


def put(volume, path, array=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exports.nifti(volume, path, None if array is None else array.astype("u1"))


def test_own_layout_lists_only_cases_with_that_jobs_labels(torso, tmp_path):
    for name in "abc":
        put(torso.ct, tmp_path / name / "ct.nii.gz")
    put(exports.reordered(torso.bone, flips=(1, -1, -1)), tmp_path / "a/bone.nii.gz")
    io.write_labels(torso.organs, tmp_path / "b/organs.seg.nrrd", ORGAN_STRUCTURES)
    for job, name, expected in (("bone", "a", torso.bone), ("organs", "b", torso.organs)):
        (case,) = find_cases(tmp_path, job)
        assert case.name == name
        assert np.array_equal(case.load()[1].array, expected.array)


def test_totalsegmentator_masks_are_joined_by_name(torso, tmp_path):
    bone, organs, upper = torso.bone.array == 1, torso.organs.array, np.indices(torso.ct.shape)[0] > 20
    masks = {
        "vertebrae_T12": bone & upper,
        "hip_left": bone & ~upper,
        "skull": bone & False,
        "spinal_cord": organs == 1,
        "kidney_left": (organs == 3) & upper,
        "kidney_cyst_left": (organs == 3) & ~upper,
        "spleen": organs == 5,
    }
    put(torso.ct, tmp_path / "s0001/ct.nii.gz")
    for name, mask in masks.items():
        put(torso.ct, tmp_path / f"s0001/segmentations/{name}.nii.gz", mask)
    assert np.array_equal(find_cases(tmp_path, "bone")[0].load()[1].array, bone)
    assert np.array_equal(find_cases(tmp_path, "organs")[0].load()[1].array, organs * np.isin(organs, (3, 5)))


@pytest.mark.parametrize("version", [1, 2])
def test_nnunet_labels_are_renumbered_by_name(torso, tmp_path, version):
    names = ["background", "spleen", "right kidney", "left kidney", "gall bladder", "esophagus", "liver"]
    theirs = np.array([0, 6, 2, 3, 4, 1])[torso.organs.array]
    theirs[0] = 5
    if version == 1:
        description, scan = {"labels": dict(enumerate(names)), "modality": {"0": "CT"}}, "x_7"
    else:
        labels = {name: value for value, name in enumerate(names)}
        description, scan = {"labels": labels, "channel_names": {"0": "PET", "1": "CT"}}, "x_7_0001"
    (tmp_path / "dataset.json").write_text(json.dumps(description), encoding="utf-8-sig")
    put(torso.ct, tmp_path / f"imagesTr/{scan}.nii.gz")
    put(torso.ct, tmp_path / "labelsTr/x_7.nii.gz", theirs)
    (tmp_path / "labelsTr/._x_7.nii.gz").write_bytes(b"\0")
    (case,) = find_cases(tmp_path, "organs")
    assert case.name == "x_7"
    assert np.array_equal(case.load()[1].array[1:], torso.organs.array[1:])
    assert not case.load()[1].array[0].any()
    with pytest.raises(InputError, match="is named as Bone"):
        find_cases(tmp_path, "bone")


@pytest.mark.parametrize("job", ["bone", "organs"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda v: Volume.from_array(v.array, v.spacing, v.origin + 150),
        lambda v: v.with_array(np.roll(v.array, 18, 1)),
    ],
)
def test_a_case_whose_labels_do_not_fit_is_named(torso, tmp_path, job, spoil):
    put(torso.ct, tmp_path / "p17/ct.nii.gz")
    put(spoil(getattr(torso, job)), tmp_path / f"p17/{job}.nii.gz")
    with pytest.raises(InputError, match="Case p17: its labels do not fit its scan"):
        find_cases(tmp_path, job)[0].load()


def test_a_folder_without_cases_says_what_is_expected(tmp_path):
    with pytest.raises(InputError, match=r"CASE/bone\.nii\.gz"):
        find_cases(tmp_path, "bone")


@pytest.mark.parametrize(("folder", "job"), [("bone", "bone"), ("bone", "organs"), ("organs", "organs")])
def test_all_real_labels_fit(data, folder, job):
    for case in find_cases(data / folder, job):
        assert case.load()[1].array.any()
