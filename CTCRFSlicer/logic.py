"""What both modules' logic classes do: keep a worker, and put its results in the scene."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from ctcrf.errors import Cancelled, InputError
from CTCRFSlicer import companions, requirements, segments, tables, volumes
from CTCRFSlicer.jobs import Job, Worker
from CTCRFSlicer.volumes import Node
from CTCRFSlicer.worker.layers import fingerprint
from CTCRFSlicer.worker.messages import Result

_FINGERPRINT = "CTCRF.Fingerprint"


class SegmentingLogic(ScriptedLoadableModuleLogic):
    """A method that starts work returns a `Job` at once; `job.wait()` blocks and returns its result."""

    TASKS: ClassVar[str]
    """The worker's module for this job."""
    RESULT: ClassVar[str]
    TABLE: ClassVar[str]
    """The roles of the result and of its table among a scan's companions."""

    def __init__(self) -> None:
        super().__init__()
        self.worker = Worker(requirements.python(), requirements.packageFolder())
        self._untouched: dict[str, Hashable] = {}

    def isInstalled(self) -> bool:
        """Say whether the worker's packages are there."""
        return self.worker.packages.is_dir()

    def install(self) -> Job:
        """Download the worker's packages unless they are there, and compile the library's loops."""
        if self.isInstalled():
            return self.warmUp()

        def compileAfresh(_: None) -> Job:
            self.worker.retire()
            return self.worker.submit("install.rehearse", modules=["bone", "organs"], everything=True)

        return self.worker.submit(
            "install.fetch",
            finish=compileAfresh,
            folder=str(self.worker.packages),
            requirements=requirements.requirements(),
        )

    def warmUp(self) -> Job:
        """Start the worker and load the model, so that the first real job does not wait for that."""
        return self.worker.submit("install.rehearse", modules=[self.TASKS], everything=False)

    def result(self, volume: Node) -> Node:
        """Return the segmentation that this module keeps up to date for a volume, or None."""
        return companions.find(volume, self.RESULT)

    def table(self, volume: Node) -> Node:
        """Return the table of that segmentation's volumes, or None."""
        return companions.find(volume, self.TABLE)

    def showIn3D(self, volume: Node, segmentation: Node, then: Callable[[], None] = lambda: None) -> Job:
        """Build a segmentation's surfaces in the worker. Slicer's own Show 3D would hold up the window."""
        before = segments.stamp(segmentation)

        def finish(surfaces: dict[int, Any]) -> Node:
            if slicer.mrmlScene.IsNodePresent(segmentation) and segments.stamp(segmentation) == before:
                segments.writeSurfaces(segmentation, surfaces)
                then()
            return segmentation

        layers = segments.readLayers(segmentation, volume)  # No copy: after an edit the reply is dropped.
        matrix = volumes.matrixFrom(volume.GetIJKToRASMatrix)
        return self.worker.submit("meshes.surfaces", finish=finish, layers=layers, matrix=matrix)

    def submit(self, task: str, volume: Node, finish: Callable[[Any], Any], **arguments: Any) -> Job:
        """Run a task on a volume. Its reply is dropped if the volume is gone or has changed by then."""
        scan = volumes.toScan(volume)
        key = scan.key
        if not self.isInstalled():
            raise InputError("The required packages are not installed yet. Call install().wait() first.")

        def finishIfUnchanged(reply: Any) -> Any:
            if not slicer.mrmlScene.IsNodePresent(volume):
                raise Cancelled
            if volumes.toScan(volume).key != key:
                raise InputError(f"{volume.GetName()} was changed or moved meanwhile. Run it again.")
            return finish(reply)

        return self.worker.submit(task, scan, finishIfUnchanged, **arguments)

    def writeResult(self, volume: Node, result: Result) -> Node:
        """Replace the last result. If the user has edited that, it is kept, hidden, beside the new one."""
        node = self.result(volume)
        if node and self._wasEdited(node, volume):
            companions.release(node)
            node.SetName(slicer.mrmlScene.GenerateUniqueName(f"{node.GetName()} (edited)"))
            node.SetDisplayVisibility(False)
            node = None
        node = node or self.createResult(volume)
        wanted = {segments.segmentId(structure.label) for structure in result.structures}
        for identifier in set(node.GetSegmentation().GetSegmentIDs()) - wanted:
            node.GetSegmentation().RemoveSegment(identifier)
        segments.addSegments(node, result.structures)
        segments.writeLayer(node, volume, result.layer)
        node.SetAttribute(_FINGERPRINT, result.fingerprint)
        self._untouched[node.GetID()] = segments.stamp(node)
        tables.writeMeasurements(volume, self.TABLE, result.measurements)
        return node

    def createResult(self, volume: Node) -> Node:
        """Add an empty result."""
        return companions.create(volume, self.RESULT, "vtkMRMLSegmentationNode")

    def _wasEdited(self, node: Node, volume: Node) -> bool:
        if self._untouched.get(node.GetID()) == segments.stamp(node):
            return False
        return fingerprint(segments.readLayers(node, volume)) != node.GetAttribute(_FINGERPRINT)
