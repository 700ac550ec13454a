"""AbdominalOrganCRF's panel, with the real worker behind it."""

from pathlib import Path

import numpy as np
import pytest
import slicer
from PySide6 import QtGui, QtWidgets

import ctcrf
from ctcrf.metrics import dice
from CTCRFSlicer import segments, views
from CTCRFSlicer.selftest import labelsOf, stroke

SAVED_SCENE = Path(__file__).with_name("format-1.mrb")


@pytest.fixture
def panel(open_panel, ct):
    panel = open_panel("AbdominalOrganCRF")
    panel.live.checked = False
    return panel


@pytest.fixture
def liver_slice(phantom):
    return int((phantom.organs.array == 1).sum(axis=(1, 2)).argmax())


def drawn(panel):
    return labelsOf(panel.logic.labels(panel.volume).node, panel.volume)


def predicted(panel):
    return labelsOf(panel.logic.result(panel.volume), panel.volume)


def paint(panel, label, where):
    mask = np.zeros(drawn(panel).shape, bool)
    mask[where] = True
    if label:
        panel.editor.paint(label if isinstance(label, str) else segments.segmentId(label))
    stroke(panel.editor.widget, mask)


def press_key(key):
    shortcuts = slicer.util.mainWindow().real.findChildren(QtGui.QShortcut)
    (shortcut,) = [each for each in shortcuts if each.isEnabled() and each.key().toString() == key]
    shortcut.activated.emit()


def accept(panel, plane, index):
    panel.slices.noteView(views.jumpToSlice(panel.volume, plane, index))
    press_key("A")


def listed(panel):
    slicer.app.processEvents()
    return [panel.slices.list.item(row).text() for row in range(panel.slices.list.count)]


def test_the_automatic_start_is_the_library_s_and_leaves_no_labels(panel, settle, phantom):
    panel.autoButton.click()
    settle(panel)
    np.testing.assert_array_equal(predicted(panel), ctcrf.segment_organs(phantom.ct).array)
    assert not drawn(panel).any()


def test_accepting_takes_what_is_shown_and_can_be_undone(panel, settle, liver_slice):
    panel.autoButton.click()
    settle(panel)
    paint(panel, 5, np.s_[liver_slice, :3, :3])
    strokes, expected = drawn(panel), predicted(panel)[liver_slice]
    expected[expected == 0], expected[:3, :3] = 255, 5
    accept(panel, "axial", liver_slice)
    np.testing.assert_array_equal(drawn(panel)[liver_slice], expected)
    assert listed(panel) == [f"axial {liver_slice}"]
    panel.editor.widget.undo()
    np.testing.assert_array_equal(drawn(panel), strokes)
    assert listed(panel) == []
    panel.showPrediction.click()
    accept(panel, "axial", liver_slice)
    assert set(np.unique(drawn(panel)[liver_slice])) == {5, 255}


def test_crossing_slices_take_the_latest_edit_and_are_removed_singly(panel):
    panel.drawButton.click()
    accept(panel, "axial", 10)
    accept(panel, "sagittal", 20)
    paint(panel, 1, np.s_[5:15, 20:25, 20])
    assert (drawn(panel)[10, 20:25, 20] == 1).all()
    assert listed(panel) == ["axial 10", "sagittal 20"]
    views.jumpToSlice(panel.volume, "axial", 3)
    panel.slices.list.currentRow = 0
    panel.slices.list.real.clicked.emit(panel.slices.list.real.currentIndex())
    assert views.shownSlice(panel.slices.workingView(), panel.volume) == ("axial", 10)
    expected = np.zeros_like(drawn(panel))
    expected[:, :, 20] = drawn(panel)[:, :, 20]
    panel.slices.removeButton.click()
    np.testing.assert_array_equal(drawn(panel), expected)
    assert listed(panel) == ["sagittal 20"]


def test_erasing_a_prediction_is_background_and_updates_live(panel, settle, liver_slice):
    panel.live.checked = True
    panel.autoButton.click()
    settle(panel)
    erased = predicted(panel) == 1
    erased[np.arange(len(erased)) != liver_slice] = False
    panel.editor.widget.setActiveEffectByName("Erase")
    settle(panel)
    paint(panel, None, erased)
    assert "The last round changed" in settle(panel)
    assert erased.any()
    assert not predicted(panel)[erased].any()
    np.testing.assert_array_equal(drawn(panel), erased * 255)


