"""NRRD and MetaImage files, through SimpleITK."""

import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ctcrf.errors import InputError
from ctcrf.io.formats import extension
from ctcrf.io.header import Header, damaged
from ctcrf.volume import Volume


def read_header(path: Path) -> Header:
    """Read the grid and the named fields without the voxels."""
    reader = _reader(path)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise damaged(path, _reason(error)) from error
    size = reader.GetSize()
    if len(size) < 3 or math.prod(size[3:]) != 1:
        raise InputError(f"A 3D image is needed, but {path} has size {size}. Save one volume of it.")
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    itemsize = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    return Header(size[2::-1], affine, itemsize, reader.GetNumberOfComponents(), fields)


def read_voxels(path: Path) -> np.ndarray:
    """Read the voxels as (k, j, i), with a last axis if there are several layers."""
    try:
        image = _reader(path).Execute()
    except RuntimeError as error:
        raise damaged(path, _reason(error)) from error
    array = sitk.GetArrayFromImage(image)
    return array.reshape(array.shape[image.GetDimension() - 3 :])


def write(volume: Volume, path: Path) -> None:
    """Write a compressed MetaImage file."""
    plain = path.with_name("image.mha")  # ITK writes a detached header for any other spelling.
    try:
        sitk.WriteImage(volume.to_sitk(), plain, useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(_reason(error)) from error
    plain.replace(path)


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if extension(path) in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(path))
    return reader


def _reason(error: RuntimeError) -> str:
    return str(error).strip().splitlines()[-1].rpartition(": ")[2]
