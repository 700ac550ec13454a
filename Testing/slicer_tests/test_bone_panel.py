"""BoneSegCRF's panel, with the real worker behind it. The life cycle tested here is shared by both panels."""

import numpy as np
import psutil
import pytest
import slicer
import vtk
from BoneSegCRFLib.attenuation import AttenuationOptions
from BoneSegCRFLib.logic import IS_BONE, NOT_BONE
from PySide6 import QtWidgets

import ctcrf
from CTCRFSlicer import companions, volumes
from CTCRFSlicer.selftest import labelsOf, stroke
from CTCRFSlicer.worker.layers import Layer
from CTCRFSlicer.worker.marks import strokes
from CTCRFSlicer.worker.messages import Marks


@pytest.fixture
def panel(open_panel, ct):
    return open_panel("BoneSegCRF")


@pytest.fixture
def apply(panel, settle):
    def press():
        panel.applyButton.click()
        settle(panel)
        result = panel.logic.result(panel.volume)
        return labelsOf(result, panel.volume) if result else None

    return press


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_the_result_is_the_library_s_on_the_chosen_volume(
    panel, apply, ct, phantom, add_volume, add_transform
):
    add_transform(ct)
    other = add_volume(phantom.ct, "Loaded last")
    np.testing.assert_array_equal(apply(), ctcrf.segment_bone(volumes.toVolume(ct)).array)
    assert panel.logic.result(ct).GetParentTransformNode() is ct.GetParentTransformNode()
    assert panel.table.visible
    panel.neckButton.click()
    panel.volumeSelector.setCurrentNode(other)
    slicer.app.processEvents()
    assert panel.neck.currentNode() is None
    assert not panel.table.visible
    assert not panel.logic.result(ct).GetDisplayVisibility()


def test_running_again_replaces_a_result_unless_it_was_edited(panel, apply, reopen):
    apply()
    reopen()
    edited = apply() == 1
    (first,) = segmentations()
    edited[:10] = False
    slicer.util.updateSegmentBinaryLabelmapFromArray(edited.astype(np.uint8), first, "ctcrf-1", panel.volume)
    assert apply()[:10].any()
    np.testing.assert_array_equal(labelsOf(first, panel.volume) == 1, edited)
    assert first.GetName() in panel.message.text


def test_marks_outlast_apply_teach_a_model_and_can_be_cleared(
    panel, apply, settle, phantom, tmp_path, monkeypatch
):
    first, path = apply(), tmp_path / "mine.ctcrf"
    mark = np.zeros(first.shape, bool)
    mark[tuple(np.argwhere(phantom.organs.array == 2)[40])] = True
    panel.brushes[IS_BONE].click()
    stroke(panel.editor.widget, mark)
    panel.applyButton.click()
    wrong = np.zeros(first.shape, bool)
    wrong[20] = first[20] == 1
    panel.brushes[NOT_BONE].click()
    stroke(panel.editor.widget, wrong)
    assert "changed the volume by -" in settle(panel)
    marked = apply()
    assert marked[mark].all()
    assert not marked[wrong].any()
    panel.brushes[NOT_BONE].click()
    assert panel.editor.tool == ""
    monkeypatch.setattr(QtWidgets.QFileDialog, "getSaveFileName", lambda *_: str(path.with_suffix("")))
    panel.saveButton.click()
    assert str(path) in settle(panel)
    ctcrf.BoneModel.load(path)
    panel.clearButton.click()
    settle(panel)
    np.testing.assert_array_equal(labelsOf(panel.logic.result(panel.volume), panel.volume), first)
    panel.saveButton.click()
    assert "nothing to learn" in settle(panel)


def test_advanced_settings_reach_the_library(panel, apply, settle, choose, ct):
    panel.regionButton.click()
    panel.neckButton.click()
    panel.neck.currentNode().SetNthControlPointPosition(0, 0, 0, 40)
    panel.cortex.click()
    choose(panel.method, "full")
    box = volumes.regionBox(panel.region.currentNode(), ct)
    crop = volumes.toVolume(ct).crop(box)
    expected = np.zeros(volumes.toVolume(ct).shape, np.uint8)
    expected[box] = ctcrf.split_cortex(crop, ctcrf.segment_bone(crop, method="full", neck=(0, 0, 40))).array
    np.testing.assert_array_equal(apply(), expected)
    panel.attenuation.button.click()
    assert "covers only a region" in settle(panel)


@pytest.mark.parametrize("kind", ["probability", "supervoxels"])
def test_evidence_is_overlaid_and_taken_away(panel, apply, choose, settle, kind):
    choose(panel.overlay, kind)
    settle(panel)
    bone = apply() == 1
    composite = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    overlay = slicer.util.arrayFromVolume(slicer.util.getNode(composite.GetForegroundVolumeID()))
    assert overlay[bone].mean() > 0.5
    choose(panel.overlay, "")
    settle(panel)
    assert composite.GetForegroundVolumeID() is None


