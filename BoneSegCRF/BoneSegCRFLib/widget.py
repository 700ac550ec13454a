"""The BoneSegCRF panel."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import qt
import slicer

from BoneSegCRFLib.attenuation_section import AttenuationSection
from BoneSegCRFLib.logic import EVIDENCE, IS_BONE, MARKS, NOT_BONE, BoneSegCRFLogic, Options
from ctcrf.bone.methods import METHODS
from ctcrf.structures import Structure
from CTCRFSlicer import companions, controls, segments, views, volumes
from CTCRFSlicer.editor import Editor
from CTCRFSlicer.panel import Panel, timer
from CTCRFSlicer.volumes import Node
from CTCRFSlicer.worker.layers import Layer

_OVERLAYS = {"": "Nothing", "probability": "Probability of bone", "supervoxels": "Supervoxels"}


class BoneSegCRFWidget(Panel):
    """Choose a CT and press Apply; then correct the result, or use it for PET attenuation."""

    LOGIC, SAMPLE, SHOWN = BoneSegCRFLogic, "CTChest", (BoneSegCRFLogic.RESULT, MARKS)

    def build(self, form: controls.Widget) -> None:
        """Add Apply and its table, then the sections."""
        self.applyButton = controls.button(
            "Apply", "Find the skeleton in this CT.", self.guarded(self._apply)
        )
        self.applyButton.minimumHeight = 36
        self.table = controls.tableView()
        for widget in (self.applyButton, self.status, self.table):
            form.addRow(widget)
        self._buildCorrection(controls.section(self.layout, "Correct", collapsed=False))
        self.attenuation = AttenuationSection(self)
        self._buildAdvanced(controls.section(self.layout, "Advanced", collapsed=True))

    def _buildCorrection(self, form: controls.Widget) -> None:
        self._solvedMarks: Hashable = None
        self._markTimer = timer(50, self.guarded(self._solveIfMarked))
        self.editor = Editor(self.moduleName, ["Paint"], 0.5, self._markTimer.start, self.refreshSoon)
        self.editor.widget.visible = False
        self.brushes = {}
        for mark, text in ((IS_BONE, "Mark bone"), (NOT_BONE, "Mark not bone")):
            tip = "Click or drag in a slice view. Shift and the wheel size the brush. Press again to stop."
            self.brushes[mark] = controls.button(text, tip, self.guarded(self._toggleBrush, mark))
            self.brushes[mark].checkable = True
        self.undoButton = controls.button(
            "Undo", "Take back the last mark.", self.guarded(self.editor.widget.undo)
        )
        self.clearButton = controls.button(
            "Clear marks", "Take back all marks.", self.guarded(self._clearMarks)
        )
        self.saveButton = controls.button(
            "Save as my model...",
            "Teach the model your marks, for later scans.",
            self.guarded(self._saveModel),
        )
        form.addRow(controls.note("Click or draw on a mistake. The region around it follows."))
        form.addRow(controls.row(*self.brushes.values()))
        form.addRow(controls.row(self.undoButton, self.clearButton, self.saveButton))
        form.addRow(self.editor.widget)

    def _buildAdvanced(self, form: controls.Widget) -> None:
        titles = {name: method.title for name, method in METHODS.items()}
        self.method = self.settings.choice("method", titles, "The default is the most accurate.")
        self.model = self.settings.modelFile()
        self.region = self.settings.selector(
            "region", "vtkMRMLMarkupsROINode", "Segment only inside this box.", none="The whole scan"
        )
        self.regionButton = controls.button(
            "New", "Add a box, then drag its handles.", self.guarded(self._addRegion)
        )
        self.neck = self.settings.selector(
            "neck", "vtkMRMLMarkupsFiducialNode", "Bone above this point is head and neck.", none="Automatic"
        )
        self.neckButton = controls.button(
            "Place", "Click the base of the neck.", self.guarded(self._placeNeck)
        )
        self.cortex = self.settings.checkBox(
            "cortex", "Split into cortex and marrow", "Two segments for bone."
        )
        self.overlay = self.settings.choice("overlay", _OVERLAYS, "See what the result was made from.")
        self.overlay.connect("activated(int)", self.guarded(self._showOverlay))
        for button in (self.regionButton, self.neckButton):
            button.setSizePolicy(qt.QSizePolicy.Fixed, qt.QSizePolicy.Fixed)
        form.addRow("Method:", self.method)
        form.addRow("Model file:", self.model)
        form.addRow("Region:", controls.row(self.region, self.regionButton))
        form.addRow("Neck:", controls.row(self.neck, self.neckButton))
        form.addRow("", self.cortex)
        form.addRow("Overlay:", self.overlay)

    def refresh(self) -> None:
        """Enable what can be used now, and show the chosen CT's table."""
        volume, marks = self.volume, companions.find(self.volume, MARKS)
        self.editor.attach(
            marks if marks and marks is self.editor.widget.segmentationNode() else None, volume
        )
        self.applyButton.enabled = self.overlay.enabled = volume is not None and not self.busy
        self.regionButton.enabled = self.neckButton.enabled = volume is not None
        painting = self.editor.widget.currentSegmentID() if self.editor.tool else ""
        for mark, button in self.brushes.items():
            button.enabled = self.logic.result(volume) is not None
            button.checked = painting == segments.segmentId(mark.label)
        self.undoButton.enabled = self.editor.widget.segmentationNode() is not None
        self.clearButton.enabled = marks is not None
        self.saveButton.enabled = marks is not None and not self.busy
        controls.showTable(self.table, self.logic.table(volume) if self.logic.result(volume) else None)
        self.attenuation.refresh()

    def options(self) -> Options:
        """Return the advanced settings."""
        return Options(
            self.method.currentData,
            self.model.currentPath,
            self.region.currentNode(),
            self.neck.currentNode(),
            self.cortex.checked,
        )

    def _apply(self) -> None:
        volumes.toVolume(self.volume)
        views.showVolume(self.volume)
        views.replaceAutomaticWindow(self.volume, -300, 900)
        companions.showOnly(self.volume, self.SHOWN)
        self._segment(isCorrection=False)

    def _segment(self, isCorrection: bool) -> None:
        volume, before = self.volume, self.logic.result(self.volume)
        marks = companions.find(volume, MARKS)
        self._solvedMarks = segments.stamp(marks) if marks else None
        mlBefore = self._totalMl(volume)

        def show(node: Node) -> None:
            change = f"That changed the volume by {self._totalMl(volume) - mlBefore:+.1f} ml."
            if node.GetSegmentation().GetNumberOfSegments() == 0:
                self.say("No bone was found. Check that this is a CT, and that any region covers bone.", True)
            else:
                done = change if isCorrection else "Done. Check the result in the slices."
                self.say(self.describeResult(before, node) or done)
            if self.overlay.currentData and volume is self.volume:
                self._showOverlay()
            self.showIn3D(volume, node, 2000 if isCorrection else 0)

        self.run(partial(self.logic.segment, volume, self.options()), show)

    def _totalMl(self, volume: Node) -> float:
        table = self.logic.table(volume)
        return sum(float(table.GetCellText(row, 1)) for row in range(table.GetNumberOfRows())) if table else 0

    def _editMarks(self) -> Node:
        marks = self.logic.marks(self.volume)
        if self.editor.widget.segmentationNode() is not marks:
            self._solvedMarks = segments.stamp(marks)
            self.editor.attach(marks, self.volume)
        return marks

    def _toggleBrush(self, mark: Structure) -> None:
        if not self.brushes[mark].checked:
            self.editor.putDown()
            return
        views.showVolume(self.volume)
        self._editMarks().SetDisplayVisibility(True)
        self.editor.paint(segments.segmentId(mark.label))

    def _clearMarks(self) -> None:
        marks = self._editMarks()
        self.editor.widget.saveStateForUndo()
        segments.writeLayer(marks, self.volume, Layer(np.zeros((1, 1, 1), np.uint8), (0, 0, 0), {}))

    def _solveIfMarked(self) -> None:
        marks = self.editor.widget.segmentationNode()
        if marks and self.busy:
            self._markTimer.start()
        elif marks and segments.stamp(marks) != self._solvedMarks:
            self._segment(isCorrection=True)

    def _saveModel(self) -> None:
        def use(path: str) -> None:
            self.say(f"Saved {path}. To use it on another scan, choose it under Advanced > Model file.")

        if path := controls.askModelPath("my-bone.ctcrf"):
            self.run(partial(self.logic.saveModel, self.volume, path, self.options()), use)

    def _showOverlay(self) -> None:
        for role in EVIDENCE.values():
            views.hideOverlay(companions.find(self.volume, role))
        if result := self.logic.result(self.volume):
            result.GetDisplayNode().SetVisibility2DFill(not self.overlay.currentData)
        if kind := self.overlay.currentData:
            self.run(partial(self.logic.showEvidence, self.volume, kind, self.options()), lambda node: None)

    def _addRegion(self) -> None:
        bounds = np.zeros(6)
        self.volume.GetRASBounds(bounds)
        region = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "Bone region")
        region.SetCenter(((bounds[::2] + bounds[1::2]) / 2).tolist())
        region.SetSize((0.7 * (bounds[1::2] - bounds[::2])).tolist())
        region.CreateDefaultDisplayNodes()
        region.GetDisplayNode().FillVisibilityOff()
        self.region.setCurrentNode(region)
        self.editor.putDown()
        self.say("Drag the box's handles, then press Apply.")

    def _placeNeck(self) -> None:
        self.neck.setCurrentNode(companions.obtain(self.volume, "neck", "vtkMRMLMarkupsFiducialNode"))
        self.editor.putDown()
        views.startPlacing(self.neck.currentNode(), ["Neck"])
        self.say("Click the base of the neck in a slice view, then press Apply.")
