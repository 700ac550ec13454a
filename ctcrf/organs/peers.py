"""Slicer's two interactive tools, to measure against. Needs `slicer-core`, which the `test` extra has."""

import os
from typing import Any

import numpy as np

from ctcrf.errors import InputError
from ctcrf.structures import PAINTED_BACKGROUND
from ctcrf.volume import Volume


def grow_from_seeds(ct: Volume, drawn: Volume) -> Volume:
    """Run Grow from seeds on labels in which 0 is unknown and 255 background, as `even_slices` makes them."""
    tool = _slicer().vtkImageGrowCutSegment()
    tool.SetIntensityVolume(_to_vtk(ct, ct.array))
    tool.SetSeedLabelVolume(_to_vtk(ct, drawn.array))
    return _result(tool, ct)


def fill_between_slices(drawn: Volume) -> Volume:
    """Run Fill between slices on complete slices of one plane."""
    tool = _slicer().vtkITKMorphologicalContourInterpolator()
    tool.SetInputData(_to_vtk(drawn, np.where(drawn.array == PAINTED_BACKGROUND, 0, drawn.array)))
    return _result(tool, drawn)


def _slicer() -> Any:
    os.environ["ITK_GLOBAL_DEFAULT_THREADER"] = "Platform"  # With its pool, the process can crash at exit.
    try:
        import slicer
    except ImportError as error:
        raise InputError("Slicer's tools need its libraries: pip install slicer-core.") from error
    return slicer


def _to_vtk(grid: Volume, array: np.ndarray) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData

    image = vtkImageData()
    image.SetDimensions(*grid.shape[::-1])
    image.SetSpacing(*grid.spacing)
    image.GetPointData().SetScalars(numpy_to_vtk(array.ravel(), deep=True))
    return image


def _result(tool: Any, grid: Volume) -> Volume:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    tool.Update()
    labels = vtk_to_numpy(tool.GetOutput().GetPointData().GetScalars()).reshape(grid.shape).astype(np.uint8)
    labels[labels == PAINTED_BACKGROUND] = 0
    return grid.with_array(labels)
