"""What DICOM results take over from the series that they refer to."""

from copy import deepcopy

from highdicom.sr import CodedConcept
from pydicom import Dataset

from ctcrf.io.series import Series
from ctcrf.structures import Code

PATIENT_AND_STUDY = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
)
"""Attributes that a result must have, if only empty, and that anonymisers often remove."""


def source_headers(series: Series) -> list[Dataset]:
    """Return one header for each file of a series. The first is completed, and has its text in Unicode."""
    headers = list({one.path: one.header for one in series.slices}.values())
    first = deepcopy(headers[0])
    first.decode()
    first.SpecificCharacterSet = "ISO_IR 192"
    for keyword in PATIENT_AND_STUDY:
        if keyword not in first:
            setattr(first, keyword, "")
    return [first, *headers[1:]]


def concept(code: Code) -> CodedConcept:
    """Turn a SNOMED CT code into an item of a DICOM code sequence."""
    return CodedConcept(code.value, "SCT", code.meaning)


def label_text(name: str) -> str:
    """Fit a name into a DICOM long string: one line, no backslash, 64 bytes."""
    return " ".join(name.replace("\\", "/").split()).encode(errors="replace")[:64].decode(errors="ignore")
