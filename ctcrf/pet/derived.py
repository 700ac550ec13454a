"""The CT with uniform bone as a DICOM series, for a scanner's reconstruction console."""

from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from ctcrf import __version__
from ctcrf.errors import InputError
from ctcrf.files import PathLike, replacing
from ctcrf.io.series import Series
from ctcrf.io.slices import Slice, lenient, read_dataset, stored_frames
from ctcrf.orientation import canonical, restore
from ctcrf.pet.result import Attenuation
from ctcrf.pet.study import Source, as_series
from ctcrf.progress import Progress, silent
from ctcrf.structures import BONE
from ctcrf.volume import Volume

DESCRIPTION = "ALTERED uniform bone, for attenuation only"
_OUTDATED = (
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
    "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries",
    "IconImageSequence",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "DerivationCodeSequence",
    "InstanceCreatorUID",
)


def check_derivable(ct_files: Source, folder: PathLike) -> Series:
    """Return the series to derive from, or refuse it or the folder before any long work."""
    series = as_series(ct_files, "CT")
    if series is None:
        raise InputError("A derived DICOM series needs a CT that was read from DICOM.")
    if "PerFrameFunctionalGroupsSequence" in series.header:
        raise InputError("A derived series needs one file per slice. Export the CT as classic DICOM.")
    target = Path(folder)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists already, and DICOM series are never replaced. Move or remove it.")
    return series


def write_derived_ct(
    ct_files: Source, result: Attenuation, folder: PathLike, progress: Progress = silent
) -> None:
    """Copy the CT's files into a new or empty folder, uncompressed, with new UIDs and uniform bone.

    Study, frame of reference, slice positions and private attributes stay, since consoles match on them.
    """
    series = check_derivable(ct_files, folder)
    stack = Volume.blank(series.grid.shape, series.grid.affine)
    bone = canonical(result.images["bone"])
    if not bone.same_grid(canonical(stack)):
        raise InputError("The CT was cropped, moved or resampled, so it no longer matches its DICOM files.")
    masks = series.to_slices(restore(bone.array, stack))
    common = _series_attributes(series, result.bone_hu)
    with lenient(), replacing(folder) as scratch:
        scratch.mkdir()
        for number, (one, mask) in enumerate(zip(series.slices, masks, strict=True)):
            progress("Writing DICOM", number / len(masks))
            dataset = _altered(one, mask == BONE.label, result.bone_hu)
            dataset.update(common)
            dataset.save_as(scratch / f"{number + 1:04}.dcm", enforce_file_format=True)
        if Path(folder).exists():
            Path(folder).rmdir()  # Windows cannot rename onto a folder, even an empty one.


def _series_attributes(series: Series, bone_hu: float) -> Dataset:
    common = Dataset()
    common.SeriesInstanceUID = uid.generate_uid(prefix=None)
    common.SeriesNumber = int(series.number) % 10**9 + 1000
    common.SeriesDescription = DESCRIPTION
    common.ImageType = [
        "DERIVED",
        "SECONDARY",
        *np.atleast_1d(series.header.get("ImageType") or []).tolist()[2:],
    ]
    common.DerivationDescription = f"Every bone voxel set to {bone_hu:g} HU by ctcrf {__version__}."
    common.ImageComments = f"{common.DerivationDescription} Not for diagnosis."
    common.InstanceCreationDate, common.InstanceCreationTime = f"{datetime.now():%Y%m%d %H%M%S}".split()
    return common


def _altered(one: Slice, is_bone: np.ndarray, bone_hu: float) -> Dataset:
    dataset = read_dataset(one.path, pixels=True)
    assert dataset is not None
    pixels = next(stored_frames(one.path))
    pixels = pixels.astype(pixels.dtype.newbyteorder("<"))
    stored = round((bone_hu - one.intercept) / one.slope)
    lowest = -(2 ** (dataset.BitsStored - 1)) if dataset.PixelRepresentation else 0
    if not 0 <= stored - lowest < 2**dataset.BitsStored:
        raise InputError(f"{bone_hu:g} HU does not fit the range of values that {one.path.name} can hold.")
    pixels[is_bone] = stored
    derived = Dataset()
    derived.update({element.tag: element for element in dataset if element.keyword not in _OUTDATED})
    derived.add_new("PixelData", "OW", pixels.tobytes())
    source = Dataset()
    source.ReferencedSOPClassUID, source.ReferencedSOPInstanceUID = (
        dataset.SOPClassUID,
        dataset.SOPInstanceUID,
    )
    derived.SourceImageSequence = [source]
    derived.SOPInstanceUID = uid.generate_uid(prefix=None)
    derived.file_meta = FileMetaDataset()
    derived.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return derived
