"""Writing labels in any format, and checking beforehand that it can be done."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctcrf.errors import InputError
from ctcrf.files import PathLike, replacing
from ctcrf.io import nrrd
from ctcrf.io.formats import DICOM, IMAGES, LABELS, SURFACES, extension
from ctcrf.io.images import write_volume
from ctcrf.structures import Structure
from ctcrf.volume import Volume

if TYPE_CHECKING:
    from ctcrf.io.scans import Scan
    from ctcrf.io.series import Series


def check_outputs(paths: Iterable[PathLike], inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before long work starts, any path that cannot be written or that is one of `inputs`."""
    existing = [source for source in inputs if source is not None and os.path.exists(source)]
    for path in map(Path, paths):
        try:
            if path.is_dir():
                raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
            if path.exists() and any(path.samefile(source) for source in existing):
                raise InputError(f"{path} is an input, and inputs are never replaced. Choose another name.")
            if not path.parent.is_dir():
                raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
            if path.exists() and not os.access(path, os.W_OK):
                raise InputError(f"Cannot write {path}: it is read-only.")
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
        if extension(path) in DICOM and path.exists() and _is_dicom_image(path):
            raise InputError(f"{path} is a DICOM image, and those are never replaced. Choose another name.")


def write_labels(
    labels: Volume, path: PathLike, structures: Sequence[Structure], *, scan: Scan | None = None
) -> None:
    """Write labels atomically, in the format that the extension names.

    Args:
        labels: A uint8 label map.
        path: Ends in .seg.nrrd, .nii.gz, .nii, .nrrd, .mha, .dcm (DICOM SEG), .rtstruct.dcm, .stl or .obj.
        structures: What the label values mean.
        scan: The scan that was segmented. DICOM formats need it, to refer to its series.
    """
    kind = extension(path)
    if kind not in LABELS:
        raise InputError(f"Cannot write labels to {path}: the name must end in {', '.join(LABELS)}.")
    if kind in IMAGES:
        write_volume(labels, path)
        return
    with replacing(path) as scratch:
        if kind in SURFACES:
            from ctcrf.io.surfaces import write_surfaces

            write_surfaces(labels, scratch, structures)
        elif kind == ".dcm":
            from ctcrf.io.dicom_seg import write_seg

            write_seg(labels, scratch, structures, source_series(path, scan))
        elif kind == ".rtstruct.dcm":
            from ctcrf.io.rtstruct import write_rtstruct

            write_rtstruct(labels, scratch, structures, source_series(path, scan))
        else:
            nrrd.write(labels, scratch, nrrd.segment_fields(labels, structures))


def source_series(path: PathLike, scan: Scan | None) -> Series:
    """Return the series that the DICOM result at `path` refers to."""
    if scan is None or scan.series is None:
        raise InputError(
            f"{path} must refer to a DICOM series, but the scan did not come from one. "
            "Give the DICOM folder as input, or write .seg.nrrd or .nii.gz."
        )
    header = scan.series.header
    for keyword in (
        "SOPClassUID",
        "SOPInstanceUID",
        "SeriesInstanceUID",
        "StudyInstanceUID",
        "FrameOfReferenceUID",
    ):
        if not header.get(keyword):
            raise InputError(
                f"{path} cannot refer to a series with no {keyword}. Write .seg.nrrd or .nii.gz."
            )
    files = {one.path for one in scan.series.slices}
    if extension(path) == ".dcm" and "PerFrameFunctionalGroupsSequence" in header and len(files) > 1:
        raise InputError(
            f"{path} cannot refer to several multi-frame files. Write .rtstruct.dcm or .seg.nrrd."
        )
    return scan.series


def _is_dicom_image(path: Path) -> bool:
    from ctcrf.io.slices import lenient, read_dataset

    try:
        with lenient():
            header = read_dataset(path)
    except InputError:
        return False
    return header is not None and "Rows" in header and "SegmentSequence" not in header
