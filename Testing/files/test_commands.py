"""The commands, with the shipped models, as their users run them."""

import csv
import io as streams
import json
import os
import signal
import subprocess
import sys
import zipfile

import exports
import numpy as np
import pytest
from exports import nifti, save, slices
from pydicom import uid

from ctcrf import Volume, io
from ctcrf.cli.options import progress_bar
from ctcrf.phantom import make_phantom


@pytest.fixture
def scan(ct, tmp_path):
    return nifti(ct, tmp_path / "ct.nii.gz")


def padded(ct, folder):
    values = ct.array.astype("f4")
    values[values <= -1024] = -3024
    return nifti(ct, folder / "CT.NII", values[None])


def skewed(ct):
    return Volume(ct.array, ct.affine + np.outer([0.002, 0.001, 0, 0], [0, 0, 1, 0]))


STORAGE = {
    "axes": lambda ct, folder: nifti(exports.reordered(ct, (2, 0, 1), (-1, 1, -1)), folder / "ct.nii"),
    "float, padded, 4D": padded,
    "skewed": lambda ct, folder: nifti(skewed(ct), folder / "ct.nii"),
    "feet first, prone, JPEG-LS": lambda ct, folder: save(
        [
            exports.compress(one, uid.JPEGLSLossless)
            for one in slices(exports.reordered(ct, flips=(-1, -1, 1)))
        ],
        folder,
    ),
    "enhanced": lambda ct, folder: save([exports.enhanced(slices(ct, slope=0.5))], folder),
    "tilted": lambda ct, folder: save(exports.tilted(ct), folder),
}


@pytest.mark.parametrize("job", ["bone", "organs"])
def test_storage_does_not_change_the_result(job, command, tmp_path):
    ct = make_phantom(spacing_mm=(3, 3, 4)).ct

    def segment(source):
        assert command(job, source, "-o", tmp_path / "out.nrrd")[0] == 0
        return exports.values_at(io.read_volume(tmp_path / "out.nrrd"), ct)

    expected = segment(nifti(ct, tmp_path / "plain.nii"))
    assert expected.any()
    for name, store in STORAGE.items():
        (tmp_path / name).mkdir()
        found = segment(store(ct, tmp_path / name))
        agreeing = np.count_nonzero((found == expected) & (expected > 0))
        assert 2 * agreeing / (np.count_nonzero(found) + np.count_nonzero(expected)) >= 0.99, name


def test_a_scan_without_bone_gives_an_empty_mask_and_says_so(command, ct, tmp_path):
    soft = np.where(ct.array > -500, 30, -1000) + np.random.default_rng(0).normal(0, 8, ct.shape)
    status, said, _ = command(
        "bone",
        nifti(ct, tmp_path / "ct.nii", soft),
        "-o",
        tmp_path / "a.nii",
        "--preview",
        tmp_path / "a.png",
    )
    assert (status, said) == (0, "No bone found in this scan: the result is empty.\n")
    assert not io.read_volume(tmp_path / "a.nii").array.any()


def test_only_some_organs(command, scan, tmp_path):
    assert command("organs", scan, "--only", "liver,left_kidney", "Spleen", "-o", tmp_path / "a.json")[0] == 0
    rows = json.loads((tmp_path / "a.json").read_text())["structures"]
    assert [row["structure"] for row in rows] == ["Liver", "Left kidney", "Spleen"]


