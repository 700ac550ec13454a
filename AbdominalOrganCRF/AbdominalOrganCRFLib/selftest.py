"""The self-test of AbdominalOrganCRF, which uses the panel as an annotator does."""

import tempfile
from pathlib import Path

import numpy as np
import slicer

from AbdominalOrganCRFLib.labels import BACKGROUND
from ctcrf.metrics import dice
from CTCRFSlicer import segments, views
from CTCRFSlicer.selftest import SelfTest, labelsOf, stroke, waitUntil


class AbdominalOrganCRFTest(SelfTest):
    """Predict, correct, accept, save, reopen and finish."""

    def prediction(self) -> np.ndarray:
        """Return the prediction as a label map."""
        return labelsOf(self.logic.result(self.volume), self.volume)

    def test_corrections_hold_through_saving_and_finishing(self) -> None:
        organs, editor = self.truth.organs.array, self.panel.editor
        index = int((organs == 1).sum(axis=(1, 2)).argmax())
        onSlice = np.zeros(organs.shape, bool)
        onSlice[index] = True
        self.press(self.panel.autoButton)
        for label in np.unique(organs[index]).tolist():
            editor.paint(segments.segmentId(label or BACKGROUND.label))
            stroke(editor.widget, onSlice & (organs == label))
        self.panel.slices.noteView(views.jumpToSlice(self.volume, "axial", index))
        self.press(self.panel.acceptButton)
        waitUntil(lambda: np.array_equal(self.prediction()[index], organs[index]))
        self.assertGreater(dice(self.prediction() == 1, organs == 1), 0.8)

        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "scene.mrb"))
            self.assertTrue(slicer.util.saveScene(path))
            slicer.mrmlScene.Clear()
            slicer.util.loadScene(path)
        waitUntil(lambda: self.panel.slices.list.count == 1)
        self.volume = self.panel.volume
        self.press(self.panel.finishButton)
        shown = [
            node
            for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
            if node.GetDisplayVisibility()
        ]
        self.assertEqual(len(shown), 1)
        np.testing.assert_array_equal(labelsOf(shown[0], self.volume)[index], organs[index])
