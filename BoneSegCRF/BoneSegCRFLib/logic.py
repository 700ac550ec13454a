"""Bone segmentation, correction and attenuation on nodes of the scene. It needs no widget."""

import json
from dataclasses import dataclass
from typing import Any

import slicer

from BoneSegCRFLib import attenuation
from BoneSegCRFLib.attenuation import AttenuationOptions
from ctcrf.errors import InputError
from ctcrf.structures import BONE, PAINTED_BACKGROUND, Structure
from ctcrf.volume import Volume
from CTCRFSlicer import companions, segments, views, volumes
from CTCRFSlicer.jobs import Job
from CTCRFSlicer.logic import SegmentingLogic
from CTCRFSlicer.volumes import Node
from CTCRFSlicer.worker.messages import BoneSettings, Marks, Result

IS_BONE = Structure(BONE.label, "Marked as bone", (60, 200, 90))
NOT_BONE = Structure(PAINTED_BACKGROUND, "Marked as not bone", (230, 60, 60))
MARKS = "bone marks"
EVIDENCE = {"probability": "bone probability", "supervoxels": "supervoxels"}
"""What `showEvidence` can show, and the role of each volume."""

_PARTIAL, _HISTORY = "CTCRF.RegionOnly", "CTCRF.MarkHistory"


@dataclass(frozen=True)
class Options:
    """How to segment.

    Attributes:
        method: A name in `ctcrf.bone.methods.METHODS`.
        model: The path of a model file, or empty for the shipped model.
        region: A markups ROI node to which the work is confined.
        neck: A point list whose first point marks the base of the neck; otherwise that is found.
        cortex: Split bone into cortex and marrow.
    """

    method: str = "default"
    model: str = ""
    region: Node = None
    neck: Node = None
    cortex: bool = False


_DEFAULTS = Options()


class BoneSegCRFLogic(SegmentingLogic):
    """Example: `segmentation = BoneSegCRFLogic().segment(volumeNode).wait()`."""

    TASKS, RESULT, TABLE = "bone", "skeleton", "skeleton volumes"

    def segment(self, volume: Node, options: Options = _DEFAULTS) -> Job:
        """Segment a CT under the user's marks. The job's result is the segmentation node.

        While the scan and the options stay the same, only the CRF is solved again.
        """

        def finish(reply: tuple[Result, list[str]]) -> Node:
            result, history = reply
            if marks := companions.find(volume, MARKS):
                marks.SetAttribute(_HISTORY, json.dumps(history))
            node = self.writeResult(volume, result)
            node.SetAttribute(_PARTIAL, "yes" if options.region else "")
            return node

        return self.submit("bone.segment", volume, finish, **self._request(volume, options))

    def marks(self, volume: Node) -> Node:
        """Return the segmentation in which bone and not bone are marked, adding it if there is none."""
        node = companions.find(volume, MARKS)
        if node is None:
            node = companions.create(volume, MARKS, "vtkMRMLSegmentationNode")
            node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
            node.GetDisplayNode().SetOpacity2DFill(0.9)
        segments.addSegments(node, (IS_BONE, NOT_BONE))
        return node

    def saveModel(self, volume: Node, path: str, options: Options = _DEFAULTS) -> Job:
        """Fold the marks into the model and save it. The job's result is the path."""
        request = self._request(volume, options)
        if not request["marks"].layers:
            raise InputError("There is nothing to learn yet. Mark some bone, or something that is not bone.")
        return self.submit("bone.learn", volume, lambda _: path, path=path, **request)

    def showEvidence(self, volume: Node, kind: str, options: Options = _DEFAULTS) -> Job:
        """Overlay the "probability" of bone or the "supervoxels". The job's result is the volume node."""

        def finish(image: Volume) -> Node:
            node = companions.obtain(volume, EVIDENCE[kind], "vtkMRMLScalarVolumeNode")
            if kind == "probability":
                views.colourMap(node, views.HEAT, 0, 1, hideBelow=0.05)
            else:
                views.colourMap(node, "vtkMRMLColorTableNodeRandom", 0, 255, hideBelow=1)
                node.GetDisplayNode().InterpolateOff()
            volumes.fillVolumeNode(node, image, beside=volume)
            views.showOverlay(node)
            return node

        return self.submit("bone.evidence", volume, finish, kind=kind, **self._request(volume, options))

    def correctAttenuation(self, ct: Node, options: AttenuationOptions) -> Job:
        """Make attenuation maps, and what follows from them for a PET. The job's result is a `Corrected`."""
        request = attenuation.request(ct, options)
        mask = options.bone or self.result(ct)
        if mask and mask.GetAttribute(_PARTIAL):
            raise InputError(f"{mask.GetName()} covers only a region. Segment the whole scan first.")
        bone = attenuation.boneLayers(mask, ct) if mask else None

        def finish(parts: list[Any]) -> attenuation.Corrected:
            if options.pet and not slicer.mrmlScene.IsNodePresent(options.pet):
                raise InputError("The PET was deleted meanwhile.")
            return attenuation.addToScene(parts[0], dict(parts[1:]), ct, options.pet)

        return self.submit("bone.attenuation", ct, finish, bone=bone, **request)

    def _request(self, volume: Node, options: Options) -> dict[str, Any]:
        neck = volumes.placedPoints(options.neck, volume)
        box = volumes.regionBox(options.region, volume) if options.region else None
        settings = BoneSettings(options.method, options.model, neck[0] if neck else None, box, options.cortex)
        marks = Marks([], [])
        if node := companions.find(volume, MARKS):
            labels = {segments.segmentId(each.label): each.label for each in (IS_BONE, NOT_BONE)}
            layers = segments.readLayers(self.marks(volume), volume, labels)
            runs = [run for layer in layers for run in layer.runs()]
            marks = Marks(runs, json.loads(node.GetAttribute(_HISTORY) or "[]"))
        return {"settings": settings, "marks": marks}
