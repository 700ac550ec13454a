"""Work on a finished label map that would hold up Slicer's window: cropping, measuring and meshing."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ctcrf.measure import measure
from ctcrf.progress import Progress
from ctcrf.structures import Structure
from ctcrf.volume import Volume
from CTCRFSlicer.worker.messages import Layer, Result, Surface, fingerprint


def model_version(path: str) -> tuple[str, int]:
    """Identify a model file so that replacing it counts as a change of settings."""
    return path, Path(path).stat().st_mtime_ns if Path(path).is_file() else 0


def nothing(state: SimpleNamespace, progress: Progress) -> None:
    """Do no work. The scan that comes with this task takes the place of the patient's."""


def pack(
    ct: Volume,
    labels: Volume,
    structures: Sequence[Structure],
    start: tuple[int, ...] = (0, 0, 0),
) -> Result:
    """Prepare labels for the scene. `ct` begins at `start` in the scan."""
    measurements = measure(ct, labels, structures)
    present = [each for each, row in zip(structures, measurements, strict=True) if row.volume_ml > 0]
    layer = Layer(labels.array, start, {each.label: each.label for each in present}).trimmed().copy()
    return Result(layer, fingerprint([layer]), present, measurements)


def surfaces(
    state: SimpleNamespace, progress: Progress, *, layers: list[Layer], matrix: np.ndarray
) -> dict[int, Surface]:
    """Mesh each label that has voxels. `matrix` takes (i, j, k) to the mesh's space."""
    meshes = {}
    for layer in layers:
        for done, (value, label) in enumerate(layer.labels.items()):
            progress("Building the 3D view", done / len(layer.labels))
            mask = Layer(layer.array == value, layer.start, {}).trimmed()
            if mask.array.any():
                meshes[label] = _mesh(mask, matrix)
    return meshes


def _mesh(mask: Layer, matrix: np.ndarray) -> Surface:
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkTriangleMeshPointNormals
    from vtkmodules.vtkFiltersCore import vtkWindowedSincPolyDataFilter as Smoother

    padded = np.pad(mask.array.view(np.uint8), 1)
    image = vtkImageData()
    image.SetDimensions(padded.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(padded.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    smoother = Smoother()
    smoother.SetInputConnection(contour.GetOutputPort())
    smoother.SetNumberOfIterations(15)
    smoother.SetPassBand(0.03)
    smoother.NonManifoldSmoothingOn()
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    mesh = smoother.GetOutput()
    points = vtk_to_numpy(mesh.GetPoints().GetData())
    points[:] = (points + np.subtract(mask.start[::-1], 1)) @ matrix[:3, :3].T + matrix[:3, 3]
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    if np.linalg.det(matrix) < 0:
        triangles[:] = triangles[:, ::-1]
    normals = vtkTriangleMeshPointNormals()
    normals.SetInputData(mesh)
    normals.Update()
    directions = vtk_to_numpy(normals.GetOutput().GetPointData().GetNormals())
    return Surface(points.copy(), directions.copy(), triangles.astype(np.int32))
