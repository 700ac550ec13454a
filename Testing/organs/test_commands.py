"""The organ commands and the demonstration, as a user runs them."""

import json
from functools import partial

import numpy as np
import pytest
from PIL import Image

from ctcrf import InputError, OrganModel, segment_organs
from ctcrf.cli.main import main
from ctcrf.datasets import find_cases
from ctcrf.io import read_volume, write_labels, write_volume
from ctcrf.metrics import dice
from ctcrf.organs import peers
from ctcrf.organs.paper import population
from ctcrf.organs.protocol import even_slices
from ctcrf.organs.training import folds
from ctcrf.organs.training.augment import draw_patch
from ctcrf.organs.training.store import open_scan, store_scan
from ctcrf.phantom import make_phantom
from ctcrf.structures import ORGAN_STRUCTURES, Structure


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for seed in range(3):
        patient = make_phantom(seed + 3, 6)
        (folder / f"case{seed}").mkdir()
        write_volume(patient.ct, folder / f"case{seed}" / "ct.nii.gz")
        write_volume(patient.organs, folder / f"case{seed}" / "organs.nii.gz")
    return folder


@pytest.fixture
def ct_file(phantom, tmp_path):
    write_volume(phantom.ct, tmp_path / "ct.nii.gz")
    return tmp_path / "ct.nii.gz"


@pytest.fixture
def small_codebooks(monkeypatch):
    small = partial(population.PaperSettings, gaussians=((2,),) * 6, appearance_words=12, hog_words=12)
    for module in ("paper.population", "evaluation.experiments"):
        monkeypatch.setattr(f"ctcrf.organs.{module}.PaperSettings", small)
    for name, value in {"learning._STEPS": 2, "population._VOXELS": 900, "population._BLOCKS": 6}.items():
        monkeypatch.setattr(f"ctcrf.organs.paper.{name}", value)
    monkeypatch.setattr("ctcrf.organs.training.weights._LABELLINGS", 9)


def test_the_command_gives_what_the_library_does(phantom, ct_file, tmp_path, capsys):
    drawn = even_slices(phantom.organs, 3, "coronal")
    write_volume(drawn, tmp_path / "drawn.nrrd")
    assert (
        run(
            "organs",
            ct_file,
            "-o",
            tmp_path / "out.nii.gz",
            "--slices",
            tmp_path / "drawn.nrrd",
            "--plane",
            "coronal",
        )
        == 0
    )
    expected = segment_organs(phantom.ct, slices=drawn, plane="coronal")
    assert np.array_equal(read_volume(tmp_path / "out.nii.gz").array, expected.array)
    assert "Gallbladder" in capsys.readouterr().out


def test_a_named_structure_of_the_user_reaches_the_report(phantom, ct_file, tmp_path):
    renamed = phantom.organs.with_array(np.where(phantom.bone.array, 6, phantom.organs.array).astype("u1"))
    drawn = renamed.with_array(even_slices(renamed, 4).array % 255)
    write_labels(drawn, tmp_path / "drawn.seg.nrrd", (*ORGAN_STRUCTURES, Structure(6, "Spine", (1, 2, 3))))
    assert run("organs", ct_file, "-o", tmp_path / "out.json", "--slices", tmp_path / "drawn.seg.nrrd") == 0
    volumes = {
        row["structure"]: row["volume_ml"]
        for row in json.loads((tmp_path / "out.json").read_text())["structures"]
    }
    assert volumes["Spine"] > 2 * (drawn.array == 6).sum() * drawn.voxel_ml


def test_bad_labels_and_models_each_get_their_message(phantom, ct_file, tmp_path, capsys):
    write_volume(phantom.organs.with_array(0 * phantom.organs.array), tmp_path / "empty.nrrd")
    write_volume(
        type(phantom.ct)(phantom.organs.array, phantom.ct.affine + 900 * np.eye(4, k=3)),
        tmp_path / "far.nrrd",
    )
    for option, name, message in [
        ("--slices", "empty.nrrd", "is empty"),
        ("--strokes", "far.nrrd", "outside the CT"),
        ("--model", "ct.nii.gz", "no organ model"),
    ]:
        assert run("organs", ct_file, "-o", tmp_path / "out.nrrd", option, tmp_path / name) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out.nrrd").exists()


