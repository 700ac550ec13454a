"""The annotator's labels for one scan: a segmentation that only the annotator changes."""

import json
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ctcrf.boxes import Box, whole
from ctcrf.orientation import plane_axis
from ctcrf.structures import ORGAN_STRUCTURES, PAINTED_BACKGROUND, Structure
from CTCRFSlicer import companions, segments, volumes
from CTCRFSlicer.volumes import Node
from CTCRFSlicer.worker.layers import Layer, compose
from CTCRFSlicer.worker.messages import Annotation

ROLE = "organ labels"
BACKGROUND = Structure(PAINTED_BACKGROUND, "Background", (70, 130, 230))
_SLICES = "CTCRF.Slices"


class Labels:
    """Strokes and accepted slices.

    An accepted slice has a label in every voxel, background included, and counts for only as long as it
    does. So the editor's undo and redo cover accepting and removing slices too.
    """

    def __init__(self, volume: Node) -> None:
        """Find the labels of a volume, or start them."""
        self._scan = volumes.toVolume(volume)
        self.volume, self.node = volume, companions.find(volume, ROLE)
        isNew = self.node is None
        if isNew:
            self.node = companions.create(volume, ROLE, "vtkMRMLSegmentationNode")
            self.node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        segments.addSegments(self.node, (*ORGAN_STRUCTURES, BACKGROUND))
        if isNew:
            display = self.node.GetDisplayNode()
            display.SetOpacity2DFill(0.55)
            display.SetSegmentOpacity2DFill(segments.segmentId(BACKGROUND.label), 0.45)
            display.SetSegmentVisibility2DOutline(segments.segmentId(BACKGROUND.label), False)

    def stamp(self) -> Hashable:
        """Return a value that changes with every edit."""
        return self.node.GetID(), segments.stamp(self.node), self.node.GetAttribute(_SLICES)

    def structures(self) -> list[Structure]:
        """Return the five organs and the annotator's own structures, as they are named and coloured now."""
        known = {structure.label: structure for structure in ORGAN_STRUCTURES}
        structures = []
        for identifier, label in segments.segmentLabels(self.node).items():
            segment = self.node.GetSegmentation().GetSegment(identifier)
            red, green, blue = (round(255 * part) for part in segment.GetColor())
            if label != BACKGROUND.label:
                standard = known.get(label, replace(BACKGROUND, label=label))
                structures.append(replace(standard, name=segment.GetName(), color=(red, green, blue)))
        return structures

    def annotation(self) -> Annotation:
        """Copy everything for the worker."""
        layers = [run for layer in segments.readLayers(self.node, self.volume) for run in layer.runs()]
        return Annotation(self.stamp(), layers, self.slices(), self.structures())

    def slices(self) -> list[tuple[str, int]]:
        """Return the accepted slices as sorted (plane, index) pairs."""
        layers = segments.readLayers(self.node, self.volume)
        return [entry for entry in self._everAccepted() if compose(layers, self._box(*entry)).all()]

    def accept(self, plane: str, index: int, prediction: Node = None) -> None:
        """Fix a slice: its labels, then the prediction where there are none, then background."""
        box, labels = self._box(plane, index), self._dense()
        if prediction:
            ours = segments.segmentLabels(self.node).values()
            shown = {
                identifier: label
                for identifier, label in segments.segmentLabels(prediction).items()
                if segments.isOurs(identifier)
                and label in ours
                and prediction.GetDisplayNode().GetSegmentVisibility(identifier)
            }
            predicted = compose(segments.readLayers(prediction, self.volume, shown), box)
            np.copyto(labels[box], predicted, where=labels[box] == 0)
        labels[box][labels[box] == 0] = BACKGROUND.label
        self._store({*self._everAccepted(), (plane, index)})
        self._write(labels)

    def remove(self, plane: str, index: int) -> None:
        """Clear an accepted slice, except where other accepted slices cross it."""
        labels = self._dense()
        others = [self._box(*entry) for entry in self.slices() if entry != (plane, index)]
        kept = [labels[box].copy() for box in others]
        labels[self._box(plane, index)] = 0
        for box, values in zip(others, kept, strict=True):
            labels[box] = values
        self._write(labels)

    def _everAccepted(self) -> list[tuple[str, int]]:
        toIndex, slices = volumes.matrixFrom(self.volume.GetRASToIJKMatrix), set()
        for plane, point in json.loads(self.node.GetAttribute(_SLICES) or "[]"):
            slices.add((plane, round((toIndex @ [*point, 1])[2 - plane_axis(self._scan, plane)])))
        return sorted(slices)

    def _store(self, slices: set[tuple[str, int]]) -> None:
        """Keep each slice as a point on it, because Slicer may reverse a scan's slices as it reopens it."""
        toRas, points = volumes.matrixFrom(self.volume.GetIJKToRASMatrix), []
        for plane, index in sorted(slices):
            along = toRas[:3, 2 - plane_axis(self._scan, plane)]
            points.append((plane, (toRas[:3, 3] + index * along).tolist()))
        self.node.SetAttribute(_SLICES, json.dumps(points))

    def _box(self, plane: str, index: int) -> Box:
        box = list(whole(self._scan.shape))
        box[plane_axis(self._scan, plane)] = slice(index, index + 1)
        return tuple(box)

    def _dense(self) -> np.ndarray:
        return compose(segments.readLayers(self.node, self.volume), whole(self._scan.shape))

    def _write(self, labels: np.ndarray) -> None:
        segments.writeLayer(self.node, self.volume, Layer(labels, (0, 0, 0), {}).trimmed().copy())
