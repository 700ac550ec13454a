"""Small builders for the panels' widgets, and settings that are saved with the scene."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import ctk
import qt
import slicer

from CTCRFSlicer.volumes import Node

Widget: TypeAlias = Any
"""A Qt widget or layout, as PythonQt wraps it."""

MODEL_FILES = "Model files (*.ctcrf)"


def button(text: str, tip: str, onClick: Callable[[], object]) -> Widget:
    """Make a push button."""
    widget = qt.QPushButton(text)
    widget.toolTip = tip
    widget.connect("clicked()", onClick)
    return widget


def press(widget: Widget) -> None:
    """Click a button, unless it is disabled."""
    widget.click()


def note(text: str = "") -> Widget:
    """Make a label that wraps, and that shows names and messages as they are, never as markup."""
    widget = qt.QLabel(text)
    widget.wordWrap = True
    widget.textFormat = qt.Qt.PlainText
    widget.textInteractionFlags = qt.Qt.TextSelectableByMouse
    return widget


def row(*widgets: Widget) -> Widget:
    """Put widgets side by side."""
    layout = qt.QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def section(layout: Widget, title: str, collapsed: bool) -> Widget:
    """Add a section that folds away, and return its form."""
    box = ctk.ctkCollapsibleButton()
    box.text = title
    form = qt.QFormLayout(box)
    box.collapsed = collapsed
    layout.addWidget(box)
    return form


def tableView() -> Widget:
    """Make a view for `showTable`."""
    view = slicer.qMRMLTableView()
    view.setMRMLScene(slicer.mrmlScene)
    view.toolTip = "Select cells and press Ctrl+C to copy them. The table is saved with the scene."
    view.verticalHeader().visible = False
    view.visible = False
    return view


def showTable(view: Widget, table: Node) -> None:
    """Show a table node at its full height, or hide the view if there is nothing to show."""
    view.setMRMLTableNode(table)
    rows = table.GetNumberOfRows() if table else 0
    view.visible = rows > 0
    if rows:
        view.horizontalHeader().stretchLastSection = False
        view.resizeColumnsToContents()
        view.horizontalHeader().stretchLastSection = True
        view.setFixedHeight((min(rows, 10) + 1) * view.verticalHeader().defaultSectionSize + 8)


def askModelPath(name: str) -> str:
    """Ask where to save a model. The answer is empty if the user declines."""
    path = qt.QFileDialog.getSaveFileName(
        slicer.util.mainWindow(), "Save model", str(Path.home() / name), MODEL_FILES
    )
    return path if not path or path.endswith(".ctcrf") else f"{path}.ctcrf"


class Settings:
    """Makes widgets whose values are kept in a module's parameter node."""

    def __init__(self, parameterNode: Callable[[], Node]) -> None:
        self._node = parameterNode
        self._restorers: list[Callable[[Node], None]] = []
        self._optionalNodes: list[Widget] = []
        self._restoring = False

    def restore(self) -> None:
        """Show the values that the scene holds, or the defaults."""
        self._restoring = True
        for restorer in self._restorers:
            restorer(self._node())
        self._restoring = False

    def _bind(
        self,
        widget: Widget,
        tip: str,
        signal: str,
        store: Callable[[Node], None],
        show: Callable[[Node], None],
    ) -> Widget:
        def changed() -> None:
            if not self._restoring and not slicer.mrmlScene.IsBatchProcessing():
                store(self._node())

        widget.toolTip = tip
        widget.connect(signal, changed)
        self._restorers.append(show)
        return widget

    def checkBox(self, name: str, text: str, tip: str, default: bool = False) -> Widget:
        """Make a check box."""
        box = qt.QCheckBox(text)
        return self._bind(
            box,
            tip,
            "toggled(bool)",
            lambda node: node.SetParameter(name, str(box.checked)),
            lambda node: box.setChecked((node.GetParameter(name) or str(default)) == "True"),
        )

    def choice(self, name: str, options: Mapping[str, str], tip: str) -> Widget:
        """Make a drop-down list from values and their titles. The first is the default."""
        box = qt.QComboBox()
        box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        for value, title in options.items():
            box.addItem(title, value)
        return self._bind(
            box,
            tip,
            "currentIndexChanged(int)",
            lambda node: node.SetParameter(name, box.currentData),
            lambda node: box.setCurrentIndex(max(box.findData(node.GetParameter(name)), 0)),
        )

    def number(self, name: str, limits: tuple[int, int], default: int, suffix: str, tip: str) -> Widget:
        """Make a box for a whole number."""
        box = qt.QSpinBox()
        box.setRange(*limits)
        box.suffix = suffix
        return self._bind(
            box,
            tip,
            "valueChanged(int)",
            lambda node: node.SetParameter(name, str(box.value)),
            lambda node: box.setValue(int(node.GetParameter(name) or default)),
        )

    def modelFile(self) -> Widget:
        """Make a field for the path of a model file."""
        field = ctk.ctkPathLineEdit()
        field.nameFilters = [MODEL_FILES]
        field.showHistoryButton = False
        field.sizeAdjustPolicy = ctk.ctkPathLineEdit.AdjustToMinimumContentsLength
        return self._bind(
            field,
            "A model that you saved or trained. Leave it empty for the one that comes with the extension.",
            "currentPathChanged(QString)",
            lambda node: node.SetParameter("model", field.currentPath),
            lambda node: field.setCurrentPath(node.GetParameter("model")),
        )

    def selector(self, name: str, className: str, tip: str, none: str | None = None) -> Widget:
        """Make a node selector. If `none` is given, it is the title of choosing no node.

        The selector without it is the scan's. Changing that empties the others, which were another patient's.
        """
        box = slicer.qMRMLNodeComboBox()
        box.nodeTypes = [className]
        box.showChildNodeTypes = box.addEnabled = box.removeEnabled = False
        box.noneEnabled = none is not None
        box.noneDisplay = none or ""
        box.setMRMLScene(slicer.mrmlScene)

        if none:
            self._optionalNodes.append(box)

        def store(node: Node) -> None:
            if not none and node.GetNodeReference(name) is not box.currentNode():
                for other in self._optionalNodes:
                    other.setCurrentNode(None)
            node.SetNodeReferenceID(name, box.currentNodeID or None)

        def show(node: Node) -> None:
            if node.GetNodeReference(name) or none:
                box.setCurrentNode(node.GetNodeReference(name))

        return self._bind(box, tip, "currentNodeChanged(vtkMRMLNode*)", store, show)
