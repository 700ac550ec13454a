"""The standardised uptake value by body weight, from a PET's DICOM tags."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydicom import Dataset
from pydicom.datadict import dictionary_description
from pydicom.tag import Tag
from pydicom.valuerep import DA, DT, TM

DAY = timedelta(days=1)


class Scale(NamedTuple):
    """Voxel values times `factor` are in `unit`. `note` says why that is not SUV, if it is not."""

    unit: str
    factor: float = 1.0
    note: str = ""


class _Unusable(Exception):
    """A tag is missing or cannot be right."""


def uptake_scale(headers: Sequence[Dataset]) -> Scale:
    """Return the scale to SUV by body weight or, failing that, the PET's own unit and the reason."""
    if not headers:
        return Scale("image units", note="No SUV: the PET has no DICOM tags, so values are in its own units.")
    unit = "Bq/ml" if headers[0].get("Units") == "BQML" else "image units"
    try:
        return Scale("SUVbw", _suv_factor(headers))
    except _Unusable as reason:
        return Scale(unit, note=f"No SUV: {reason}. Values are in {unit}.")


def _suv_factor(headers: Sequence[Dataset]) -> float:
    header = headers[0]
    units = _value(header, "Units")
    if units == "GML" and (header.get("SUVType") or "BW") == "BW":
        return 1.0
    if units == "CNTS" and (factor := _private(header, 0x7053, 0x00, "Philips PET Private Group")):
        return float(factor)
    if units != "BQML":
        raise _Unusable(f"{_name('Units')} is {units} {header.get('SUVType') or ''}".rstrip())
    drug = _value(header, "RadiopharmaceuticalInformationSequence")[0]
    grams = 1000 * _number(header, "PatientWeight", 0.005, 700, "kg")
    becquerels = _number(drug, "RadionuclideTotalDose", 1e5, 2e10, "Bq")
    decay_correction = _value(header, "DecayCorrection")
    if decay_correction == "ADMIN":
        return grams / becquerels
    half_life_s = _number(drug, "RadionuclideHalfLife", 10, 1e8, "s")
    if decay_correction == "START":
        reference = _scan_start(headers, half_life_s)
    elif len({(h.get("AcquisitionTime"), h.get("FrameReferenceTime")) for h in headers}) == 1:
        reference = _moment(header, "Acquisition") + _mean_delay(header, half_life_s)
    else:
        raise _Unusable(f"{_name('DecayCorrection')} is {decay_correction} and the slices differ in time")
    return grams / becquerels * 2 ** (_seconds_since_injection(drug, reference, half_life_s) / half_life_s)


def _scan_start(headers: Sequence[Dataset], half_life_s: float) -> datetime:
    """Return the time to which decay was corrected: the series time, unless reprocessing overwrote it."""
    series = _moment(headers[0], "Series")
    timed = [header for header in headers if header.get("AcquisitionTime")]
    first = min(timed, key=lambda header: _moment(header, "Acquisition"), default=None)
    if first is None or series <= _moment(first, "Acquisition"):
        return series
    if scan := _private(first, 0x0009, 0x0D, "GEMS_PETD_01"):
        return _parse(DT, scan, "GE's scan time").replace(tzinfo=None)
    offset = timedelta(milliseconds=float(first.get("FrameReferenceTime") or 0))
    return _moment(first, "Acquisition") + (_mean_delay(first, half_life_s) - offset if offset else offset)


def _mean_delay(header: Dataset, half_life_s: float) -> timedelta:
    """Return how long into a frame the decaying count rate equals the frame's mean."""
    rate = math.log(2) / half_life_s
    decay = rate * _number(header, "ActualFrameDuration", 1, 1e8, "ms") / 1000
    return timedelta(seconds=math.log(decay / -math.expm1(-decay)) / rate)


def _seconds_since_injection(drug: Dataset, scan: datetime, half_life_s: float) -> float:
    """Use the injection's date where it is plausible; anonymisers often shift the scan's date alone."""
    if stamp := drug.get("RadiopharmaceuticalStartDateTime"):
        injection = _parse(DT, stamp, _name("RadiopharmaceuticalStartDateTime")).replace(tzinfo=None)
        if 0 <= (elapsed := (scan - injection).total_seconds()) <= 10 * half_life_s:
            return elapsed
        clock = injection.time()
    else:
        keyword = "RadiopharmaceuticalStartTime"
        clock = _parse(TM, _value(drug, keyword), _name(keyword))
    if half_life_s > DAY.total_seconds() / 4:
        raise _Unusable(f"a tracer this long-lived needs a valid {_name('RadiopharmaceuticalStartDateTime')}")
    elapsed = ((scan - datetime.combine(scan, clock)) % DAY).total_seconds()
    if elapsed > min(10 * half_life_s, DAY.total_seconds() / 2):
        raise _Unusable(f"the injection time {clock:%H:%M} does not fit the scan time {scan:%H:%M}")
    return elapsed


def _moment(header: Dataset, event: str) -> datetime:
    date = header.get(f"{event}Date") or header.get("SeriesDate") or _value(header, "StudyDate")
    clock = _parse(TM, _value(header, f"{event}Time"), _name(f"{event}Time"))
    return datetime.combine(_parse(DA, date, _name(f"{event}Date")), clock)


def _parse(kind: type, text: Any, name: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise _Unusable(f"{name} cannot be read") from None


def _private(header: Dataset, group: int, element: int, creator: str) -> str | None:
    try:
        value = header.get_private_item(group, element, creator).value
    except KeyError:
        return None
    return value.decode("ascii", "replace").strip("\0 ") if isinstance(value, bytes) else value


def _number(header: Dataset, keyword: str, low: float, high: float, unit: str) -> float:
    value = _parse(float, _value(header, keyword), _name(keyword))
    if not low <= value <= high:
        raise _Unusable(f"{_name(keyword)} is {value:g}, which cannot be in {unit}")
    return value


def _value(header: Dataset, keyword: str) -> Any:
    if not (value := header.get(keyword)):
        raise _Unusable(f"{_name(keyword)} is missing")
    return value


def _name(keyword: str) -> str:
    return f"{dictionary_description(keyword)} {Tag(keyword)}"
