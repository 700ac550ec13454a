"""DICOM Segmentation objects, in both directions."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.uid import generate_uid

from ctcrf import __version__
from ctcrf.boxes import bounding_box
from ctcrf.errors import InputError
from ctcrf.io.naming import Segment
from ctcrf.io.references import concept, label_text, source_headers
from ctcrf.io.series import Series
from ctcrf.io.slices import Slice, decoding, frame_slice, lenient, read_dataset, stored_frames
from ctcrf.io.stack import normal
from ctcrf.structures import Code, Structure
from ctcrf.volume import Volume


def write_seg(labels: Volume, path: Path, structures: Sequence[Structure], series: Series) -> None:
    """Write a binary SEG whose frames lie on, and refer to, the original slices of `series`."""
    numbers = np.zeros(256, np.uint8)
    numbers[[structure.label for structure in structures]] = np.arange(1, len(structures) + 1)
    with lenient():
        sources = source_headers(series)
        highdicom.seg.Segmentation(
            source_images=sources,
            pixel_array=_source_frames(numbers[series.to_slices(labels)], series, sources),
            segmentation_type="BINARY",
            segment_descriptions=[_description(n, structure) for n, structure in enumerate(structures, 1)],
            series_instance_uid=generate_uid(None),
            series_number=900,
            sop_instance_uid=generate_uid(None),
            instance_number=1,
            manufacturer="ctcrf",
            manufacturer_model_name="ctcrf",
            software_versions=__version__,
            device_serial_number="none",
            omit_empty_frames=series.regular,
            series_description="ctcrf segmentation, research use only",
        ).save_as(path)


def read_segments(path: Path) -> list[Segment]:
    """Read the segments of a binary, fractional or label-map SEG."""
    with lenient(), decoding(path):
        header = read_dataset(path)
        if header is None or "SegmentSequence" not in header:
            raise InputError(f"{path} is no label file. Give a .seg.nrrd, a label map or a DICOM SEG.")
        planes = [frame_slice(path, header, frame) for frame in range(int(header.NumberOfFrames))]
        affine, starts, depths = _grid(header, planes)
        pieces = defaultdict(list)
        for frame, (start, depth, pixels) in enumerate(zip(starts, depths, stored_frames(path), strict=True)):
            for number, mask in _masks(header, frame, pixels):
                if box := bounding_box(mask[None]):
                    block = np.repeat(mask[None][box], depth, axis=0)
                    pieces[number].append((start + [span.start for span in box], block))
        return [
            Segment(*_look(item), _joined(pieces[item.SegmentNumber], affine))
            for item in header.SegmentSequence
            if item.SegmentNumber
        ]


def _source_frames(slices: np.ndarray, series: Series, sources: Sequence[Dataset]) -> np.ndarray:
    """Order slices as the frames of their source, which is one multi-frame file or one file for each."""
    if "PerFrameFunctionalGroupsSequence" not in sources[0]:
        return slices
    frames = np.zeros((int(sources[0].NumberOfFrames), *slices.shape[1:]), np.uint8)
    frames[[one.frame for one in series.slices]] = slices
    return frames


def _description(number: int, structure: Structure) -> highdicom.seg.SegmentDescription:
    method = highdicom.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=label_text(structure.name),
        segmented_property_category=concept(structure.category),
        segmented_property_type=concept(structure.type),
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence("ctcrf", method, __version__),
        display_color=highdicom.color.CIELabColor.from_rgb(*structure.color),
    )
    if structure.modifier:
        coded_type = description.SegmentedPropertyTypeCodeSequence[0]
        coded_type.SegmentedPropertyTypeModifierCodeSequence = [concept(structure.modifier)]
    return description


def _look(item: Dataset) -> tuple[str, tuple[Code, ...], tuple[int, int, int]]:
    """Return a segment's name, codes and colour."""
    coded = list(item.get("SegmentedPropertyTypeCodeSequence") or [])[:1]
    for holder in (*coded, item):  # Older writers put the modifier beside the type, not in it.
        coded += holder.get("SegmentedPropertyTypeModifierCodeSequence") or []
    codes = tuple(Code(str(code.get("CodeValue", "")), str(code.get("CodeMeaning", ""))) for code in coded)
    lab = item.get("RecommendedDisplayCIELabValue")
    color = highdicom.color.CIELabColor.from_dicom_value(lab).to_rgb(clip=True) if lab else (128, 174, 128)
    return str(item.get("SegmentLabel") or f"Segment {item.SegmentNumber}"), codes, color


def _item(header: Dataset, frame: int, keyword: str) -> Dataset:
    groups = [
        header.PerFrameFunctionalGroupsSequence[frame],
        *header.get("SharedFunctionalGroupsSequence", []),
    ]
    return next(group[keyword].value[0] for group in groups if keyword in group)


def _grid(header: Dataset, planes: Sequence[Slice]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a grid's matrix, each frame's first [k, j, i] on it, and how many of its planes each fills.

    Empty frames may be left out. So a frame has its declared thickness, unless there is one for every source
    image: then each reaches halfway to the next, as uneven slices need.
    """
    axes, origin = planes[0].axes, planes[0].position
    affine = np.eye(4)
    affine[:3] = np.column_stack([*axes, normal(axes), origin])
    places = np.linalg.solve(affine[:3, :3], np.transpose([plane.position - origin for plane in planes])).T[
        :, ::-1
    ]
    heights, level = np.unique(places[:, 0].round(2), return_inverse=True)
    measures = _item(header, 0, "PixelMeasuresSequence")
    declared = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 1))
    gaps = np.diff(heights)
    sources = sum(
        len(item.get("ReferencedInstanceSequence", [])) for item in header.get("ReferencedSeriesSequence", [])
    )
    if 1 < sources == len(heights):
        step, below, above = gaps.min(), np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    else:
        step = gaps.min(initial=declared)
        below = above = np.full(len(heights), step)
    multiples = np.rint(gaps / step)
    if np.abs(gaps / step - multiples).max(initial=0) > 0.1:
        step = max(step / 3, 0.3)
    elif len(gaps):
        step = np.ptp(places[:, 0]) / multiples.sum()
    first, end = (np.ceil((heights + reach / 2) / step)[level] for reach in (-below, above))
    affine[:3, 2] *= step
    return (
        affine,
        np.column_stack([first, places[:, 1:].round()]).astype(int),
        (end - first).clip(1).astype(int),
    )


def _joined(pieces: Sequence[tuple[np.ndarray, np.ndarray]], affine: np.ndarray) -> Volume | None:
    """Put blocks, each with its first [k, j, i] on a grid, into one mask."""
    if not pieces:
        return None
    low = np.min([start for start, _ in pieces], axis=0)
    mask = np.zeros(np.max([start + block.shape for start, block in pieces], axis=0) - low, bool)
    for start, block in pieces:
        mask[tuple(map(slice, start - low, start - low + block.shape))] |= block
    return Volume(mask, affine).with_block(mask, low)


def _masks(header: Dataset, frame: int, pixels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    if header.SegmentationType == "LABELMAP":
        return [(number, pixels == number) for number in np.unique(pixels).tolist() if number]
    least = header.MaximumFractionalValue / 2 if header.SegmentationType == "FRACTIONAL" else 1
    return [(_item(header, frame, "SegmentIdentificationSequence").ReferencedSegmentNumber, pixels >= least)]
