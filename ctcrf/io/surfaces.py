"""Smooth closed surfaces of structures, as STL or OBJ in LPS millimetres."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from ctcrf.boxes import bounding_box
from ctcrf.io.formats import extension
from ctcrf.structures import Structure
from ctcrf.volume import Volume

Mesh = tuple[np.ndarray, np.ndarray]
"""Points (n, 3), and triangles (m, 3) of their indices, anticlockwise from outside."""

_SPACE = "ctcrf surface. SPACE=LPS"  # Slicer looks for this in both formats.
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
_CHUNK = 200_000


def write_surfaces(labels: Volume, path: Path, structures: Sequence[Structure]) -> None:
    """Write all structures into one file. In OBJ each is a named object; STL has no names."""
    meshes = [(s.name, mesh) for s in structures if (mesh := surface(labels, s.label)) is not None]
    if extension(path) == ".stl":
        _write_stl([mesh for _, mesh in meshes], path)
    else:
        _write_obj(meshes, path)


def surface(labels: Volume, label: int) -> Mesh | None:
    """Return a label's smoothed surface, closed also where the scan cuts it off; None if it is absent."""
    box = bounding_box(labels.array == label)
    if box is None:
        return None
    block = labels.crop(box)
    mask = np.pad(block.array == label, 1).view(np.uint8)
    image = vtkImageData()
    image.SetDimensions(*mask.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputConnection(contour.GetOutputPort())
    smoother.SetNumberOfIterations(20)
    smoother.SetPassBand(0.05)
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    smooth = smoother.GetOutput()
    points = block.to_world(vtk_to_numpy(smooth.GetPoints().GetData())[:, ::-1] - 1).astype(np.float32)
    triangles = vtk_to_numpy(smooth.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int32)
    return points, triangles if np.linalg.det(block.direction) > 0 else triangles[:, ::-1]


def _write_stl(meshes: Sequence[Mesh], path: Path) -> None:
    with open(path, "wb") as file:
        file.write(_SPACE.encode().ljust(80) + sum(len(mesh[1]) for mesh in meshes).to_bytes(4, "little"))
        for points, triangles in meshes:
            for start in range(0, len(triangles), _CHUNK):
                corners = points[triangles[start : start + _CHUNK]]
                normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
                facets = np.zeros(len(corners), _FACET)
                facets["corners"] = corners
                facets["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-20)
                file.write(facets.tobytes())


def _write_obj(meshes: Sequence[tuple[str, Mesh]], path: Path) -> None:
    first = 1
    with open(path, "w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write(f"# {_SPACE}\n")
        for name, (points, triangles) in meshes:
            word = "".join(letter if letter.isalnum() else "_" for letter in name)
            file.write(f"o {word}\ng {word}\n")
            for line, rows in (("v %.3f %.3f %.3f\n", points), ("f %d %d %d\n", triangles + first)):
                for chunk in np.array_split(rows, len(rows) // _CHUNK + 1):
                    file.write(line * len(chunk) % tuple(chunk.ravel().tolist()))
            first += len(points)
