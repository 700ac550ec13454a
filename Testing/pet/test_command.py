import csv
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from ctcrf import io
from ctcrf.cli.main import main
from ctcrf.structures import BONE, Structure


@pytest.fixture
def files(discs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ct", "pet", "bone", "lesion"):
        io.write_volume(getattr(discs, name), f"{name}.nii.gz")
    return tmp_path


@pytest.fixture
def few_slices(study, tmp_path, monkeypatch):
    """Six slices of each real series in one folder, and a mask."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study").mkdir()
    for name in ("ct", "corrected", "uncorrected"):
        for n, one in enumerate(getattr(study, name).series.slices[60:66]):
            shutil.copyfile(one.path, f"study/{name}{n}.dcm")
    ct = io.read_volume("study")
    io.write_volume(ct.with_array(ct.array > 200), "bone.nii.gz")
    return tmp_path


def run(words):
    return main(["attenuation", *words.split()])


def test_a_corrected_pet_gives_every_file_and_a_table_that_stays_text(files, discs, capsys):
    io.write_labels(discs.lesion, "lesions.seg.nrrd", [Structure(1, "=1+1", (1, 2, 3))])
    options = "--bone-hu 0 --lesions lesions.seg.nrrd --lesions lesion.nii.gz"
    assert run(f"ct.nii.gz --pet pet.nii.gz --pet-state corrected --bone bone.nii.gz {options} -o a/b") == 0
    for name, like in [("mu_map", discs.ct), ("ct_uniform_bone", discs.ct), ("pet_estimate", discs.pet)]:
        assert io.read_volume(f"a/b/{name}.nii.gz").same_grid(like)
    rows = list(csv.DictReader((files / "a/b/uptake.csv").read_text("utf-8-sig").splitlines()))
    assert [row["region"] for row in rows] == ["Skeleton", "'=1+1", "lesion"]
    assert float(rows[1]["mean_after_estimate"]) < 0.8 * float(rows[1]["mean_before"])
    for text in (capsys.readouterr().out, (files / "a/b/notes.txt").read_text()):
        assert "without the scanner's raw data" in text and "120 kVp was assumed" in text


def test_a_second_run_keeps_the_users_mask_and_leaves_nothing_stale(files, discs):
    assert run("ct.nii.gz --pet pet.nii.gz --pet-state corrected --bone bone.nii.gz -o out") == 0
    io.write_volume(discs.bone.with_array(discs.bone.array * 7), "out/bone.nii.gz")
    assert run("ct.nii.gz --bone out/bone.nii.gz -o out") == 0
    assert io.read_volume("out/bone.nii.gz").array.max() == 7
    assert not list(files.glob("out/*pet*")) and not (files / "out/uptake.csv").exists()


def test_only_the_bone_segment_of_a_segmentation_is_bone(files, discs):
    labels = discs.bone.array.copy()
    labels[:, 60:70, 60:70] = 5
    io.write_labels(discs.bone.with_array(labels), "both.seg.nrrd", [BONE, Structure(5, "Liver", (1, 2, 3))])
    assert run("ct.nii.gz --bone both.seg.nrrd -o out") == 0
    assert np.array_equal(io.read_volume("out/bone.nii.gz").array, discs.bone.array)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ct.nii.gz --pet pet.nii.gz -o out", "--pet-state"),
        ("ct.nii.gz --dicom -o out", "read from DICOM"),
        ("ct.nii.gz --lesions lesion.nii.gz -o out", "need --pet"),
        ("ct.nii.gz --bone-hu 9000 -o out", "3071 HU"),
        ("ct.nii.gz -o pet.nii.gz", "Cannot make the folder"),
        ("ct.nii.gz --pet pet.nii.gz --pet-state corrected --lesions bone.nii.gz -o .", "never replaced"),
    ],
)
def test_bad_input_gets_one_line(files, capsys, words, message):
    assert run(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_derived_series_is_the_altered_ct_with_new_uids(few_slices):
    assert run("study --bone bone.nii.gz --dicom -o out") == 0
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames("out/ct_uniform_bone_dicom")
    derived, expected = sitk.ReadImage(names), sitk.ReadImage("out/ct_uniform_bone.nii.gz")
    assert np.array_equal(*(sitk.GetArrayFromImage(image).clip(-1024) for image in (derived, expected)))
    assert derived.GetOrigin() == pytest.approx(expected.GetOrigin())
    new, old = pydicom.dcmread(names[0]), pydicom.dcmread("study/ct0.dcm")
    assert new.SeriesInstanceUID != old.SeriesInstanceUID and new.SOPInstanceUID != old.SOPInstanceUID
    assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID
    assert new.SourceImageSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
    assert (new.FrameOfReferenceUID, new.KVP) == (old.FrameOfReferenceUID, 140)
    assert new.ImageType == ["DERIVED", "SECONDARY", "AXIAL"] and "ALTERED" in new.SeriesDescription
    assert run("study --bone bone.nii.gz --dicom -o out") == 1


def test_the_state_picks_among_a_studys_pet_series(few_slices, capsys):
    command = "study --pet study --bone bone.nii.gz -o out"
    assert run(command) == 1
    assert "--pet-series" in capsys.readouterr().err
    assert run(f"{command} --pet-series 2 --pet-state corrected") == 1
    assert run(f"{command} --pet-state uncorrected") == 0
    assert (few_slices / "out/pet_corrected_relative.nii.gz").exists()
    assert not (few_slices / "out/uptake.csv").exists()


def test_another_frame_of_reference_and_a_dynamic_pet_are_named(few_slices, capsys):
    command = "study --pet study --pet-series 1 --bone bone.nii.gz -o out"
    datasets = {path: pydicom.dcmread(path) for path in few_slices.glob("study/corrected*")}
    for path, dataset in datasets.items():
        dataset.FrameOfReferenceUID = "1.2.3"
        dataset.save_as(path)
    assert run(command) == 1
    assert "frames of reference" in capsys.readouterr().err
    assert run(f"{command} --registered") == 0
    for path, dataset in datasets.items():
        dataset.SOPInstanceUID = pydicom.uid.generate_uid()
        dataset.save_as(path.with_suffix(".later.dcm"))
    assert run(f"{command} --registered") == 1
    assert "dynamic" in capsys.readouterr().err
