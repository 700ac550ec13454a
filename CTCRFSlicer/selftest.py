"""What both modules' self-tests need."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from ctcrf.boxes import whole
from CTCRFSlicer import samples, segments, volumes
from CTCRFSlicer.volumes import Node
from CTCRFSlicer.worker.layers import compose

SPACING_MM = 4


def labelsOf(segmentation: Node, volume: Node) -> np.ndarray:
    """Return a segmentation as one label map on a volume's grid."""
    return compose(segments.readLayers(segmentation, volume), whole(volumes.toVolume(volume).shape))


def waitUntil(condition: Callable[[], object], seconds: float = 600) -> None:
    """Let the application run until something is true."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s.")
        slicer.app.processEvents()
        time.sleep(0.005)


def stroke(editor: Any, mask: np.ndarray) -> None:
    """Apply the voxels of `mask` through a Segment Editor's active tool, as a stroke of the mouse does."""
    effect = editor.activeEffect()
    modifier = effect.defaultModifierLabelmap()
    volumes.shareVoxels(modifier, mask.astype(np.uint8))
    editor.saveStateForUndo()
    effect.modifySelectedSegmentByLabelmap(
        modifier, slicer.qSlicerSegmentEditorAbstractEffect.ModificationModeAdd
    )


class SelfTest(ScriptedLoadableModuleTest):
    """Tests that drive a module's panel on the phantom. They install the packages without asking."""

    def runTest(self) -> None:
        """Run every test. This is what Slicer's Reload and Test calls."""
        for name in dir(self):
            if name.startswith("test_"):
                self.setUp()
                getattr(self, name)()

    def setUp(self) -> None:
        """Clear the scene, load the phantom, and choose it in the panel."""
        from ctcrf.phantom import make_phantom

        slicer.mrmlScene.Clear()
        module = type(self).__name__.removesuffix("Test")
        if slicer.util.mainWindow():
            slicer.util.selectModule(module)
        self.panel = slicer.util.getModuleWidget(module)
        self.logic = self.panel.logic
        if not self.logic.isInstalled():
            self.logic.install().wait()
        self.truth = make_phantom(spacing_mm=SPACING_MM)
        self.volume = samples.loadPhantom(SPACING_MM)
        self.panel.volumeSelector.setCurrentNode(self.volume)
        slicer.app.processEvents()

    def press(self, button: Any) -> None:
        """Click a button, wait for the work that it starts, and fail on an error message."""
        self.assertTrue(button.enabled, f"{button.text} is disabled")
        button.click()
        waitUntil(lambda: not self.panel.busy)
        self.assertFalse(self.panel.message.styleSheet, self.panel.message.text)
