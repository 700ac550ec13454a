"""The self-test of BoneSegCRF, which uses the panel as a clinician does."""

import numpy as np
import slicer

from BoneSegCRFLib.logic import NOT_BONE
from ctcrf.metrics import dice
from CTCRFSlicer import segments, volumes
from CTCRFSlicer.selftest import SelfTest, labelsOf, stroke, waitUntil


class BoneSegCRFTest(SelfTest):
    """Apply, correct and undo; and attenuation."""

    def bone(self) -> np.ndarray:
        """Return the result as a mask."""
        return labelsOf(self.logic.result(self.volume), self.volume) == 1

    def test_apply_shows_the_skeleton_and_a_mark_corrects_it(self) -> None:
        self.press(self.panel.applyButton)
        first, segmentation = self.bone(), self.logic.result(self.volume).GetSegmentation()
        self.assertGreater(dice(first, self.truth.bone.array == 1), 0.7)
        listed = float(self.logic.table(self.volume).GetCellText(0, 1))
        self.assertAlmostEqual(listed, first.sum() * self.truth.ct.voxel_ml, delta=0.1)
        waitUntil(lambda: segmentation.ContainsRepresentation(segments.SURFACE))

        mark = np.zeros_like(first)
        mark[len(mark) // 2] = first[len(mark) // 2]
        self.press(self.panel.brushes[NOT_BONE])
        stroke(self.panel.editor.widget, mark)
        waitUntil(lambda: not self.bone()[mark].any())
        self.press(self.panel.undoButton)
        waitUntil(lambda: np.array_equal(self.bone(), first))

    def test_attenuation_adds_maps_and_a_table(self) -> None:
        pet = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "PET")
        coarse = self.truth.ct.crop((slice(None, None, 2),) * 3)
        volumes.fillVolumeNode(pet, coarse.with_array((coarse.array > -500).astype(np.float32)))
        section = self.panel.attenuation
        section.pet.setCurrentNode(pet)
        section.petState.currentIndex = section.petState.findData("corrected")
        self.press(section.button)
        water = slicer.util.arrayFromVolume(slicer.util.getNode("*Attenuation map, original CT"))
        self.assertAlmostEqual(float(water[abs(self.truth.ct.array) < 10].mean()), 0.096, delta=0.002)
        self.assertEqual(slicer.util.arrayFromVolume(slicer.util.getNode("*PET with*")).shape, coarse.shape)
        self.assertIn("estimate", section.notes.text)
