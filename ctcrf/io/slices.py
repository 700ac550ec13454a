"""Finding DICOM files, and reading where their slices lie and what they hold."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames

from ctcrf.errors import Cancelled, InputError
from ctcrf.io.header import damaged

_NO_PREAMBLE = (b"\x08\x00", b"\x02\x00")
_CODECS = {
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGExtended12Bit: "jpeg8_decode",
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
_SORTED_BY = (
    "SeriesInstanceUID",
    "SOPInstanceUID",
    "Modality",
    "SeriesNumber",
    "AcquisitionNumber",
    "InstanceNumber",
)
_SCAN_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.PositronEmissionTomographyImageStorage)


@dataclass(frozen=True, eq=False)
class Slice:
    """One plane of a series.

    Attributes:
        path: Its file.
        frame: Its index in that file, from 0.
        header: The file's attributes, without pixels.
        position: Centre of the first pixel, in LPS millimetres.
        axes: The steps from one column to the next and from one row to the next, as (2, 3) millimetres.
        slope: Real values are `slope` times the stored ones, plus `intercept`.
        intercept: See `slope`.
    """

    path: Path
    frame: int
    header: Dataset
    position: np.ndarray
    axes: np.ndarray
    slope: float
    intercept: float


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while a file is parsed as damage to that file."""
    try:
        yield
    except (InputError, Cancelled, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # pydicom and the codecs raise errors of a dozen unrelated types.
        raise damaged(path, str(error) or type(error).__name__) from error


@contextmanager
def lenient() -> Iterator[None]:
    """Silence warnings about malformed attributes, which real exports are full of and may quote names."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        yield


def read_dataset(path: Path, *, pixels: bool = False) -> Dataset | None:
    """Read a DICOM file, with or without a preamble. Return None for any other file."""
    with decoding(path), open(path, "rb") as file:
        start = file.read(132)
        file.seek(0)
        if start[128:] != b"DICM" and start[:2] not in _NO_PREAMBLE:
            if path.suffix.lower() in (".dcm", ".ima") or (not start.strip(b"\0") and _is_numbered(path)):
                raise ValueError("it holds no DICOM data")
            return None
        dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit = dataset.original_encoding[0]
            syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
        return dataset


def _is_numbered(path: Path) -> bool:
    """Say whether a file is named as slices are, such as IM0001 or 1.2.840.7, and not as a lock or a note."""
    return path.name[-1].isdigit()


def slices_of(path: Path, header: Dataset) -> list[Slice]:
    """Return a file's slices: none for a scout, a report, a screenshot or a segmentation."""
    with decoding(path):
        is_scan = (
            header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
        ) in _SCAN_CLASSES
        is_stub = len(header) < 3 and (header.preamble or _is_numbered(path))
        kinds = header.get("ImageType") or ()
        if "LOCALIZER" in kinds or "SegmentSequence" in header:
            return []
        if is_stub or (is_scan and "BitsAllocated" not in header):
            raise EOFError("it ends before its pixels")
        if header.get("SamplesPerPixel", 1) != 1 or not (is_scan or "Rows" in header):
            return []
        # Parse here what sorting will read, so that a malformed value is blamed on its file.
        hash((int(header.Rows), int(header.Columns), *(header.get(keyword) for keyword in _SORTED_BY)))
        if "PerFrameFunctionalGroupsSequence" in header:
            return [frame_slice(path, header, frame) for frame in range(int(header.NumberOfFrames))]
        placed = header.get("ImagePositionPatient") and int(header.get("NumberOfFrames") or 1) == 1
        return [_slice(path, 0, header, [header])] if placed or (is_scan and "SECONDARY" not in kinds) else []


def series_uid(header: Dataset | None) -> str | None:
    """Return the series that a file belongs to, if enough of its header is left to tell."""
    if header is None or "Rows" not in header:
        return None
    with suppress(InputError), decoding(Path()):
        return str(header.SeriesInstanceUID)
    return None


def frame_slice(path: Path, header: Dataset, frame: int) -> Slice:
    """Describe one frame of an enhanced multi-frame file."""
    groups = [
        header.PerFrameFunctionalGroupsSequence[frame],
        *header.get("SharedFunctionalGroupsSequence", []),
    ]
    names = ("PlanePosition", "PlaneOrientation", "PixelMeasures", "PixelValueTransformation")
    items = [item for group in groups for name in names for item in group.get(f"{name}Sequence") or []]
    return _slice(path, frame, header, [*items, header])


def _slice(path: Path, frame: int, header: Dataset, sources: Sequence[Dataset]) -> Slice:
    def value(keyword: str, default: Any = None) -> Any:
        found = next((v for source in sources if (v := source.get(keyword)) not in (None, "")), default)
        if found is None:
            raise ValueError(f"it has no {keyword}")
        return np.array(found, dtype=float)

    axes = value("ImageOrientationPatient").reshape(2, 3) * value("PixelSpacing")[::-1, None]
    position = value("ImagePositionPatient").reshape(3)
    if not (np.isfinite([*axes, position]).all() and np.cross(*axes).any()):
        raise ValueError("its pixel spacing, orientation or position is invalid")
    rescale = float(value("RescaleSlope", 1)), float(value("RescaleIntercept", 0))
    return Slice(path, frame, header, position, axes, *rescale)


def stored_frames(path: Path) -> Iterator[np.ndarray]:
    """Yield each frame of a file as it is stored, before slope and intercept."""
    dataset = read_dataset(path, pixels=True)
    with decoding(path):
        if dataset is None or "PixelData" not in dataset:
            raise EOFError("it ends before its pixels do")
        syntax = dataset.file_meta.TransferSyntaxUID
        if not syntax.is_compressed:
            yield from pydicom.pixels.iter_pixels(dataset, raw=True)
            return
        if syntax not in _CODECS and syntax != uid.RLELossless:
            raise InputError(f"{path} is compressed as {syntax.name}. Export the series uncompressed.")
        frames = generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1))
        yield from (_decompress(frame, dataset) for frame in frames)


def _decompress(frame: bytes, dataset: Dataset) -> np.ndarray:
    """Decode with imagecodecs, which frees the interpreter lock and is faster than pydicom's plug-ins."""
    syntax, size = dataset.file_meta.TransferSyntaxUID, dataset.BitsAllocated // 8
    if syntax == uid.RLELossless:
        pixels = np.frombuffer(imagecodecs.dicomrle_decode(frame, f"<u{size}"), f"<u{size}")
    elif b"\xff\xd9" not in frame[-16:] and b"\xff\xd9" not in frame.rstrip(b"\0")[-2:]:
        raise EOFError("its compressed pixels end early")  # libjpeg would fill in the rest.
    else:
        pixels = getattr(imagecodecs, _CODECS[syntax])(frame)
    unused = dataset.BitsAllocated - dataset.BitsStored
    typed = pixels.astype(f"{'i' if dataset.PixelRepresentation else 'u'}{size}")
    return (typed << unused >> unused).reshape(dataset.Rows, dataset.Columns)
