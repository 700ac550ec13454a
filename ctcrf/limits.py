"""How large a scan may be, judged from its header before any voxel is read."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.errors import InputError

LARGEST_VOXELS = 1024 * 1024 * 4096
FINEST_MM = 0.02
COARSEST_PIXEL_MM = 10.0
COARSEST_SLICE_MM = 25.0

_BASE_BYTES = 650 * 2**20
_BYTES_PER_VOXEL = 5
"""Besides the voxels as stored: the checked copy, and the labels as they are made and written."""
_BYTES_PER_ML = 2200
"""Working grids have a fixed voxel size, so they grow with the field of view."""


def check_geometry(shape: Sequence[int], spacing_mm: ArrayLike) -> None:
    """Refuse a scan that is flat, too large or absurdly spaced. `shape` is (k, j, i), spacing (i, j, k)."""
    if min(shape) < 2:
        raise InputError(f"A 3D scan is needed, but this one is {_size(shape)} voxels: give all its slices.")
    if math.prod(shape) > LARGEST_VOXELS:
        raise InputError(
            f"The scan has {_size(shape)} voxels, more than the limit of 1024 x 1024 x 4096. "
            "Crop or split it."
        )
    spacing = np.asarray(spacing_mm, dtype=float)
    fine, middle, coarse = np.sort(spacing)
    if not (fine >= FINEST_MM and middle <= COARSEST_PIXEL_MM and coarse <= COARSEST_SLICE_MM):
        raise InputError(
            f"A voxel spacing of {' x '.join(f'{s:.4g}' for s in spacing)} mm is not that of a scan of a "
            "person. Correct the spacing in the file's header: it must be in millimetres."
        )


def memory_needed(shape: Sequence[int], spacing_mm: ArrayLike, itemsize: int = 2) -> int:
    """Estimate the bytes that reading, segmenting and writing take, with `itemsize` bytes a voxel."""
    voxel_ml = float(np.prod(np.asarray(spacing_mm))) / 1000
    return _BASE_BYTES + int(math.prod(shape) * (itemsize + _BYTES_PER_VOXEL + voxel_ml * _BYTES_PER_ML))


def memory_available() -> int:
    """Return the bytes that are free on this machine, or a container's limit if that is lower."""
    import psutil

    free = int(psutil.virtual_memory().available)
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else ""
    return min(free, int(limit)) if limit.isdigit() else free


def check_fits(shape: Sequence[int], spacing_mm: ArrayLike, itemsize: int = 2) -> None:
    """Do `check_geometry`, and refuse a scan that needs more memory than there is."""
    check_geometry(shape, spacing_mm)
    needed, free = memory_needed(shape, spacing_mm, itemsize), memory_available()
    if needed > free:
        raise InputError(
            f"A scan of {_size(shape)} voxels needs about {needed / 2**30:.1f} GB of memory, but "
            f"{free / 2**30:.1f} GB are free. Close other programs, crop the scan or use a larger machine."
        )


def _size(shape: Sequence[int]) -> str:
    return " x ".join(str(count) for count in reversed(shape))
