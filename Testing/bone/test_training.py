from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ctcrf import BoneModel, InputError, segment_bone
from ctcrf.bone.features import PAPER_FEATURES
from ctcrf.bone.methods import METHODS
from ctcrf.bone.model import SHIPPED
from ctcrf.bone.training.calibration import calibrate_supervoxels
from ctcrf.bone.training.examples import UNKNOWN
from ctcrf.bone.training.pool import PatchPool, store_scan
from ctcrf.bone.training.references import Notes, make_reference, read_notes
from ctcrf.bone.training.rules import certain_labels
from ctcrf.bone.training.synthetic import render_scans
from ctcrf.cli.main import main
from ctcrf.io import write_volume
from ctcrf.metrics import dice
from ctcrf.phantom import make_phantom

MIDDLE = (slice(20, 70), slice(None), slice(None))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for seed, name in enumerate(["first", "second", "partial_third"], 1):
        case = make_phantom(seed, noise_hu=25)
        (folder / name).mkdir()
        write_volume(case.ct.crop(MIDDLE), folder / name / "ct.nii.gz")
        write_volume(case.bone.crop(MIDDLE), folder / name / "bone.nii.gz")
    return folder


def rows(text):
    cells = [
        [cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines() if "|" in line
    ]
    return {row[0]: row[1:] for row in cells}


def test_training_reports_a_held_out_case_and_writes_a_model_that_works(folder, phantom, tmp_path, capsys):
    main(["train", "bone", str(folder), "-o", str(tmp_path / "mine.ctcrf")])
    printed = capsys.readouterr().out
    assert "Leaving out 1" in printed
    assert float(rows(printed)["second"][1]) > 0.8
    mine, truth = BoneModel.load(tmp_path / "mine.ctcrf"), phantom.bone.array > 0
    assert mine.weights() != BoneModel.load().weights()
    assert mine.weights()["C1U"] == BoneModel.load().weights()["C1U"]  # No head was shown.
    assert dice(mine.predict(phantom.ct, method="full").array, truth) > 0.6


def test_evaluation_prints_table_1_and_draws_the_weights(folder, tmp_path, capsys):
    main(["evaluate", "bone", str(folder), "--plot", str(tmp_path / "weights.png")])
    table = rows(capsys.readouterr().out)
    assert set(METHODS) < set(table)
    assert float(table["default"][-1]) == float(table["Mean"][0]) > 0.8
    assert float(table["partial_third"][0]) > 0.8
    assert (tmp_path / "weights.png").read_bytes().startswith(b"\x89PNG")


def test_labels_that_cannot_teach_are_refused(phantom):
    ct, model = phantom.ct.crop(MIDDLE), BoneModel.load()
    with pytest.raises(InputError, match="not on the CT's grid"):
        model.fit([(ct, phantom.bone)])
    with pytest.raises(InputError, match="too little bone"):
        model.fit([(ct, ct.with_array(np.zeros(ct.shape, np.uint8)))])
    with pytest.raises(InputError, match="no completely labelled"):
        model.fit([])


def test_weights_are_readable_by_name_and_sparse():
    weights = BoneModel.load().weights("unary-1")["C1"]
    assert tuple(weights) == PAPER_FEATURES
    assert 0 < list(weights.values()).count(0) < 20
    assert SHIPPED.stat().st_size < 5e6


def test_a_model_survives_saving_and_a_damaged_network_is_named(phantom, tmp_path):
    BoneModel.load().save(tmp_path / "copy.ctcrf")
    copy, ct = BoneModel.load(tmp_path / "copy.ctcrf"), phantom.ct.crop(MIDDLE)
    assert np.array_equal(copy.predict(ct).array, segment_bone(ct).array)
    with pytest.raises(InputError, match="network is damaged"):
        replace(copy, onnx=copy.onnx[:1000]).predict(ct)


@pytest.mark.parametrize("method", ["default", "full"])
def test_a_model_of_format_1_opens_and_works(phantom, method):
    model = BoneModel.load(Path(__file__).with_name("format1.ctcrf"))
    assert len(model.default.crf.lessons.examples) > 0
    assert dice(model.predict(phantom.ct, method=method).array == 1, phantom.bone.array > 0) > 0.6


def test_calibration_departs_from_the_papers_filter_for_thin_bone(phantom):
    box = (slice(40, 60), slice(50, None), slice(30, 110))
    ct = phantom.ct.crop(box)
    settings = calibrate_supervoxels([(ct.with_array(ct.array.copy()), phantom.bone.array[box])])
    assert settings.percentile < 85
    assert settings.prune_above_ml < 3 * phantom.bone.array[box].sum() * ct.voxel_ml * 2


def test_rules_are_right_wherever_they_are_certain(phantom):
    labels, bone = certain_labels(phantom.ct, 300), phantom.bone.array > 0
    assert bone[labels == 1].mean() > 0.9
    assert bone[labels == 0].mean() < 0.001
    assert (labels == UNKNOWN).mean() < 0.3


def test_corrections_take_a_teachers_mistakes_out(phantom):
    bone, kidney = phantom.bone.array > 0, phantom.organs.array == 2
    box = [limit for index in np.nonzero(kidney) for limit in (index.min(), index.max() + 1)]
    mistaken = (bone | kidney).astype(float)
    assert make_reference(phantom.ct, mistaken, Notes(), None)[kidney].all()
    assert not make_reference(phantom.ct, mistaken, Notes(not_bone=(box,)), None)[kidney].any()
    assert dice(make_reference(phantom.ct, mistaken, Notes(), phantom.organs.array) > 0, bone) > 0.98
    assert not any("kidneys" in name or name.startswith("bone/") for name in read_notes())


def test_patches_of_a_rendered_scan_are_repeatable_and_match_their_labels(phantom, tmp_path):
    ((ct, bone),) = render_scans(phantom.bone.crop(MIDDLE), None, 1, np.random.default_rng(0))
    store_scan(tmp_path / "scan", ct, bone.array)
    pool = PatchPool({tmp_path / "scan": 1})
    assert np.array_equal(pool(np.random.default_rng(1))[0], pool(np.random.default_rng(1))[0])
    for seed in range(12):
        images, targets = pool(np.random.default_rng(seed))
        assert np.isfinite(images).all()
        assert 0 <= targets.min() <= targets.max() <= 1
        assert images[targets[:, 0] > 0.9].mean() > images[targets[:, 0] == 0].mean() + 0.5


def test_the_shipped_network_comes_back_whole_for_further_training():
    torch = pytest.importorskip("torch", reason="needs the train extra")
    from ctcrf.bone.training.network import BoneNetwork

    model, network = BoneModel.load(), BoneNetwork().eval()
    network.take_over(model.onnx)
    block = np.random.default_rng(0).normal(size=(16, 24, 32)).astype(np.float32)
    again = network(torch.from_numpy(block)[None, None])[0].detach().numpy()
    assert again == pytest.approx(model.network(METHODS["default"])(block), rel=0.01, abs=0.01)
