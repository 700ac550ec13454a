"""NIfTI files.

nibabel parses the header, because ITK refuses slightly skewed directions, turns NaN into 0 and overlooks
truncation. ISA-L does the gzip, several times faster than zlib.
"""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip
from isal.igzip_lib import IsalError

from ctcrf.errors import InputError
from ctcrf.io.header import Header, damaged
from ctcrf.volume import RAS_TO_LPS, Volume

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_CHUNK_BYTES = 2**22
_DAMAGE: tuple[Any, ...] = (EOFError, ValueError, KeyError, igzip.BadGzipFile, IsalError)
_BAD_HEADER = (nibabel.spatialimages.HeaderDataError, nibabel.wrapstruct.WrapStructError)
_QUIET = logging.Logger(__name__, logging.CRITICAL)


def read_header(path: Path) -> Header:
    """Read the grid without the voxels."""
    with _opened(path) as (_, fields):
        return _interpret(path, fields)


def read_voxels(path: Path) -> np.ndarray:
    """Read the voxels as (k, j, i), with the header's scale applied."""
    with _opened(path) as (file, fields):
        array = np.empty(_interpret(path, fields).shape, fields.get_data_dtype())
        file.seek(max(fields.get_data_offset(), fields.single_vox_offset))
        buffer = array.reshape(-1).view(np.uint8).data
        for start in range(0, len(buffer), _CHUNK_BYTES):
            chunk = buffer[start : start + _CHUNK_BYTES]
            if file.readinto(chunk) != len(chunk):
                raise EOFError("the voxels end early")
        file.read(1)  # Reaching the end makes gzip verify its checksum.
        slope, intercept = fields.get_slope_inter()
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if slope in (None, 1) and not intercept:
        return array
    scaled = array.astype(np.float32, copy=False)
    scaled *= slope
    scaled += intercept
    return scaled


def write(volume: Volume, path: Path) -> None:
    """Write the exact grid as sform, and the nearest perpendicular one as qform for readers that need it."""
    fields = nibabel.Nifti1Header()
    fields.set_data_shape(volume.shape[::-1])
    fields.set_data_dtype(volume.array.dtype)
    fields.set_qform(RAS_TO_LPS @ volume.affine, "scanner")
    fields.set_sform(RAS_TO_LPS @ volume.affine, "scanner")
    fields.set_xyzt_units("mm")
    with open(path, "wb") as file:
        if path.name.lower().endswith(".gz"):
            with igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
                _write_to(packed, fields, volume.array)
        else:
            _write_to(file, fields, volume.array)


def _write_to(file: Any, fields: nibabel.Nifti1Header, array: np.ndarray) -> None:
    fields.write_to(file)
    for plane in array:
        file.write(plane.tobytes())


@contextmanager
def _opened(path: Path) -> Iterator[tuple[io.BufferedIOBase, nibabel.Nifti1Header]]:
    with open(path, "rb") as raw:
        file: Any = igzip.IGzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            start = file.read(nibabel.Nifti2Header.sizeof_hdr)
            kind = nibabel.Nifti2Header if start[4:7] == b"n+2" else nibabel.Nifti1Header
            fields = kind(start[: kind.sizeof_hdr], check=False)
            if not fields["sform_code"] and not fields["pixdim"][1:4].all():
                raise InputError(f"{path} has a voxel spacing of 0. Correct the spacing in its header.")
            fields.check_fix(_QUIET)
            yield file, fields
        except InputError:
            raise
        except (*_DAMAGE, *_BAD_HEADER) as error:
            raise damaged(path, str(error)) from error


def _interpret(path: Path, fields: nibabel.Nifti1Header) -> Header:
    size = [int(count) for count in fields.get_data_shape()]
    if len(size) < 3 or math.prod(size[3:]) != 1 or min(size) < 1:
        raise InputError(f"A 3D image is needed, but {path} has size {tuple(size)}. Save one volume of it.")
    if fields.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path} holds colours or complex numbers. One plain value per voxel is needed.")
    if not (fields["sform_code"] or fields["qform_code"]):
        raise InputError(
            f"{path} does not say how the patient lies (its sform and qform codes are 0), so left and right "
            "are unknown. Convert it from DICOM again, or check it in a viewer and save it from there."
        )
    affine = RAS_TO_LPS @ fields.get_best_affine()
    affine[:3] *= _MM_PER_UNIT.get(int(fields["xyzt_units"]) & 7, 1.0)
    scaled = fields.get_slope_inter() not in ((None, None), (1, 0))
    return Header(tuple(size[2::-1]), affine, 4 if scaled else fields.get_data_dtype().itemsize)
