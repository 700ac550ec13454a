"""Segmentation nodes as label maps on a scan's grid."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from ctcrf.errors import InputError
from ctcrf.structures import ORGAN_STRUCTURES, PAINTED_BACKGROUND, Structure
from CTCRFSlicer.volumes import Node, matrixFrom, shareVoxels
from CTCRFSlicer.worker.layers import Layer
from CTCRFSlicer.worker.meshes import Surface

LABELMAP, SURFACE = "Binary labelmap", "Closed surface"
_PREFIX, _ADDED = "ctcrf-", "CTCRF.AddedLabels"


def segmentId(label: int) -> str:
    """Return the ID of the segment that the modules make for a label."""
    return f"{_PREFIX}{label}"


def isOurs(identifier: str) -> bool:
    """Say whether a segment's ID was made by `segmentId`."""
    return identifier.startswith(_PREFIX) and identifier.removeprefix(_PREFIX).isdecimal()


def segmentLabels(node: Node) -> dict[str, int]:
    """Return each segment's label. One that the user added gets a number, and keeps it for good."""
    added = json.loads(node.GetAttribute(_ADDED) or "{}")
    identifiers = node.GetSegmentation().GetSegmentIDs()
    labels = added | {each: int(each.removeprefix(_PREFIX)) for each in identifiers if isOurs(each)}
    for identifier in identifiers:
        if identifier not in labels:
            label = max({len(ORGAN_STRUCTURES), *labels.values()} - {PAINTED_BACKGROUND}) + 1
            if label >= PAINTED_BACKGROUND:
                raise InputError(f"{node.GetName()} has too many segments: the limit is {label - 1}.")
            labels[identifier] = added[identifier] = label
            node.SetAttribute(_ADDED, json.dumps(added))
    return {identifier: labels[identifier] for identifier in identifiers}


def stamp(node: Node) -> Hashable:
    """Return a value that changes when a segmentation's voxels or its list of segments change."""
    segmentation = node.GetSegmentation()
    source = segmentation.GetSourceRepresentationName()
    return tuple(
        (identifier, data.GetMTime())
        for identifier in segmentation.GetSegmentIDs()
        if (data := segmentation.GetSegment(identifier).GetRepresentation(source))
    )


def readLayers(node: Node, volume: Node, labels: dict[str, int] | None = None) -> list[Layer]:
    """View segments on a volume's grid. Copy what must outlast the user's next stroke.

    Args:
        labels: The segments to read, and the label for each. By default `segmentLabels(node)`.
    """
    layers: dict[Any, Layer] = {}
    for identifier, label in (segmentLabels(node) if labels is None else labels).items():
        segment = node.GetSegmentation().GetSegment(identifier)
        image = segment.GetRepresentation(LABELMAP)
        if image and image.IsEmpty():
            continue
        start = _startOnGrid(image, volume) if image else None
        if start is None:
            layers[identifier] = resampled(node, identifier, volume, label)
            continue
        array = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
        layer = layers.setdefault(image, Layer(array.reshape(image.GetDimensions()[::-1]), start, {}))
        layer.labels[segment.GetLabelValue()] = label
    return list(layers.values())


def resampled(node: Node, identifier: str, volume: Node, label: int) -> Layer:
    """Copy one segment onto a volume's grid, from any grid or surface and through any transform."""
    mask = slicer.util.arrayFromSegmentBinaryLabelmap(node, identifier, volume)
    return Layer(mask, (0, 0, 0), {1: label}).trimmed().copy()


def _startOnGrid(image: Any, volume: Node) -> tuple[int, ...] | None:
    """Return where a label map begins in a volume, or None if their voxels do not coincide."""
    toVolume = matrixFrom(volume.GetRASToIJKMatrix) @ matrixFrom(image.GetImageToWorldMatrix)
    shift = toVolume[:3, 3]
    if not (
        np.allclose(toVolume[:3, :3], np.eye(3), atol=1e-4) and np.allclose(shift, shift.round(), atol=0.01)
    ):
        return None
    return tuple((shift.round().astype(int) + image.GetExtent()[::2])[::-1].tolist())


def addSegments(node: Node, structures: Sequence[Structure]) -> None:
    """Add an empty segment, with name, colour and terminology, for each structure that lacks one."""
    segmentation = node.GetSegmentation()
    for position, structure in enumerate(structures):
        identifier = segmentId(structure.label)
        if segmentation.GetSegment(identifier) is None:
            segmentation.AddEmptySegment(identifier, structure.name, [c / 255 for c in structure.color])
            segmentation.GetSegment(identifier).SetTerminology(structure.terminology)
            segmentation.SetSegmentIndex(identifier, position)


def writeLayer(node: Node, volume: Node, layer: Layer) -> None:
    """Replace all voxels of a segmentation. The layer's values must be the segments' labels."""
    image = slicer.vtkOrientedImageData()
    shareVoxels(image, layer.array, layer.start)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(matrixFrom(volume.GetIJKToRASMatrix)))
    segmentation = node.GetSegmentation()
    with slicer.util.NodeModify(node):
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        for identifier, label in segmentLabels(node).items():
            segment = segmentation.GetSegment(identifier)
            segment.SetLabelValue(label)
            segment.AddRepresentation(LABELMAP, image)
        image.Modified()  # Drops the old surfaces, and tells the views and the undo history.
        node.Modified()


def writeSurfaces(node: Node, surfaces: dict[int, Surface]) -> None:
    """Give every segment its mesh, which shows it in the 3D views."""
    segmentation = node.GetSegmentation()
    with slicer.util.NodeModify(node):
        for identifier, label in segmentLabels(node).items():
            mesh = surfaces[label].to_polydata() if label in surfaces else vtk.vtkPolyData()
            segmentation.GetSegment(identifier).AddRepresentation(SURFACE, mesh)
        segmentation.InvokeEvent(slicer.vtkSegmentation.ContainedRepresentationNamesModified)
        node.Modified()
