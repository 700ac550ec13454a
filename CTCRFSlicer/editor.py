"""Slicer's Segment Editor, embedded, with a signal for the user's edits."""

from collections.abc import Callable, Sequence

import slicer
from slicer.util import VTKObservationMixin

from CTCRFSlicer.volumes import Node

# Undo and redo send only SegmentModified.
_EDITS = ("SourceRepresentationModified", "SegmentModified", "SegmentAdded", "SegmentRemoved")


class Editor(VTKObservationMixin):
    """An editor with a parameter node of its own.

    Args:
        tools: The effects to offer.
        brushPercent: The brush's first diameter, relative to the view.
        onEdit: Called, perhaps many times, when the segmentation may have changed.
        onTool: Called when the tool or the selected segment may have changed.
    """

    def __init__(
        self,
        tag: str,
        tools: Sequence[str],
        brushPercent: float,
        onEdit: Callable[[], None],
        onTool: Callable[[], None],
    ) -> None:
        super().__init__()
        self._tag, self._onEdit, self._onTool = tag, onEdit, onTool
        self._brushPercent = brushPercent
        self._attached: tuple[Node, Node] = (None, None)
        self.widget = widget = slicer.qMRMLSegmentEditorWidget()
        widget.setMRMLScene(slicer.mrmlScene)
        widget.setMRMLSegmentEditorNode(self._parameterNode())
        widget.setEffectNameOrder(list(tools))
        widget.unorderedEffectsVisible = False
        widget.segmentationNodeSelectorVisible = widget.sourceVolumeNodeSelectorVisible = False
        widget.switchToSegmentationsButtonVisible = widget.specifyGeometryButtonVisible = False
        widget.maskingSectionVisible = widget.show3DButtonVisible = False
        widget.maximumNumberOfUndoStates = 20

    @property
    def tool(self) -> str:
        """The active effect's name, or an empty string."""
        node = self.widget.mrmlSegmentEditorNode()
        return (node.GetActiveEffectName() if node else "") or ""

    def attach(self, segmentation: Node, volume: Node) -> None:
        """Edit a segmentation on a volume. With no segmentation, let go of the views and the nodes."""
        wanted = (segmentation, volume) if segmentation else (None, None)
        if wanted == self._attached:
            return
        self._attached = wanted
        self.removeObservers()
        self.putDown()
        if segmentation is None:
            self.widget.setSegmentationNode(None)
            return
        parameters = self._parameterNode()
        self.widget.setMRMLSegmentEditorNode(parameters)
        parameters.SetAttribute("BrushRelativeDiameter", str(self._brushPercent))
        self.widget.setSegmentationNode(segmentation)
        self.widget.setSourceVolumeNode(volume)
        self.addObserver(parameters, "ModifiedEvent", self._toolChanged)
        for event in _EDITS:
            self.addObserver(segmentation, getattr(slicer.vtkSegmentation, event), self._edited)

    def paint(self, segmentId: str) -> None:
        """Hand the user the brush for a segment."""
        self.widget.setCurrentSegmentID(segmentId)
        self.widget.setActiveEffectByName("Paint")

    def putDown(self) -> None:
        """Give the mouse back to the views."""
        if self.widget.mrmlSegmentEditorNode():
            self.widget.setActiveEffect(None)
        self.widget.removeViewObservations()

    def _parameterNode(self) -> Node:
        node = slicer.mrmlScene.GetSingletonNode(self._tag, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(self._tag)
            node.SetSaveWithScene(False)  # Or a scene would open with the brush in hand.
            node = slicer.mrmlScene.AddNode(node)
        return node

    def _edited(self, caller: object, event: str) -> None:
        self._onEdit()

    def _toolChanged(self, caller: object, event: str) -> None:
        self._onTool()
