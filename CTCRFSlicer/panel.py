"""What both modules' panels have: the choice of scan, progress and Cancel, messages, and a life cycle."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from ctcrf.errors import Cancelled, InputError
from CTCRFSlicer import companions, controls, samples, views
from CTCRFSlicer.editor import Editor
from CTCRFSlicer.jobs import Job, WorkerError
from CTCRFSlicer.volumes import Node

_CONSENT = (
    "This module needs some Python packages, which are downloaded once from the Python Package Index "
    "and take a few minutes and about 1 GB of disk. They go into a folder of their own, so nothing in "
    "Slicer changes:\n\n{folder}\n\nYour scans never leave this computer."
)


def timer(milliseconds: int, onTimeout: Callable[[], None]) -> Any:
    """Make a timer that fires once each time it is started."""
    result = qt.QTimer()
    result.setSingleShot(True)
    result.interval = milliseconds
    result.connect("timeout()", onTimeout)
    return result


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """A subclass builds its widgets in `build`, and derives their state from the scene in `refresh`."""

    LOGIC: ClassVar[type]
    SAMPLE: ClassVar[str]
    """The name of a CT in Slicer's Sample Data."""
    SHOWN: ClassVar[tuple[str, ...]]
    """The roles of the nodes that show only while their scan is the chosen one."""
    editor: Editor

    def __init__(self, parent: Any = None) -> None:
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def build(self, form: controls.Widget) -> None:
        """Add the module's widgets: to `form`, which is under the choice of scan, and to `self.layout`."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Bring the module's widgets in line with the scene and with `busy`."""
        raise NotImplementedError

    def setup(self) -> None:
        """Build the panel. Slicer calls this once, when the module is first opened."""
        super().setup()
        self.logic = self.LOGIC()
        self.settings = controls.Settings(self.logic.getParameterNode)
        self._job: Job | None = None
        self._then: Callable[[Any], None] | None = None
        self._centred: set[str] = set()
        self._pollTimer = timer(2, self._poll)
        self._refreshTimer = timer(0, self._refreshAll)
        self._surfaceTimer = timer(0, self._buildSurfaces)
        form = qt.QFormLayout()
        self.layout.addLayout(form)
        self._buildInput(form)
        self._buildStatus()
        self.build(form)
        self.layout.addStretch(1)
        self.settings.restore()
        self.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._onVolumeChosen)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        self.addObserver(scene, scene.EndCloseEvent, self._onSceneReplaced)
        self.addObserver(scene, scene.EndImportEvent, self._onSceneReplaced)
        self.addObserver(scene, scene.NodeRemovedEvent, self._onNodeRemoved)
        self._refreshAll()

    def _buildInput(self, form: controls.Widget) -> None:
        self.volumeSelector = self.settings.selector(
            "volume", "vtkMRMLScalarVolumeNode", "The CT to segment."
        )
        self.sampleButton = qt.QPushButton("Sample")
        self.sampleButton.toolTip = "Load a scan to try the module on."
        self.sampleButton.setSizePolicy(qt.QSizePolicy.Fixed, qt.QSizePolicy.Fixed)
        self.sampleMenu = qt.QMenu(self.sampleButton)
        for title, load in (
            ("Phantom (needs no network)", samples.loadPhantom),
            (f"Real CT (downloads Slicer's {self.SAMPLE})", partial(samples.downloadSample, self.SAMPLE)),
        ):
            self.sampleMenu.addAction(title).connect("triggered()", self.guarded(self._loadSample, load))
        self.sampleButton.setMenu(self.sampleMenu)
        form.addRow("CT:", controls.row(self.volumeSelector, self.sampleButton))

    def _buildStatus(self) -> None:
        """Progress takes the place of the message, so that nothing moves under the user's hand."""
        self.message = controls.note()
        self.progressBar = qt.QProgressBar()
        self.cancelButton = controls.button("Cancel", "Stop the work. Nothing you drew is lost.", self.cancel)
        self.status = qt.QWidget()
        self.status.minimumHeight = 40
        layout = controls.row(self.message, self.progressBar, self.cancelButton)
        layout.setContentsMargins(0, 0, 0, 0)
        self.status.setLayout(layout)

    def enter(self) -> None:
        """Warm the worker while the user chooses a scan."""
        self._warmUp()
        self._refreshAll()

    def _warmUp(self) -> None:
        if self.logic.isInstalled() and self.logic.worker.processId is None:
            self.logic.warmUp()
            self._pollTimer.start()

    def exit(self) -> None:
        """Give the mouse back. Work that is under way goes on."""
        self.editor.putDown()

    def cleanup(self) -> None:
        """End the worker, and let go of the scene."""
        self.removeObservers()
        self.editor.attach(None, None)
        self.logic.worker.stop()
        for each in (self._pollTimer, self._refreshTimer, self._surfaceTimer):
            each.stop()

    @property
    def volume(self) -> Node:
        """The chosen CT, or None."""
        return self.volumeSelector.currentNode()

    @property
    def busy(self) -> bool:
        """Whether work that the user asked for is under way."""
        return self._job is not None

    def say(self, text: str, isError: bool = False) -> None:
        """Show a message until the next one."""
        self.message.text = text
        self.message.styleSheet = "color: #d63a2f; font-weight: bold" if isError else ""

    def describeResult(self, before: Node, after: Node) -> str:
        """Say what became of the previous result if the user had edited it, and otherwise nothing."""
        wasKept = before is not after and slicer.mrmlScene.IsNodePresent(before)
        return f"Your edited version is kept, hidden, as {before.GetName()}." if wasKept else ""

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn any error into a message on the panel."""
        try:
            yield
        except Cancelled:
            self.say("Cancelled.")
        except (InputError, WorkerError) as error:
            self.say(str(error), isError=True)
        except Exception as error:
            logging.exception("Unexpected error in %s", self.moduleName)
            self.say(f"{type(error).__name__}: {error}", isError=True)

    def guarded(self, action: Callable[..., object], *arguments: object) -> Callable[[], None]:
        """Make a slot that reports the errors of `action`, and refreshes the panel afterwards."""

        def slot() -> None:
            with self.reporting():
                action(*arguments)
            self._refreshAll()

        return slot

    def run(self, start: Callable[[], Job], then: Callable[[Any], None]) -> None:
        """Start a job, installing packages first if the user agrees, and hand its result to `then`."""
        if not self.logic.isInstalled():
            if self.busy:  # Installing already.
                return
            question = _CONSENT.format(folder=self.logic.worker.packages)
            if not slicer.util.confirmOkCancelDisplay(question, "Install the required packages?"):
                raise InputError("The module cannot run until its packages are installed.")
            start, then = self.logic.install, partial(self._resume, start, then)
        # The selector may have chosen the scan by itself, while the scene was loading.
        self.logic.getParameterNode().SetNodeReferenceID("volume", self.volumeSelector.currentNodeID or None)
        self._job, self._then = start(), then
        self._pollTimer.start()

    def _resume(self, start: Callable[[], Job], then: Callable[[Any], None], _: object) -> None:
        self.run(start, then)

    def cancel(self) -> None:
        """Stop the work at once."""
        self.logic.worker.stop()
        self._poll()
        self._warmUp()

    def showIn3D(self, volume: Node, segmentation: Node, afterMilliseconds: int = 0) -> None:
        """Add a result to the 3D view, after the given time and any work that is under way."""
        self._awaitingSurfaces = volume, segmentation
        self._surfaceTimer.start(afterMilliseconds)

    def refreshSoon(self) -> None:
        """Refresh once the current event is over, however often this is called during it."""
        self._refreshTimer.start()

    def _buildSurfaces(self) -> None:
        volume, segmentation = self._awaitingSurfaces
        if self.busy:
            self._surfaceTimer.start(1000)
        elif slicer.mrmlScene.IsNodePresent(volume) and slicer.mrmlScene.IsNodePresent(segmentation):
            self.logic.showIn3D(volume, segmentation, then=partial(self._centreOnce, volume.GetID()))
            self._pollTimer.start()

    def _centreOnce(self, volumeId: str) -> None:
        if volumeId not in self._centred:
            self._centred.add(volumeId)
            views.centre3D()

    def _poll(self) -> None:
        worker = self.logic.worker
        worker.poll()
        if self._job and isinstance(self._job.result, Job):
            self._job = self._job.result
        if self._job and self._job.done:
            job, then, self._job = self._job, self._then, None
            assert then
            with self.reporting():
                then(job.wait())
            self._refreshAll()
        if worker.jobs:
            self.progressBar.value = round(100 * worker.jobs[0].fraction)
            self.progressBar.format = worker.jobs[0].stage
            self._pollTimer.start()

    def _refreshAll(self) -> None:
        self.message.visible = not self.busy
        self.progressBar.visible = self.cancelButton.visible = self.busy
        with self.reporting():
            self.refresh()

    def _loadSample(self, load: Callable[[], Node]) -> None:
        self.volumeSelector.setCurrentNode(load())
        views.showVolume(self.volume)

    def _onVolumeChosen(self) -> None:
        self.say("")
        if self.parent.isEntered and not slicer.mrmlScene.IsBatchProcessing():
            companions.showOnly(self.volume, self.SHOWN)
            if self.volume and self.volume.GetImageData():
                views.showVolume(self.volume)
        self.refreshSoon()

    def _onSceneClosing(self, caller: object, event: str) -> None:
        self._surfaceTimer.stop()
        self._centred.clear()
        self.editor.attach(None, None)
        if self.busy:
            self.cancel()
        self.logic.worker.forget()
        self._pollTimer.start()

    def _onSceneReplaced(self, caller: object, event: str) -> None:
        self.settings.restore()
        self.say("")
        self.refreshSoon()

    def _onNodeRemoved(self, caller: object, event: str) -> None:
        self.refreshSoon()
