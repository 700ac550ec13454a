"""Going through an export's files: which slices they hold, and which files are damaged or missing."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.io.formats import PICTURES, files_under
from ctcrf.io.slices import Slice, decoding, read_dataset, series_uid, slices_of
from ctcrf.progress import Progress


class Damage(NamedTuple):
    """A file that cannot be used, with the UID of its series if that is known."""

    path: Path
    series: str | None
    error: InputError

    def concerns(self, slices: Sequence[Slice]) -> bool:
        """Say whether the file may be one of `slices`: it has their UID or, having none, is beside them."""
        if self.series:
            return self.series == slices[0].header.get("SeriesInstanceUID")
        return any(str(one.path.parent).casefold() == str(self.path.parent).casefold() for one in slices)


def survey(source: PathLike | Sequence[PathLike], progress: Progress) -> tuple[list[Slice], list[Damage]]:
    """Read the headers in a folder or a list of files. Raise InputError if they hold no slice."""
    if isinstance(source, str | os.PathLike):
        files, wanted = _candidates(path := Path(source))
    else:
        files, wanted = sorted(map(Path, source)), None
        path = files[0].parent
    slices: list[Slice] = []
    damage: list[Damage] = []
    for file in files:
        progress("Looking for series", 0)
        header = None
        try:
            if (header := read_dataset(file)) is not None:
                slices += [one for one in slices_of(file, header) if wanted in (None, series_uid(header))]
                damage += _missing_files(file, header, files)
        except InputError as error:
            damage.append(Damage(file, series_uid(header), error))
    if not slices:
        raise damage[0].error if damage else InputError(_nothing_found(path, files))
    return slices, damage


def _candidates(path: Path) -> tuple[list[Path], str | None]:
    """Return the files to look at, and the UID of the series that `path` singles out."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        return files_under(path), None
    header = read_dataset(path)
    if header is not None and "DirectoryRecordSequence" in header:
        return files_under(path.parent), None
    if header is None or len(slices_of(path, header)) != 1:
        return [path], None
    return sorted(f for f in path.parent.iterdir() if f.is_file() and f.name[0] != "."), series_uid(header)


def _missing_files(path: Path, header: Dataset, files: Sequence[Path]) -> list[Damage]:
    """Find the images that a DICOMDIR lists in vain. Discs change case and add suffixes."""
    if "DirectoryRecordSequence" not in header:
        return []
    present = {str(name).casefold() for file in files for name in (file, file.with_suffix(""))}
    with decoding(path):
        images = [
            record for record in header.DirectoryRecordSequence if record.DirectoryRecordType == "IMAGE"
        ]
        listed = [path.parent.joinpath(*np.atleast_1d(record.ReferencedFileID)) for record in images]
    missing = [file for file in listed if str(file).casefold() not in present]
    if len(missing) == len(listed):  # The files were renamed, so the index says nothing.
        return []
    problem = "is missing, though DICOMDIR lists it. Copy or export the study again."
    return [Damage(file, None, InputError(f"{file} {problem}")) for file in missing]


def _nothing_found(path: Path, files: Sequence[Path]) -> str:
    suffixes = {file.suffix.lower() for file in files}
    if suffixes & {".gz", ".nii", ".nrrd", ".mha"} and path.is_dir():
        return (
            f"{path} holds image files, but no DICOM. Give one of them, or run `ctcrf batch` on the folder."
        )
    if suffixes & {*PICTURES, ".bmp", ".tif", ".tiff"}:
        return f"{path} holds pictures, which have no Hounsfield units. Export the scan as DICOM."
    return f"{path} holds no DICOM slices. Give a DICOM folder, or a .nii.gz, .nii, .nrrd or .mha file."
