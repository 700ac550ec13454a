"""Writing a DICOM RT Structure Set."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from ctcrf import __version__
from ctcrf.boxes import bounding_box
from ctcrf.io.contours import outlines
from ctcrf.io.references import PATIENT_AND_STUDY, concept, label_text, source_headers
from ctcrf.io.series import Series
from ctcrf.io.slices import Slice, lenient
from ctcrf.structures import Structure
from ctcrf.volume import Volume

_CONTOUR_DATA = Tag("ContourData")
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def write_rtstruct(labels: Volume, path: Path, structures: Sequence[Structure], series: Series) -> None:
    """Write each structure as closed contours on the original slices of `series`."""
    planes = series.to_slices(labels)
    with lenient():
        source = source_headers(series)[0]
        result = _identity(source)
        result.ReferencedFrameOfReferenceSequence = [_frame_of_reference(series)]
        result.StructureSetROISequence = [_region(structure, source) for structure in structures]
        result.RTROIObservationsSequence = [_observation(structure) for structure in structures]
        result.ROIContourSequence = []
        for structure in structures:
            item = _item(ReferencedROINumber=structure.label, ROIDisplayColor=list(structure.color))
            if contours := list(_contours(planes, structure.label, series)):
                item.ContourSequence = contours
            result.ROIContourSequence.append(item)
        result.save_as(path, enforce_file_format=True)


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _identity(source: Dataset) -> Dataset:
    now = datetime.now()
    result = _item(
        **{keyword: source.get(keyword) for keyword in PATIENT_AND_STUDY},
        SpecificCharacterSet=source.SpecificCharacterSet,
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(None),
        StudyInstanceUID=source.StudyInstanceUID,
        FrameOfReferenceUID=source.FrameOfReferenceUID,
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=901,
        SeriesDescription="ctcrf contours, research use only",
        InstanceNumber=1,
        OperatorsName="",
        Manufacturer="ctcrf",
        SoftwareVersions=__version__,
        StructureSetLabel="ctcrf",
        StructureSetDate=now.strftime("%Y%m%d"),
        StructureSetTime=now.strftime("%H%M%S"),
        ApprovalStatus="UNAPPROVED",
    )
    if "IssuerOfPatientID" in source:
        result.IssuerOfPatientID = source.IssuerOfPatientID
    result.file_meta = FileMetaDataset()
    result.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian  # Explicit VR ends a contour at 64 kB.
    return result


def _image(one: Slice) -> Dataset:
    item = _item(
        ReferencedSOPClassUID=one.header.SOPClassUID, ReferencedSOPInstanceUID=one.header.SOPInstanceUID
    )
    if "PerFrameFunctionalGroupsSequence" in one.header:
        item.ReferencedFrameNumber = one.frame + 1
    return item


def _frame_of_reference(series: Series) -> Dataset:
    images = _item(SeriesInstanceUID=series.uid, ContourImageSequence=[_image(one) for one in series.slices])
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=series.header.StudyInstanceUID,
        RTReferencedSeriesSequence=[images],
    )
    return _item(FrameOfReferenceUID=series.header.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _region(structure: Structure, source: Dataset) -> Dataset:
    return _item(
        ROINumber=structure.label,
        ReferencedFrameOfReferenceUID=source.FrameOfReferenceUID,
        ROIName=label_text(structure.name),
        ROIGenerationAlgorithm="AUTOMATIC",
    )


def _observation(structure: Structure) -> Dataset:
    coded_type = concept(structure.type)
    if structure.modifier:
        coded_type.SegmentedPropertyTypeModifierCodeSequence = [concept(structure.modifier)]
    return _item(
        ObservationNumber=structure.label,
        ReferencedROINumber=structure.label,
        SegmentedPropertyCategoryCodeSequence=[concept(structure.category)],
        RTROIIdentificationCodeSequence=[coded_type],
        RTROIInterpretedType="ORGAN",
        ROIInterpreter="",
    )


def _contours(planes: np.ndarray, label: int, series: Series) -> Iterator[Dataset]:
    for plane, one in zip(planes, series.slices, strict=True):
        mask = plane == label
        if (box := bounding_box(mask[None])) is None:
            continue
        image = _image(one)
        for polygon in outlines(mask[box[1:]]):
            points = one.position + np.add(polygon, (box[1].start, box[2].start)) @ one.axes[::-1]
            contour = _item(
                ContourImageSequence=[image],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            # Ready-made text spares pydicom an object for each of millions of numbers.
            text = "\\".join(map(str, points.round(4).ravel().tolist())).encode()
            text += b" " * (len(text) % 2)
            contour[_CONTOUR_DATA] = RawDataElement(_CONTOUR_DATA, "DS", len(text), text, 0, True, True)
            contour.set_original_encoding(True, True, "iso8859")
            yield contour