def test_bad_input_is_explained_and_the_panel_recovers(panel, apply, ct, tmp_path):
    panel.model.setCurrentPath(str(tmp_path / "missing.ctcrf"))
    assert apply() is None
    assert "missing.ctcrf" in panel.message.text
    panel.model.setCurrentPath("")
    assert apply().any()
    slicer.util.updateVolumeFromArray(ct, np.clip(slicer.util.arrayFromVolume(ct), 0, 255))
    apply()
    assert "Hounsfield" in panel.message.text or "HU" in panel.message.text


@pytest.mark.parametrize("mishap", ["delete", "move", "close", "cancel", "crash"])
def test_nothing_lands_after_a_mishap(panel, settle, ct, add_transform, mishap):
    panel.logic.worker.stop()  # A worker that is still starting cannot answer before the mishap.
    panel.applyButton.click()
    assert panel.cancelButton.visible
    assert not panel.applyButton.enabled
    action, message = {
        "delete": (lambda: slicer.mrmlScene.RemoveNode(ct), "Cancelled"),
        "move": (lambda: add_transform(ct), "changed or moved"),
        "close": (slicer.mrmlScene.Clear, ""),
        "cancel": (panel.cancelButton.click, "Cancelled"),
        "crash": (psutil.Process(panel.logic.worker.processId).kill, "computation stopped"),
    }[mishap]
    action()
    assert message in settle(panel)
    assert not segmentations()
    assert panel.applyButton.enabled == (panel.volume is not None)


@pytest.mark.parametrize("agrees", [False, True])
def test_packages_are_installed_only_with_consent(panel, apply, monkeypatch, tmp_path, agrees):
    monkeypatch.setattr(panel.logic.worker, "packages", tmp_path / "new")
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda *_: agrees)

    def install():
        panel.logic.worker.packages.mkdir()
        return panel.logic.worker.submit("install.rehearse", modules=[], everything=True)

    monkeypatch.setattr(panel.logic, "install", install)
    assert (apply() is not None) == agrees == panel.logic.isInstalled()


def test_the_sample_button_loads_and_chooses_the_phantom(panel):
    panel.sampleMenu.actions()[0].trigger()
    assert panel.volume.GetName() == "Phantom"


def test_attenuation_uses_the_given_mask_lesions_and_value(
    panel, settle, choose, ct, phantom, add_volume, tmp_path, monkeypatch
):
    section, mask = panel.attenuation, phantom.bone.array == 1
    for selector, array, name in (
        (section.bone, mask, "Mine"),
        (section.lesions, phantom.organs.array == 4, "Spot"),
    ):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        node.SetReferenceImageGeometryParameterFromVolumeNode(ct)
        identifier = node.GetSegmentation().AddEmptySegment("", name)
        slicer.util.updateSegmentBinaryLabelmapFromArray(array.astype(np.uint8), node, identifier, ct)
        selector.setCurrentNode(node)
    section.pet.setCurrentNode(
        add_volume(phantom.ct.with_array((phantom.ct.array > -500) * np.float32(5)), "PET")
    )
    section.button.click()
    assert "Choose its state" in settle(panel)
    choose(section.petState, "corrected")
    choose(section.boneValue, "given")
    section.boneHu.value = 777
    monkeypatch.setattr(QtWidgets.QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    section.saveButton.click()
    assert str(tmp_path) in settle(panel)
    assert (tmp_path / "mu_map.nii.gz").is_file()
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(slicer.util.getNode("*(altered)")) == 777, mask)
    table = companions.find(ct, "uptake")
    assert [table.GetCellText(3, column) for column in range(3)] == ["Spot", "Mean, image units", "5"]
    section.saveButton.click()
    assert "already holds files" in settle(panel)
    section.pet.setCurrentNode(None)
    section.button.click()
    settle(panel)
    assert not slicer.util.getNodes("*(estimate)")
    assert not section.table.visible


def test_attenuation_refuses_what_it_cannot_do_right(panel, ct, phantom, add_volume):
    warp = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    warped = add_volume(phantom.ct, "Warped")
    warped.SetAndObserveTransformNodeID(warp.GetID())
    for options, cause in (
        ({"pet": ct}, "same volume"),
        ({"pet": warped}, "warping"),
        ({"dicom": True}, "DICOM"),
    ):
        with pytest.raises(ctcrf.InputError, match=cause):
            panel.logic.correctAttenuation(ct, AttenuationOptions(**options))


def test_marks_keep_their_order_through_undoing():
    array = np.zeros((3, 9, 9), np.uint8)
    layers = [Layer(array, (5, 0, 0), {1: 1, 2: 255})]

    def labels_in_order(history):
        made, history = strokes(Marks(layers, history))
        return [label for _, label in made], history

    array[0, 0, 0] = 2
    _, history = labels_in_order([])
    array[2, 4, 4:8] = 1
    order, history = labels_in_order(history)
    assert order == [255, 1]
    array[0, 1, 1] = 2
    order, history = labels_in_order(history)
    assert order == [1, 255]
    array[0, 1, 1] = 0
    assert labels_in_order(history)[0] == [255, 1]
