"""Reading a scan from an image file or from DICOM."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.io import images
from ctcrf.io.formats import is_image
from ctcrf.io.header import Header
from ctcrf.limits import check_fits
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

if TYPE_CHECKING:
    from ctcrf.io.series import Series


@dataclass(frozen=True, eq=False)
class Scan:
    """A volume, with the DICOM series that it came from, if any. DICOM results refer to that series."""

    volume: Volume
    series: Series | None = None

    @property
    def resampled(self) -> bool:
        """Whether tilted or unevenly spaced slices were put on a regular grid."""
        return self.series is not None and not self.series.regular


def read_volume(path: PathLike, *, series: str | None = None) -> Volume:
    """Read an image file, or the CT series in a DICOM folder. See `read_scan`."""
    return read_scan(path, series=series).volume


def read_scan(
    path: PathLike, *, series: str | None = None, hu_shift: float = 0, progress: Progress = silent
) -> Scan:
    """Read a scan. Whether its values are Hounsfield units is left to `hounsfield.check_ct`.

    Args:
        path: A NIfTI, NRRD or MetaImage file; or a DICOM folder, DICOMDIR or file.
        series: The number, UID or description of the CT series, where there are several.
        hu_shift: How far the stored values lie above Hounsfield units. It is subtracted.
        progress: Told of every DICOM file.

    Raises:
        InputError: If the scan is damaged, incomplete, ambiguous or too large.
    """
    header, source = locate(path, series, progress)
    check_fits(header.shape, header.spacing, header.itemsize + 4 * bool(hu_shift))
    volume = source.read(progress) if source else images.read_layers(Path(path), header)[0]
    if hu_shift:
        volume = volume.with_array(np.subtract(volume.array, hu_shift, dtype=np.float32))
    return Scan(volume, source)


def locate(
    path: PathLike, series: str | None = None, progress: Progress = silent
) -> tuple[Header, Series | None]:
    """Find a scan's grid, and its series if it is DICOM, from headers alone."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() or not is_image(path):
        from ctcrf.io.series import choose_series, find_series

        chosen = choose_series(find_series(path, progress), "CT", series)
        return chosen.grid, chosen
    if series:
        raise InputError(f"--series chooses within a DICOM folder, but {path} is an image file.")
    header = images.read_header(path)
    if header.layers != 1:
        raise InputError(
            f"A 3D image with one value per voxel is needed, but {path} has {header.layers}: "
            "it holds colours, phases or segments."
        )
    return header, None
