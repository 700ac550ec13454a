"""The buttons and the list for accepted slices."""

from typing import TYPE_CHECKING

import qt
import slicer

from ctcrf.errors import InputError
from CTCRFSlicer import controls, views
from CTCRFSlicer.volumes import Node

if TYPE_CHECKING:
    from AbdominalOrganCRFLib.widget import AbdominalOrganCRFWidget


class SliceList:
    """Accepts the slice in view, lists the accepted ones, jumps to them and removes them."""

    def __init__(self, panel: "AbdominalOrganCRFWidget", form: controls.Widget) -> None:
        self._panel = panel
        self._entries: list[tuple[str, int]] = []
        self._view: Node = None
        self.list = qt.QListWidget()
        self.list.toolTip = "The accepted slices. Click one to go there."
        self.list.flow = qt.QListView.LeftToRight
        self.list.isWrapping = True
        self.list.spacing = 2
        self.list.setFixedHeight(48)
        self.list.connect("clicked(QModelIndex)", panel.guarded(self._jump))
        self.removeButton = controls.button(
            "Remove slice",
            "Clear all labels on the slice chosen in the list. Undo brings them back.",
            panel.guarded(self._remove),
        )
        form.addRow("Accepted:", controls.row(self.list, self.removeButton))

    def workingView(self) -> Node:
        """Return the view that the mouse is in, or else the one last worked in, or else the first."""
        self.noteView()
        shown = views.sliceNodes()
        if not shown:
            raise InputError("There is no slice view. Choose a layout that has one.")
        isShown = slicer.mrmlScene.IsNodePresent(self._view) and self._view.IsMappedInLayout()
        return self._view if isShown else shown[0]

    def noteView(self, view: Node = None) -> None:
        """Remember a view as the one worked in: by default the one that the mouse is in."""
        self._view = view or views.viewUnderPointer() or self._view

    def accept(self) -> None:
        """Fix the slice in the working view."""
        panel = self._panel
        plane, index = views.shownSlice(self.workingView(), panel.volume)
        panel.editor.widget.saveStateForUndo()
        panel.logic.acceptSlice(panel.volume, plane, index)
        panel.say(f"Accepted {plane} slice {index}.")

    def show(self, entries: list[tuple[str, int]]) -> None:
        """List slices."""
        if entries != self._entries:
            self._entries = entries
            self.list.clear()
            self.list.addItems([f"{plane} {index}" for plane, index in entries])
        self.removeButton.enabled = self.list.currentRow >= 0

    def _jump(self) -> None:
        self.noteView(views.jumpToSlice(self._panel.volume, *self._entries[self.list.currentRow]))

    def _remove(self) -> None:
        self._panel.editor.widget.saveStateForUndo()
        self._panel.logic.labels(self._panel.volume).remove(*self._entries[self.list.currentRow])
