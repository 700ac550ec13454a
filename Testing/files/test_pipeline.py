import csv
import gzip
import json

import exports
import numpy as np
import pytest
from exports import save, slices
from jobs import Threshold

from ctcrf import Cancelled, InputError, __version__, io
from ctcrf.io.formats import RESULTS
from ctcrf.io.tables import write_csv
from ctcrf.pipeline import Task


@pytest.fixture
def scan(ct, tmp_path):
    values = ct.array.copy()
    values[5:7, 20:22, 20:22] = 3000
    return exports.nifti(ct, tmp_path / "ct.nii", values)


def test_only_dicom_results_name_the_patient(ct, tmp_path):
    source = save(slices(ct)[10:20], tmp_path / exports.IDENTIFIER)
    Task(Threshold(), source, outputs := tuple(tmp_path / f"out{kind}" for kind in RESULTS)).run()
    for path in outputs:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        found = [text.encode() in content for text in (exports.IDENTIFIER, exports.NAME, exports.STUDY)]
        assert found == [path.suffix == ".dcm"] * 3, path.name


def test_tables_give_volume_mean_and_how_they_were_made(ct, scan, tmp_path):
    Task(Threshold(300), scan, (tmp_path / "a.json", tmp_path / "a.csv")).run()
    report = json.loads((tmp_path / "a.json").read_text())
    metal = {
        "structure": "Metal",
        "volume_ml": pytest.approx(8 * ct.voxel_ml, abs=1e-3),
        "mean_hu": 3000,
        "cut_off": False,
    }
    assert report["structures"][1] == metal
    assert (report["version"], report["settings"]) == (__version__, {"level": 300})
    row = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))[1]
    assert (row["structure"], row["mean_hu"], row["settings"]) == ("Metal", "3000.0", "level=300")
    assert row["model"] == report["model"]


def test_text_in_a_table_is_never_a_formula(tmp_path):
    write_csv(
        [{"=name": text, "hu": -5} for text in ("=1+1", "+1", "-1", "@x", "\t=1", "007")], tmp_path / "a.csv"
    )
    rows = list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "'+1", "'-1", "'@x", "'\t=1", "007"]
    assert rows[1][1] == "-5"


def test_only_keeps_the_named_structures_under_their_numbers(scan, tmp_path):
    report = Task(Threshold(), scan, (tmp_path / "a.nii",), only=("METAL",)).run()
    assert np.unique(io.read_volume(tmp_path / "a.nii").array).tolist() == [0, 2]
    assert [row["structure"] for row in report["structures"]] == ["Metal"]
    with pytest.raises(InputError, match=r'"lung"\. Choose from: bone, metal'):
        Task(Threshold(), scan, (tmp_path / "a.nii",), only=("lung",)).check()


def test_one_file_for_each_structure(scan, tmp_path):
    Task(Threshold(), scan, (tmp_path / "{structure}.nii",)).run()
    assert [io.read_volume(tmp_path / f"{name}.nii").array.max() for name in ("bone", "metal")] == [1, 2]


def test_one_file_for_each_structure_never_replaces_an_input(scan, tmp_path):
    before = (scan := scan.rename(tmp_path / "metal.nii")).read_bytes()
    with pytest.raises(InputError, match="is an input"):
        Task(Threshold(), scan, (tmp_path / "{structure}.nii",)).run()
    assert scan.read_bytes() == before


def test_a_known_shift_can_be_undone(ct, tmp_path):
    shifted = exports.nifti(ct, tmp_path / "ct.nii", (ct.array + 1024).astype("u2"))
    Task(Threshold(), shifted, (tmp_path / "a.nii",), hu_shift=1024).run()
    assert np.array_equal(io.read_volume(tmp_path / "a.nii").array, ct.array > 200)


def test_a_resampled_ct_is_saved_beside_its_label_map(ct, tmp_path):
    report = Task(
        Threshold(), save(exports.tilted(ct)[:6], tmp_path / "ct"), (tmp_path / "a.seg.nrrd",)
    ).run()
    saved, labels = (
        io.read_volume(tmp_path / "a.resampled_ct.nii.gz"),
        io.read_volume(tmp_path / "a.seg.nrrd"),
    )
    assert labels.same_grid(saved)
    assert np.array_equal(labels.array, saved.array > 200)
    assert "resampled_ct.nii.gz" in report["notes"][0]


def test_a_slice_of_the_input_is_never_replaced(ct, tmp_path):
    with pytest.raises(InputError, match="is a DICOM image"):
        Task(Threshold(), save(slices(ct)[:3], tmp_path), (tmp_path / "001.dcm",)).run()


def test_results_saved_among_the_slices_do_not_disturb_the_next_run(ct, tmp_path):
    task = Task(
        Threshold(), save(slices(ct)[:5], tmp_path), (tmp_path / "a.dcm", tmp_path / "a.rtstruct.dcm")
    )
    assert task.run()["structures"] == task.run()["structures"]


@pytest.mark.parametrize("stop", [Cancelled, KeyboardInterrupt])
def test_stopping_in_mid_write_keeps_the_old_file_and_leaves_nothing_else(scan, tmp_path, monkeypatch, stop):
    def half(volume, path, fields):
        path.write_bytes(b"NRRD")
        raise stop

    monkeypatch.setattr("ctcrf.io.nrrd.write", half)
    (old := tmp_path / "a.seg.nrrd").write_bytes(b"old")
    with pytest.raises(stop):
        Task(Threshold(), scan, (old,)).run()
    assert old.read_bytes() == b"old"
    assert sorted(tmp_path.iterdir()) == [old, scan]