def test_an_added_structure_is_learnt_under_its_name(panel, settle, phantom):
    panel.drawButton.click()
    own = panel.logic.labels(panel.volume).node.GetSegmentation().AddEmptySegment("", "Spine")
    bone = phantom.bone.array == 1
    for index in (20, 24):
        paint(panel, own, (index, bone[index]))
        paint(panel, 255, (index, ~bone[index] & (phantom.organs.array[index] == 0)))
    press_key("U")
    settle(panel)
    assert dice(predicted(panel)[21:24] == 6, bone[21:24]) > 0.4
    assert panel.logic.result(panel.volume).GetSegmentation().GetSegment("ctcrf-6").GetName() == "Spine"


def test_next_slice_goes_to_one_that_is_not_accepted(panel, settle, liver_slice):
    panel.autoButton.click()
    settle(panel)
    accept(panel, "axial", liver_slice)
    panel.uncertainty.click()
    settle(panel)
    press_key("N")
    message = settle(panel)
    _, index = views.shownSlice(panel.slices.workingView(), panel.volume)
    assert f"axial slice {index}." in message
    assert index != liver_slice
    doubt = slicer.util.arrayFromVolume(slicer.util.getNode("*uncertainty"))
    assert doubt[index].any()
    assert not doubt[liver_slice].any()
    panel.uncertainty.click()
    assert not slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode").GetForegroundVolumeID()


def test_a_paper_method_takes_all_six_landmarks_or_none(panel, settle, choose, phantom):
    choose(panel.method, "crf-ILH")
    panel.placeButton.click()
    panel.autoButton.click()
    assert "0 of the 6 landmarks" in settle(panel)
    centre = phantom.ct.to_world(np.array(phantom.ct.shape) / 2)
    points = np.add(centre, [(0, 0, 90), (0, 0, -90), (-140, 0, 0), (140, 0, 0), (0, -90, 0), (0, 80, 0)])
    for number, point in enumerate(points):
        panel.landmarks.currentNode().SetNthControlPointPosition(number, *(point * [-1, -1, 1]))
    panel.updateButton.click()
    settle(panel)
    expected = ctcrf.segment_organs(phantom.ct, method="crf-ILH", landmarks=points)
    np.testing.assert_array_equal(predicted(panel), expected.array)


def test_finishing_keeps_the_labels_and_the_finished_result(
    panel, settle, liver_slice, tmp_path, monkeypatch
):
    panel.autoButton.click()
    settle(panel)
    accept(panel, "axial", liver_slice)
    monkeypatch.setattr(QtWidgets.QFileDialog, "getSaveFileName", lambda *_: str(tmp_path / "next.ctcrf"))
    panel.saveButton.click()
    settle(panel)
    ctcrf.OrganModel.load(tmp_path / "next.ctcrf")
    panel.finishButton.click()
    paint(panel, 1, np.s_[1, 1, 1])
    assert "labels changed" in settle(panel)
    panel.finishButton.click()
    assert "Finished" in settle(panel)
    finished = slicer.util.getNode("CT organs")
    before = labelsOf(finished, panel.volume)
    assert panel.table.visible
    assert not panel.workspace.visible
    panel.drawButton.click()
    assert listed(panel) == [f"axial {liver_slice}"]
    paint(panel, 255, np.s_[1, 1, 1])
    panel.updateButton.click()
    settle(panel)
    np.testing.assert_array_equal(labelsOf(finished, panel.volume), before)


def test_deleting_the_labels_during_an_update_is_safe(panel, settle):
    panel.autoButton.click()
    slicer.mrmlScene.RemoveNode(panel.logic.labels(panel.volume).node)
    settle(panel)
    assert predicted(panel).any()
    assert panel.autoButton.visible


def test_a_scene_in_format_1_resumes(panel, settle):
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(SAVED_SCENE)
    settle(panel)
    assert listed(panel) == ["axial 16"]
    assert panel.logic.labels(panel.volume).structures()[-1].name == "Spine"
    assert slicer.util.getModuleWidget("BoneSegCRF").logic.result(panel.volume)
    labels = drawn(panel)
    assert {1, 6, 255} <= set(np.unique(labels))
    panel.updateButton.click()
    settle(panel)
    np.testing.assert_array_equal(predicted(panel)[16], labels[16] % 255)
    assert not slicer.util.getNodes("*(edited)")
