"""The AbdominalOrganCRF panel."""

from collections.abc import Hashable
from functools import partial

import qt
import slicer

from AbdominalOrganCRFLib import labels
from AbdominalOrganCRFLib.logic import UNCERTAINTY, AbdominalOrganCRFLogic, Options, Update
from AbdominalOrganCRFLib.slice_list import SliceList
from ctcrf.organs.methods import LANDMARKS, METHODS
from CTCRFSlicer import companions, controls, segments, views
from CTCRFSlicer.editor import Editor
from CTCRFSlicer.panel import Panel, timer
from CTCRFSlicer.volumes import Node

_HINT = "Paint over mistakes on a slice, then press A to accept it. Erase paints Background."


class AbdominalOrganCRFWidget(Panel):
    """Start automatically or by drawing, correct and accept slices until the prediction is right, finish."""

    LOGIC, SAMPLE = AbdominalOrganCRFLogic, "CTACardio"
    SHOWN = (AbdominalOrganCRFLogic.RESULT, labels.ROLE)

    def build(self, form: controls.Widget) -> None:
        """Add the two ways to start, the annotator's tools, Finish, and the advanced settings."""
        self._trainedOn: Hashable = None
        self._liveTimer = timer(400, self.guarded(self._updateIfLive))
        self._eraseTimer = timer(0, self._eraseAsBackground)
        self.autoButton = controls.button(
            "Segment automatically",
            "Predict the five organs. Any labels are kept.",
            self.guarded(self._update),
        )
        self.drawButton = controls.button(
            "Start by drawing", "Label first, with no prediction in the way.", self.guarded(self._begin)
        )
        self.autoButton.minimumHeight = self.drawButton.minimumHeight = 32
        form.addRow(controls.row(self.autoButton, self.drawButton))
        form.addRow(self.status)
        self.workspace = qt.QWidget()
        self.layout.addWidget(self.workspace)
        self._buildWorkspace(qt.QFormLayout(self.workspace))
        self.table = controls.tableView()
        self.layout.addWidget(self.table)
        self._buildAdvanced(controls.section(self.layout, "Advanced", collapsed=True))

    def _buildWorkspace(self, form: controls.Widget) -> None:
        form.setContentsMargins(0, 0, 0, 0)
        self.editor = Editor(
            self.moduleName, ["Paint", "Draw", "Erase"], 1.5, self._onEdit, self._eraseTimer.start
        )
        self.editor.widget.minimumWidth = 440  # Room for any tool, so that choosing one moves no view.
        self.acceptButton = controls.button(
            "Accept slice (A)",
            "Fix the whole slice as it looks now: the one under the mouse, or in the view last worked in.",
            self.guarded(lambda: self.slices.accept()),
        )
        self.nextButton = controls.button(
            "Next slice (N)", "Go to the slice that should help most.", self.guarded(self._next)
        )
        self.updateButton = controls.button(
            "Update (U)", "Retrain on your labels.", self.guarded(self._update)
        )
        self._keys = {"A": self.acceptButton, "N": self.nextButton, "U": self.updateButton}
        self._shortcuts: list[controls.Widget] = []
        self.live = self.settings.checkBox("live", "Update live", "Retrain after every edit.", default=True)
        self.live.connect("clicked()", self._onEdit)
        self.showPrediction = qt.QCheckBox("Prediction")
        self.showPrediction.toolTip = (
            "Show the prediction. While it is hidden, accepting takes only your labels."
        )
        self.showPrediction.connect("clicked()", self.guarded(self._togglePrediction))
        self.uncertainty = self.settings.checkBox(
            "uncertainty", "Uncertainty", "Show where the model is unsure."
        )
        self.uncertainty.connect("clicked()", self.guarded(self._toggleUncertainty))
        self.finishButton = controls.button(
            "Finish", "Leave one ordinary segmentation, with its volumes.", self.guarded(self._finish)
        )
        self.saveButton = controls.button(
            "Save model...", "Keep what was learnt here for the next patient.", self.guarded(self._saveModel)
        )
        form.addRow(controls.row(*self._keys.values()))
        form.addRow(controls.row(self.live, self.showPrediction, self.uncertainty))
        self.slices = SliceList(self, form)
        form.addRow(self.editor.widget)
        form.addRow(controls.row(self.finishButton, self.saveButton))

    def _buildAdvanced(self, form: controls.Widget) -> None:
        self.method = self.settings.choice(
            "method", METHODS, "The default, or a paper model and its features."
        )
        self.model = self.settings.modelFile()
        tips = "\n".join(f"{name}: {tip}" for name, tip in LANDMARKS.items())
        self.landmarks = self.settings.selector(
            "landmarks", "vtkMRMLMarkupsFiducialNode", tips, none="Automatic"
        )
        self.placeButton = controls.button("Place", tips, self.guarded(self._placeLandmarks))
        self.placeButton.setSizePolicy(qt.QSizePolicy.Fixed, qt.QSizePolicy.Fixed)
        form.addRow("Method:", self.method)
        form.addRow("Model file:", self.model)
        form.addRow("Landmarks:", controls.row(self.landmarks, self.placeButton))

    def enter(self) -> None:
        """Take the keys."""
        super().enter()
        window = slicer.util.mainWindow()
        if window and not self._shortcuts:
            self.editor.widget.installKeyboardShortcuts()
            for key, button in self._keys.items():
                self._shortcuts.append(qt.QShortcut(qt.QKeySequence(key), window))
                self._shortcuts[-1].connect("activated()", partial(controls.press, button))

    def exit(self) -> None:
        """Give back the keys."""
        super().exit()
        self.editor.widget.uninstallKeyboardShortcuts()
        while self._shortcuts:
            shortcut = self._shortcuts.pop()
            shortcut.enabled = False
            shortcut.deleteLater()

    def refresh(self) -> None:
        """Show the annotator's tools while there is unfinished work on the chosen CT."""
        volume, node = self.volume, companions.find(self.volume, labels.ROLE)
        working = node is not None and not companions.isPutAway(node)
        work = self.logic.labels(volume) if working else None
        if work and self.editor.widget.segmentationNode() is not node:
            self._trainedOn = work.stamp()
        self.editor.attach(node if working else None, volume)
        self.workspace.visible = self.workspace.enabled = working
        self.autoButton.visible = self.drawButton.visible = not working
        self.drawButton.text = "Resume editing" if node else "Start by drawing"
        for button in (
            self.autoButton,
            self.drawButton,
            self.finishButton,
            self.saveButton,
            self.updateButton,
        ):
            button.enabled = volume is not None and not self.busy
        self.placeButton.enabled = volume is not None
        prediction = self.logic.result(volume)
        self.showPrediction.enabled = prediction is not None
        self.showPrediction.checked = bool(prediction and prediction.GetDisplayVisibility())
        self.slices.show(work.slices() if work else [])
        controls.showTable(self.table, self.logic.table(volume))

    def options(self) -> Options:
        """Return the settings."""
        return Options(
            self.method.currentData,
            self.model.currentPath,
            self.landmarks.currentNode(),
            self.uncertainty.checked,
        )

    def _begin(self) -> None:
        work = self.logic.labels(self.volume)
        if self.editor.widget.segmentationNode() is not work.node:
            companions.putAway(work.node, False)
            companions.showOnly(self.volume, self.SHOWN)
            self.say(_HINT)
            views.showVolume(self.volume)
            views.replaceAutomaticWindow(self.volume, -160, 240)

    def _onEdit(self) -> None:
        self.slices.noteView()
        self.refreshSoon()
        self._liveTimer.start()

    def _eraseAsBackground(self) -> None:
        """Slicer's eraser cannot touch the prediction, and what it erases would be unknown."""
        if self.editor.tool == "Erase":
            self.editor.paint(segments.segmentId(labels.BACKGROUND.label))

    def _updateIfLive(self) -> None:
        if not (self.live.checked and self.editor.widget.segmentationNode()):
            return
        if self.busy:
            self._liveTimer.start()
        elif self.logic.labels(self.volume).stamp() != self._trainedOn:
            self._update()

    def _next(self) -> None:
        self._update(suggestIn=views.shownSlice(self.slices.workingView(), self.volume)[0])

    def _update(self, suggestIn: str | None = None) -> None:
        volume, before = self.volume, self.logic.result(self.volume)
        self._begin()
        self._trainedOn = self.logic.labels(volume).stamp()

        def show(update: Update) -> None:
            change = (
                _HINT if update.changedMl is None else f"The last round changed {update.changedMl:.1f} ml."
            )
            if suggestIn and update.nextSlice is None:
                change += " No slice is left in doubt."
            elif suggestIn and update.nextSlice is not None and volume is self.volume:
                self.slices.noteView(views.jumpToSlice(volume, suggestIn, update.nextSlice))
                change += f" Now check {suggestIn} slice {update.nextSlice}."
            if update.prediction.GetSegmentation().GetNumberOfSegments() == 0:
                change = "No organ was found. If the scan shows the abdomen, paint an organ on a slice."
            self.say(self.describeResult(before, update.prediction) or change)
            self.showIn3D(volume, update.prediction, 1500 if before else 0)

        self.run(partial(self.logic.update, volume, self.options(), suggestIn), show)

    def _togglePrediction(self) -> None:
        self.logic.result(self.volume).SetDisplayVisibility(self.showPrediction.checked)

    def _toggleUncertainty(self) -> None:
        if self.uncertainty.checked:
            self._update()
        else:
            views.hideOverlay(companions.find(self.volume, UNCERTAINTY))

    def _finish(self) -> None:
        volume = self.volume

        def show(node: Node) -> None:
            self.say(
                f"Finished: {node.GetName()} is an ordinary segmentation. Keep it with File > Save Data."
            )
            self.showIn3D(volume, node)

        self.editor.putDown()
        self.run(partial(self.logic.finish, volume, self.options()), show)

    def _saveModel(self) -> None:
        def tell(path: str) -> None:
            self.say(
                f"Saved {path}. To start another patient from it, choose it under Advanced > Model file."
            )

        if path := controls.askModelPath("my-organs.ctcrf"):
            self.run(partial(self.logic.saveModel, self.volume, path, self.options()), tell)

    def _placeLandmarks(self) -> None:
        self.landmarks.setCurrentNode(
            companions.obtain(self.volume, "landmarks", "vtkMRMLMarkupsFiducialNode")
        )
        self.editor.putDown()
        views.startPlacing(self.landmarks.currentNode(), LANDMARKS)
        self.say(f"Click, in this order: {', '.join(LANDMARKS)}. The Place button's tooltip describes each.")
