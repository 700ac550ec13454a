"""Image files: NIfTI, NRRD and MetaImage."""

import math
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from ctcrf.errors import InputError
from ctcrf.files import PathLike, replacing
from ctcrf.io.formats import IMAGES, LABEL_MAPS, NIFTI, extension
from ctcrf.io.header import Header
from ctcrf.limits import LARGEST_VOXELS, memory_available
from ctcrf.volume import Volume


def read_header(path: Path) -> Header:
    """Read what an image file says of its grid."""
    try:
        path.open("rb").close()
        return _reader(path).read_header(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_layers(path: Path, header: Header) -> list[Volume]:
    """Read an image file's voxels: one volume for each value that a voxel holds."""
    voxels = math.prod(header.shape)
    needed = voxels * header.layers * header.itemsize
    if voxels > LARGEST_VOXELS or needed > memory_available():
        raise InputError(f"{path} is too large: its voxels need {needed / 2**30:.1f} GB of memory.")
    array = _reader(path).read_voxels(path).reshape(*header.shape, header.layers)
    return [Volume(array[..., layer], header.affine) for layer in range(header.layers)]


def write_volume(volume: Volume, path: PathLike) -> None:
    """Write a .nii.gz, .nii, .nrrd or .mha file atomically, with the volume's exact grid and voxel type."""
    kind = extension(path)
    if kind not in LABEL_MAPS:
        raise InputError(f"Cannot write an image to {path}: the name must end in {', '.join(IMAGES)}.")
    if volume.array.dtype == bool:
        volume = volume.with_array(volume.array.view(np.uint8))
    writer = "nifti" if kind in NIFTI else "itk" if kind == ".mha" else "nrrd"
    with replacing(path) as scratch:
        import_module(f"ctcrf.io.{writer}").write(volume, scratch)


def _reader(path: Path) -> ModuleType:
    return import_module("ctcrf.io.nifti" if extension(path) in NIFTI else "ctcrf.io.itk")
