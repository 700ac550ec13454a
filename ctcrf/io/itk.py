"""NRRD and MetaImage files, through SimpleITK."""

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib
from isal.igzip_lib import IsalError

from ctcrf.errors import InputError
from ctcrf.io.formats import DETACHED, extension
from ctcrf.io.header import Header, damaged
from ctcrf.volume import Volume

_HEADER_BYTES = 2**20
_COMPRESSED = re.compile(rb"^(encoding: *gz|CompressedData *= *True)", re.MULTILINE | re.IGNORECASE)
_STANDARD_ERROR = threading.Lock()


def read_header(path: Path) -> Header:
    """Read the grid and the named fields without the voxels."""
    reader = _reader(path)
    with _decoding(path):
        reader.ReadImageInformation()
    size = reader.GetSize()
    if len(size) < 3 or math.prod(size[3:]) != 1:
        raise InputError(f"A 3D image is needed, but {path} has size {size}. Save one volume of it.")
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    itemsize = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
    return Header(size[2::-1], affine, itemsize, reader.GetNumberOfComponents(), fields)


def read_voxels(path: Path) -> np.ndarray:
    """Read the voxels as (k, j, i), with a last axis if there are several layers."""
    with _decoding(path):
        _verify_checksum(path)
        image = _reader(path).Execute()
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


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    """Report failure as damage, in one line: MetaIO would print more straight to standard error."""
    with _STANDARD_ERROR, open(os.devnull, "wb") as nowhere:
        saved = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        except (RuntimeError, EOFError, IsalError) as error:  # type: ignore[misc]  # isal's stub is wrong.
            raise damaged(path, _reason(error)) from error
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _verify_checksum(path: Path) -> None:
    """Unpack compressed voxels to their end. ITK returns garbage for a damaged stream, and raises nothing."""
    if extension(path) in DETACHED:
        return
    with open(path, "rb") as file:
        start = file.read(_HEADER_BYTES)
        end = re.search(rb"ElementDataFile *= *LOCAL\r?\n" if _is_meta(path) else rb"\r?\n\r?\n", start)
        if end is None or not _COMPRESSED.search(start, 0, end.end()):
            return
        file.seek(end.end())
        stream = isal_zlib.decompressobj(47)  # Either zlib or gzip.
        while not stream.eof:
            if not (chunk := file.read(2**16)):
                raise EOFError("the voxels end early")
            stream.decompress(chunk)


def _is_meta(path: Path) -> bool:
    return extension(path) in (".mha", ".mhd")


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if _is_meta(path) else "NrrdImageIO")
    reader.SetFileName(str(path))
    return reader


def _reason(error: Exception) -> str:
    return str(error).strip().splitlines()[-1].rpartition(": ")[2]
