"""Volume and markups nodes as the library's types, and back."""

from typing import Any, TypeAlias

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from ctcrf.boxes import CORNERS, Box
from ctcrf.errors import InputError
from ctcrf.volume import RAS_TO_LPS, Volume
from CTCRFSlicer.jobs import Scan

Node: TypeAlias = Any
"""A MRML node. Slicer's classes carry no type information."""


def matrixFrom(getter: Any) -> np.ndarray:
    """Call a VTK method that fills a 4 x 4 matrix, and return the matrix."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def isWarped(node: Node) -> bool:
    """Say whether a node lies under a transform that no matrix describes."""
    parent = node.GetParentTransformNode()
    return parent is not None and not parent.IsTransformToWorldLinear()


def toVolume(node: Node) -> Volume:
    """View a volume node's voxels, placed as the user sees them. A warping transform is left out."""
    if node is None or node.GetImageData() is None or node.GetImageData().GetNumberOfPoints() == 0:
        raise InputError("Choose a volume first. Load one with File > Add Data, or press Sample.")
    toWorld = np.eye(4)
    if node.GetParentTransformNode() and not isWarped(node):
        toWorld = matrixFrom(node.GetParentTransformNode().GetMatrixTransformToWorld)
    return Volume(
        slicer.util.arrayFromVolume(node), RAS_TO_LPS @ toWorld @ matrixFrom(node.GetIJKToRASMatrix)
    )


def toScan(node: Node) -> Scan:
    """View a volume node for the worker."""
    volume = toVolume(node)
    return Scan((node.GetID(), node.GetImageData().GetMTime(), volume.affine.tobytes()), volume)


def shareVoxels(image: Any, array: np.ndarray, start: tuple[int, ...] = (0, 0, 0)) -> None:
    """Make a VTK image show a [k, j, i] array, without copying it."""
    ends = [(first, first + size - 1) for first, size in zip(start, array.shape, strict=True)]
    image.SetExtent([int(end) for pair in ends[::-1] for end in pair])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.ravel()))


def fillVolumeNode(node: Node, volume: Volume, beside: Node = None) -> None:
    """Put a volume in a node. One that was computed from the node `beside` moves with that node."""
    ijkToRas = RAS_TO_LPS @ volume.affine
    if beside:
        ijkToRas = matrixFrom(beside.GetIJKToRASMatrix) @ np.linalg.solve(
            toVolume(beside).affine, volume.affine
        )
        node.SetAndObserveTransformNodeID(beside.GetTransformNodeID())
    image = vtk.vtkImageData()
    shareVoxels(image, volume.array)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijkToRas))
    node.SetAndObserveImageData(image)


def _localTransform(node: Node, toWorld: bool) -> Any:
    transform, parent = vtk.vtkGeneralTransform(), node.GetParentTransformNode()
    ends = (parent, None) if toWorld else (None, parent)
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*ends, transform)
    return transform


def worldToIndex(node: Node, points: Any) -> np.ndarray:
    """Turn RAS points (n, 3) in the scene into fractional [k, j, i] indices of a volume node."""
    transform = _localTransform(node, toWorld=False)
    local = np.array([[*transform.TransformPoint(list(point)), 1] for point in points])
    return (local @ matrixFrom(node.GetRASToIJKMatrix).T)[:, 2::-1]


def indexToWorld(node: Node, index: Any) -> np.ndarray:
    """Turn one [k, j, i] index of a volume node into a RAS point in the scene."""
    local = matrixFrom(node.GetIJKToRASMatrix) @ [*index[::-1], 1]
    return np.array(_localTransform(node, toWorld=True).TransformPoint(local[:3].tolist()))


def placedPoints(markups: Node, node: Node) -> list[list[float]]:
    """Return the placed points of a point list, if there is one, in the space of `toVolume(node)`."""
    count = markups.GetNumberOfControlPoints() if markups else 0
    placed = [
        n for n in range(count) if markups.GetNthControlPointPositionStatus(n) == markups.PositionDefined
    ]
    points = [markups.GetNthControlPointPositionWorld(n) for n in placed]
    return toVolume(node).to_world(worldToIndex(node, points)).tolist() if points else []


def regionBox(roi: Node, node: Node) -> Box:
    """Return the block of a volume node that holds a region of interest."""
    offsets = (CORNERS - 0.5) * roi.GetSize()
    toWorld = slicer.util.arrayFromVTKMatrix(roi.GetObjectToWorldMatrix())
    corners = worldToIndex(node, offsets @ toWorld[:3, :3].T + toWorld[:3, 3])
    low = np.maximum(np.ceil(corners.min(axis=0)), 0).astype(int)
    high = np.minimum(np.floor(corners.max(axis=0)) + 1, toVolume(node).shape).astype(int)
    if (high <= low).any():
        raise InputError(
            f"The region {roi.GetName()} holds no voxel of {node.GetName()}. Move or enlarge it."
        )
    return tuple(map(slice, low.tolist(), high.tolist()))


def dicomFiles(node: Node) -> list[str]:
    """Return the files that Slicer's DICOM module loaded a volume from, if it did and still knows them."""
    instances = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    files = [database.fileForInstance(instance) for instance in instances] if database else []
    return files if all(files) else []
