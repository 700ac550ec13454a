"""A PET with what is known of it, and the DICOM series behind loaded volumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np
from pydicom import Dataset

from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.io import Scan, read_volume
from ctcrf.io.formats import is_image
from ctcrf.io.series import Series, choose_series, find_series
from ctcrf.io.slices import stored_frames
from ctcrf.limits import check_geometry
from ctcrf.pet import tags
from ctcrf.pet.suv import Scale, uptake_scale
from ctcrf.progress import Progress, silent
from ctcrf.volume import Image, Volume, as_volume

Source: TypeAlias = Series | Sequence[PathLike] | None
"""Where a volume came from: a DICOM series or its files."""


@dataclass(frozen=True, eq=False)
class Pet:
    """A checked PET: float32 voxels, whether they are corrected for attenuation, and their unit."""

    volume: Volume
    state: tags.State
    scale: Scale


def read_pet(
    path: PathLike, *, series: str | None = None, state: tags.State | None = None, progress: Progress = silent
) -> Scan:
    """Read a PET from an image file or from DICOM.

    Among several PET series, the one that `series` names is taken, or else the only one in `state`.
    """
    if is_image(path):
        return Scan(read_volume(path, series=series))
    found = find_series(path, progress)
    if state and not series:
        found = [one for one in found if tags.tagged_state(one.header) == state] or found
    try:
        chosen = choose_series(found, "PT", series)
    except InputError as error:
        raise InputError(str(error).replace("--series", "--pet-series")) from None
    return Scan(chosen.read(progress), chosen)


def as_series(source: Source, modality: str) -> Series | None:
    """Return the one series that a volume came from; None if it did not come from DICOM."""
    if isinstance(source, Series):
        return source
    if not source:
        return None
    series = choose_series(find_series(source), modality)
    _ = series.grid  # Refuses a series with gaps or several time frames.
    return series


def headers_of(series: Series | None) -> list[Dataset]:
    """Return the header of each slice."""
    return [one.header for one in series.slices] if series else []


def check_pet(image: Image, series: Series | None, state: tags.State | None) -> Pet:
    """Check a PET's voxels, and settle its state and unit."""
    volume = as_volume(image)
    check_geometry(volume.shape, volume.spacing)
    array = volume.array.astype(np.float32, copy=False)
    low, high = array.min(), array.max()
    if not np.isfinite([low, high]).all():
        raise InputError("The PET holds NaN or infinite values. Set those voxels to 0.")
    if high <= 0 or -array.clip(max=0).sum() > array.clip(min=0).sum():
        raise InputError(
            f"The PET's values, {low:g} to {high:g}, are mostly not positive: it shows no uptake."
        )
    headers = headers_of(series)
    scale = uptake_scale(headers)
    if series and not _holds_values_of(array, series):
        note = "No SUV: the PET's values differ from its DICOM files, so they are given as they were loaded."
        scale = Scale("image units", note=note)
    return Pet(volume.with_array(array), tags.settle_state(headers, state), scale)


def _holds_values_of(array: np.ndarray, series: Series) -> bool:
    """Compare one slice's maximum. Viewers may convert to SUV as they load, which must not happen twice."""
    middle = series.slices[len(series.slices) // 2]
    stored = next(islice(stored_frames(middle.path), middle.frame, None))
    highest = float(stored.max()) * middle.slope + middle.intercept
    return bool(np.isclose(array.max(axis=(1, 2)), highest, rtol=1e-3).any())
