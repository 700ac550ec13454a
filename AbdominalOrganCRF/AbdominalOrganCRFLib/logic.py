"""Automatic and interactive organ segmentation on nodes of the scene. It needs no widget."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import slicer

from AbdominalOrganCRFLib import labels
from AbdominalOrganCRFLib.labels import Labels
from ctcrf.errors import InputError
from ctcrf.organs.methods import LANDMARKS
from CTCRFSlicer import companions, segments, views, volumes
from CTCRFSlicer.jobs import Job
from CTCRFSlicer.logic import SegmentingLogic
from CTCRFSlicer.volumes import Node
from CTCRFSlicer.worker.messages import OrganSettings, Round

UNCERTAINTY = "organ uncertainty"
FINISHED = "organs"


@dataclass(frozen=True)
class Options:
    """How to segment.

    Attributes:
        method: A name in `ctcrf.organs.methods.METHODS`.
        model: The path of a model file, or empty for the shipped model.
        landmarks: A point list with the paper's six landmarks; otherwise the alignment is found.
        uncertainty: Overlay how unsure the prediction is.
    """

    method: str = "default"
    model: str = ""
    landmarks: Node = None
    uncertainty: bool = False


class Update(NamedTuple):
    """The prediction's node, how much of it changed if that is known, and the slice to label next."""

    prediction: Node
    changedMl: float | None
    nextSlice: int | None


_DEFAULTS = Options()


class AbdominalOrganCRFLogic(SegmentingLogic):
    """Example: `segmentation = AbdominalOrganCRFLogic().finish(volumeNode).wait()`."""

    TASKS, RESULT, TABLE = "organs", "organ prediction", "organ volumes"

    def labels(self, volume: Node) -> Labels:
        """Return the annotator's labels for a CT, starting them if there are none."""
        return Labels(volume)

    def update(self, volume: Node, options: Options = _DEFAULTS, suggestIn: str | None = None) -> Job:
        """Retrain on the labels, if there are any, and predict. The job's result is an `Update`.

        Args:
            suggestIn: A plane in which to find the slice that should help most.
        """

        def finish(reply: Round) -> Update:
            prediction = self.writeResult(volume, reply.result)
            self._followLabels(prediction, companions.find(volume, labels.ROLE))
            if reply.uncertainty:
                node = companions.obtain(volume, UNCERTAINTY, "vtkMRMLScalarVolumeNode")
                views.colourMap(node, views.HEAT, 0, 100, hideBelow=10)
                volumes.fillVolumeNode(node, reply.uncertainty, beside=volume)
                views.showOverlay(node)
            return Update(prediction, reply.changed_ml, reply.next_slice)

        request = self._request(volume, options)
        return self.submit(
            "organs.update", volume, finish, uncertainty=options.uncertainty, plane=suggestIn, **request
        )

    def acceptSlice(self, volume: Node, plane: str, index: int) -> None:
        """Fix a slice as it looks now. A hidden prediction is left out."""
        prediction = self.result(volume)
        visible = prediction and prediction.GetDisplayVisibility()
        self.labels(volume).accept(plane, index, prediction if visible else None)

    def saveModel(self, volume: Node, path: str, options: Options = _DEFAULTS) -> Job:
        """Fold this patient into the model and save it. The job's result is the path."""
        return self.submit(
            "organs.learn", volume, lambda _: path, path=path, **self._request(volume, options)
        )

    def finish(self, volume: Node, options: Options = _DEFAULTS) -> Job:
        """Update once more, and hand over the prediction as an ordinary segmentation: the job's result.

        The labels stay in the scene, hidden, so that the work can be taken up again.
        """
        work = self.labels(volume)
        request = self._request(volume, options)

        def finish(reply: Round) -> Node:
            if work.stamp() != request["annotation"].stamp:
                raise InputError("The labels changed meanwhile. Press Finish again.")
            node = self.writeResult(volume, reply.result)
            self._followLabels(node, work.node)
            companions.release(node)
            node.SetName(slicer.mrmlScene.GenerateUniqueName(f"{volume.GetName()} {FINISHED}"))
            node.SetDisplayVisibility(True)
            node.GetDisplayNode().SetOpacity2DFill(0.5)
            companions.putAway(work.node, True)
            if overlay := companions.find(volume, UNCERTAINTY):
                slicer.mrmlScene.RemoveNode(overlay)
            return node

        return self.submit("organs.update", volume, finish, uncertainty=False, plane=None, **request)

    def createResult(self, volume: Node) -> Node:
        """Add an empty prediction, fainter than the labels."""
        node = super().createResult(volume)
        node.GetDisplayNode().SetOpacity2DFill(0.2)
        return node

    def _followLabels(self, prediction: Node, labelsNode: Node) -> None:
        """Give each predicted segment the name, colour and terminology of its segment in the labels."""
        for identifier, label in segments.segmentLabels(labelsNode).items() if labelsNode else ():
            source = labelsNode.GetSegmentation().GetSegment(identifier)
            target = prediction.GetSegmentation().GetSegment(segments.segmentId(label))
            if target:
                target.SetName(source.GetName())
                target.SetColor(source.GetColor())
            if target and source.HasTerminology():
                target.SetTerminology(source.GetTerminology())

    def _request(self, volume: Node, options: Options) -> dict[str, Any]:
        annotation = self.labels(volume).annotation()
        landmarks = volumes.placedPoints(options.landmarks, volume)
        if options.landmarks and len(landmarks) != len(LANDMARKS):
            raise InputError(
                f"{len(landmarks)} of the {len(LANDMARKS)} landmarks are placed. Place them all, "
                "or set Advanced > Landmarks to Automatic."
            )
        return {
            "settings": OrganSettings(options.method, options.model, landmarks or None),
            "annotation": annotation,
        }
