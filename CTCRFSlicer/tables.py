"""Table nodes for volumes and uptake."""

from collections.abc import Sequence

import slicer
import vtk

from ctcrf.io.tables import inert
from ctcrf.measure import Measurement
from CTCRFSlicer import companions
from CTCRFSlicer.volumes import Node


def writeTable(volume: Node, role: str, titles: Sequence[str], rows: Sequence[Sequence[str | float]]) -> Node:
    """Fill the table that plays `role` for a volume. Columns of numbers stay numbers."""
    node = companions.obtain(volume, role, "vtkMRMLTableNode")
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for position, title in enumerate(titles):
            cells = [row[position] for row in rows]
            isText = all(isinstance(cell, str) for cell in cells)
            column = vtk.vtkStringArray() if isText else vtk.vtkDoubleArray()
            column.SetName(title)
            for cell in cells:
                column.InsertNextValue(inert(cell))
            node.GetTable().AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
        node.Modified()
    return node


def writeMeasurements(volume: Node, role: str, measurements: Sequence[Measurement]) -> Node:
    """Tabulate the structures that were found, and flag those that the field of view cuts off."""
    rows = [
        (row.name, round(row.volume_ml, 1), round(row.mean_hu), "cut off" if row.cut_off else "whole")
        for row in measurements
        if row.mean_hu is not None
    ]
    return writeTable(volume, role, ("Structure", "Volume (ml)", "Mean HU", "In view"), rows)
