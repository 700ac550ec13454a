"""Showing things in the slice and 3D views, and asking them where the user is."""

from collections.abc import Iterable

import numpy as np
import slicer

from ctcrf.errors import InputError
from ctcrf.orientation import PLANES, plane_axis
from CTCRFSlicer import volumes
from CTCRFSlicer.volumes import Node

GREY, HEAT = "vtkMRMLColorTableNodeGrey", "vtkMRMLColorTableNodeFileInferno.txt"


def _composites() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def sliceNodes() -> list[Node]:
    """Return the slice views, those on screen first."""
    return sorted(
        slicer.util.getNodesByClass("vtkMRMLSliceNode"), key=lambda view: not view.IsMappedInLayout()
    )


def showVolume(volume: Node) -> None:
    """Put a volume in the slice views, and turn them to its own planes, in which painting is exact."""
    if any(composite.GetBackgroundVolumeID() != volume.GetID() for composite in _composites()):
        showOverlay(None)
        for composite in _composites():
            composite.SetBackgroundVolumeID(volume.GetID())
        slicer.app.applicationLogic().FitSliceToAll()
    for view in sliceNodes():
        if _axisOf(view, volume) is None:
            _turn(view, volume)


def _centre(view: Node, volume: Node) -> np.ndarray:
    """Return the index of the voxel at a view's origin."""
    origin = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3]
    return np.floor(volumes.worldToIndex(volume, [origin])[0] + 0.5).astype(int)


def _turn(view: Node, volume: Node) -> None:
    """Turn a view to the volume's nearest plane, and into the middle of a slice."""
    view.RotateToVolumePlane(volume)
    view.JumpSliceByOffsetting(*volumes.indexToWorld(volume, _centre(view, volume)))


def showOverlay(volume: Node, opacity: float = 0.5) -> None:
    """Lay a volume over the scan in the slice views, or with None take the overlay away."""
    for composite in _composites():
        composite.SetForegroundVolumeID(volume.GetID() if volume else None)
        composite.SetForegroundOpacity(opacity if volume else 0)


def hideOverlay(volume: Node) -> None:
    """Take a volume away if it is the overlay."""
    if volume and any(composite.GetForegroundVolumeID() == volume.GetID() for composite in _composites()):
        showOverlay(None)


def colourMap(volume: Node, colours: str, low: float, high: float, hideBelow: float | None = None) -> None:
    """Display a volume in the colour table with the ID `colours`, from `low` to `high`."""
    display = volume.GetDisplayNode()
    display.SetAndObserveColorNodeID(colours)
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(low, high)
    if hideBelow is not None:
        display.SetThreshold(hideBelow, 1e9)
        display.ApplyThresholdOn()


def replaceAutomaticWindow(ct: Node, lowHu: float, highHu: float) -> None:
    """Set a window, unless one was chosen. Slicer's automatic one shows all soft tissue in one grey."""
    ct.CreateDefaultDisplayNodes()
    if ct.GetDisplayNode().GetAutoWindowLevel():
        colourMap(ct, GREY, lowHu, highHu)


def centre3D() -> None:
    """Point the 3D views at what they show."""
    layout = slicer.app.layoutManager()
    for index in range(layout.threeDViewCount if layout else 0):
        view = layout.threeDWidget(index).threeDView()
        view.resetFocalPoint()
        view.resetCamera()
        view.cameraNode().GetCamera().Dolly(1.3)  # The reset leaves room for Slicer's box and its letters.
        view.cameraNode().ResetClippingRange()


def _axisOf(view: Node, volume: Node) -> int | None:
    """Return the array axis that a view's slice stays constant along, or None if it cuts obliquely."""
    toWorld = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
    corners = volumes.worldToIndex(volume, toWorld[:3, 3] + [np.zeros(3), toWorld[:3, 0], toWorld[:3, 1]])
    drift = np.abs(corners[1:] - corners[0]).max(axis=0)
    return int(drift.argmin()) if drift.min() < 1e-3 else None


def viewUnderPointer() -> Node:
    """Return the slice view that the mouse is in, or None."""
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    return crosshair.GetCursorPositionXYZ([0.0] * 3) if crosshair else None


def shownSlice(view: Node, volume: Node) -> tuple[str, int]:
    """Return the plane and the index of the volume's slice that a view shows."""
    axis, scan = _axisOf(view, volume), volumes.toVolume(volume)
    if axis is None:
        _turn(view, volume)
        raise InputError(
            "That view cut across the scan's slices, and has been turned. Check it and try again."
        )
    index = int(_centre(view, volume)[axis])
    if not 0 <= index < scan.shape[axis]:
        raise InputError(f"The {view.GetName()} view is outside the scan. Scroll to a slice of it.")
    return next(plane for plane in PLANES if plane_axis(scan, plane) == axis), index


def jumpToSlice(volume: Node, plane: str, index: int) -> Node:
    """Scroll the views of a plane to a slice, and return the first of them."""
    scan = volumes.toVolume(volume)
    axis, position = plane_axis(scan, plane), np.array(scan.shape) / 2
    position[axis] = index
    showVolume(volume)
    matching = [view for view in sliceNodes() if _axisOf(view, volume) == axis]
    if not any(view.IsMappedInLayout() for view in matching):
        matching = sliceNodes()[:1]
        for view in matching:
            view.SetOrientation(plane.capitalize())
            view.RotateToVolumePlane(volume)
    for view in matching:
        view.JumpSliceByOffsetting(*volumes.indexToWorld(volume, position))
    return matching[0] if matching else None


def startPlacing(markups: Node, names: Iterable[str]) -> None:
    """Let the user click named points, in order, in place of those that a point list has."""
    markups.SetFixedNumberOfControlPoints(False)
    markups.RemoveAllControlPoints()
    for name in names:
        index = markups.AddControlPoint([0.0, 0.0, 0.0], name)
        markups.UnsetNthControlPointPosition(index)
    markups.SetFixedNumberOfControlPoints(True)  # Placing then ends with the last point.
    markups.SetControlPointPlacementStartIndex(0)
    markups.SetDisplayVisibility(True)
    application = slicer.app.applicationLogic()
    application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(markups.GetClassName())
    application.GetSelectionNode().SetActivePlaceNodeID(markups.GetID())
    interaction = application.GetInteractionNode()
    interaction.SetPlaceModePersistence(markups.GetNumberOfControlPoints() > 1)
    interaction.SetCurrentInteractionMode(interaction.Place)