def test_training_keeps_the_network_and_reports_patients_left_out(
    cases, model, phantom, small_codebooks, tmp_path, capsys
):
    work = tmp_path / "work"
    assert (
        run("train", "organs", cases, "-o", tmp_path / "mine.ctcrf", "--work", work, "--hu-range", -180, 1200)
        == 0
    )
    assert "Dice over 3 patients" in capsys.readouterr().out
    mine, found = OrganModel.load(tmp_path / "mine.ctcrf"), find_cases(cases, "organs")
    assert np.array_equal(mine.onnx, model.onnx)
    assert mine.population.vocabulary.range_hu == (-180, 1200)
    assert dice(mine.predict(phantom.ct).array == 1, phantom.organs.array == 1) > 0.9
    seen = [
        each.weights.patients - model.weights.patients for each in (mine, *folds.held_out_models(found, work))
    ]
    assert seen == [3, 2, 2, 2]
    with pytest.raises(InputError, match="other cases or settings"):
        folds.train_organs(found[:2], work, model)


def test_evaluation_prints_accuracy_and_draws_the_curve(cases, tmp_path, capsys):
    assert (
        run("evaluate", "organs", cases / "case0", "--parts", "accuracy", "--plot", tmp_path / "curve.png")
        == 0
    )
    rows = [[cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines()]
    means = [float(row[8]) for row in rows if row[1:2] == ["default"]]
    assert len(means) == 4
    assert 0.7 < means[0] < means[-1]
    assert any(row[1:2] == ["Suggested"] for row in rows)
    assert Image.open(tmp_path / "curve.png").width > 400


def test_the_papers_experiments_print_our_figures_beside_its_own(cases, small_codebooks, monkeypatch, capsys):
    from ctcrf.organs.evaluation import experiments

    for name, kept in [("_FIRST", ["crf-IL", "crf-mrf-IL"]), ("_THIRD", ["logreg-ILH"])]:
        monkeypatch.setattr(
            experiments, name, {method: getattr(experiments, name)[method] for method in kept}
        )
    assert run("evaluate", "organs", cases, "--parts", "paper") == 0
    out = capsys.readouterr().out
    assert out.count("Table 2") == 2
    cells = next(line for line in out.splitlines() if line.startswith("| logreg-ILH")).split("|")
    ours, published = cells[8].split()
    assert float(ours) > 80
    assert published == "(80.7)"


def test_slicers_tools_follow_the_slices(phantom):
    pytest.importorskip("slicer")
    drawn = even_slices(phantom.organs, 10)
    for result in (peers.grow_from_seeds(phantom.ct, drawn), peers.fill_between_slices(drawn)):
        assert dice(result.array == 1, phantom.organs.array == 1) > 0.85


def test_training_patches_keep_image_and_labels_together(phantom, tmp_path):
    store_scan(tmp_path / "scan", phantom.ct, phantom.organs.array)
    scan = open_scan(tmp_path / "scan")
    for seed in range(8):
        image, labels = draw_patch(scan, np.random.default_rng(seed), (48, 48, 64), 3.0)
        assert np.isfinite(image).all()
        assert (image[labels > 0] > 0.3).mean() > 0.98 > 0.8 > (image[labels == 0] > 0.3).mean()
        assert np.array_equal(image, draw_patch(scan, np.random.default_rng(seed), (48, 48, 64), 3.0)[0])


def test_the_demonstration_segments_both_and_draws_them(tmp_path, capsys):
    assert run("demo", "-o", tmp_path / "demo") == 0
    overlaps = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "Dice" in line]
    assert len(overlaps) == 6
    assert min(overlaps) > 0.7
    assert Image.open(tmp_path / "demo" / "phantom.png").width > 400


@pytest.mark.parametrize("job", ["bone", "organs"])
def test_a_recipe_needs_the_projects_data(job, cases, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ctcrf.cli.learning.require_training_extra", lambda: None)
    assert run("train", job, cases, "--recipe", "-o", tmp_path / "model.ctcrf") == 1
    assert "not the project's data folder" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