@pytest.mark.parametrize("job", ["bone", "organs"])
@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("absent.nii -o a.nii", 1, "absent.nii does not exist"),
        ("cut.nii.gz -o a.nii", 1, "damaged or truncated"),
        ("shifted.nii -o a.nii", 1, "--hu-shift 1024"),
        ("ct.nii.gz -o nowhere/a.nii", 1, "folder nowhere does not exist"),
        ("ct.nii.gz -o a.xyz", 1, "must end in"),
        ("ct.nii.gz -o ./ct.nii.gz", 1, "is an input"),
        ("ct.nii.gz -o a.nii -o a.dcm", 1, "must refer to a DICOM series"),
        ("ct.nii.gz -o a.nii --series 2", 1, "is an image file"),
        ("ct.nii.gz -o a.nii --only lung", 1, '"lung"'),
        ("ct.nii.gz -o a.nii --model cut.nii.gz", 1, "is damaged"),
        ("ct.nii.gz -o a.nii --preview a.gif", 2, ".png"),
        ("ct.nii.gz -o a.nii --hu-shift nan", 2, "--hu-shift"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    command, ct, scan, tmp_path, monkeypatch, job, words, status, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.nii.gz").write_bytes(scan.read_bytes()[:9000])
    nifti(ct, tmp_path / "shifted.nii", ct.array + 1024)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result, said, error = command(job, *words.split())
    assert (result, said, error.count("\n")) == (status, "", 1)
    assert cause in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(("job", "kind"), [("bone", "bone model"), ("organs", "organ model")])
@pytest.mark.parametrize(("version", "cause"), [(1, "is damaged"), (99, "newer format")])
def test_a_model_file_runs_no_code(command, scan, tmp_path, job, kind, version, cause):
    with zipfile.ZipFile(tmp_path / "model", "w") as file:
        file.writestr("header.json", json.dumps({"kind": kind, "version": version}))
        with file.open("weights.npy", "w") as member:
            np.save(member, np.array([Payload(tmp_path / "ran")]))
    status, _, error = command(job, scan, "-o", tmp_path / "a.nii", "--model", tmp_path / "model")
    assert status == 1
    assert cause in error
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_no_file(command, scan, tmp_path, monkeypatch, stop):
    def half(volume, path):
        path.write_bytes(b"half")
        signal.raise_signal(stop)

    monkeypatch.setattr("ctcrf.io.nifti.write", half)
    previous = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # Background jobs start with it ignored.
    status, _, error = command("bone", scan, "-o", tmp_path / "a.nii")
    signal.signal(signal.SIGINT, previous)
    assert (status, error.count("\n")) == (130, 1)
    assert list(tmp_path.iterdir()) == [scan]


def test_the_progress_bar_is_drawn_on_a_terminal(monkeypatch):
    class Terminal(streams.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress_bar() as progress:
        progress("Reading", 0.25)
    assert "Reading" in terminal.getvalue()
    assert "25%" in terminal.getvalue()


@pytest.mark.parametrize("words", ["", "bone", "organs", "batch organs"])
def test_help_imports_no_heavy_library(words):
    run = [sys.executable, "-X", "importtime", "-m", "ctcrf", *words.split(), "--help"]
    result = subprocess.run(run, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "ctcrf.cli.main" in imported
    assert not imported & {
        "numba",
        "scipy",
        "sklearn",
        "SimpleITK",
        "pydicom",
        "nibabel",
        "onnxruntime",
        "vtkmodules",
    }


def test_a_cohort_of_organs_from_a_table_with_slices_for_one_case(command, torso, scan, tmp_path):
    drawn = np.zeros_like(torso.organs.array)
    drawn[20] = torso.organs.array[20]
    drawn[20, 30:34, 30:34] = 9
    nifti(torso.ct, tmp_path / "drawn.nii", drawn)
    (tmp_path / "cases.csv").write_text("case;input;slices\n001;ct.nii.gz;drawn.nii\n002;absent.nii;\n")
    words = (
        "batch",
        "organs",
        tmp_path / "cases.csv",
        "-o",
        tmp_path / "out",
        "--format",
        "nii.gz",
        "--workers",
        1,
    )
    status, said, error = command(*words)
    assert status == 1
    assert said.startswith("1 done, 0 kept, 1 failed")
    assert error.startswith("002: ")
    assert np.array_equal(io.read_volume(tmp_path / "out/001/organs.nii.gz").array[20], drawn[20])
    rows = list(csv.DictReader((tmp_path / "out/organs_summary.csv").read_text("utf-8-sig").splitlines()))
    assert float(rows[0]["Label 9 volume (ml)"]) > 0
    assert command(*words)[1].startswith("0 done, 1 kept, 1 failed")
