"""Surfaces for the 3D view: built in the worker, and wrapped for VTK in Slicer."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleMeshPointNormals

from ctcrf.progress import Progress
from CTCRFSlicer.worker.layers import Layer


class Surface(NamedTuple):
    """A mesh: points (n, 3), triangles (m, 3) of point numbers, and the points' normals (n, 3)."""

    points: np.ndarray
    triangles: np.ndarray
    normals: np.ndarray | None = None

    def to_polydata(self) -> Any:
        """Copy into VTK's type."""
        mesh, points, triangles = vtkPolyData(), vtkPoints(), vtkCellArray()
        points.SetData(numpy_to_vtk(self.points, deep=True))
        triangles.SetData(3, numpy_to_vtk(self.triangles.ravel(), deep=True))
        mesh.SetPoints(points)
        mesh.SetPolys(triangles)
        if self.normals is not None:
            mesh.GetPointData().SetNormals(numpy_to_vtk(self.normals, deep=True))
            mesh.GetPointData().GetNormals().SetName("Normals")
        return mesh


def surfaces(
    state: SimpleNamespace, progress: Progress, *, layers: list[Layer], matrix: np.ndarray
) -> dict[int, Surface]:
    """Mesh each label that has voxels. `matrix` takes the scan's (i, j, k) to the meshes' space."""
    from ctcrf.io.surfaces import surface

    meshes = {}
    for layer in layers:
        for done, (value, label) in enumerate(layer.labels.items()):
            progress("Building the 3D view", done / len(layer.labels))
            if mesh := surface(layer.placed(matrix), value):
                normals = vtkTriangleMeshPointNormals()
                normals.SetInputData(Surface(*mesh).to_polydata())
                normals.Update()
                directions = vtk_to_numpy(normals.GetOutput().GetPointData().GetNormals())
                meshes[label] = Surface(*mesh, directions.copy())
    return meshes
