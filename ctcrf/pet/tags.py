"""What DICOM headers say about a study: tube voltage, frame of reference, and whether a PET is corrected."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from ctcrf.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

State: TypeAlias = Literal["corrected", "uncorrected"]
STATES: tuple[State, ...] = ("corrected", "uncorrected")

_SAYS_UNCORRECTED = re.compile(r"(?<![a-z])(nac|(non?|not|un)[ _-]?(ac|ctac|att\w*|corr\w*))(?![a-z])", re.I)


def tube_voltage(headers: Sequence[Dataset]) -> float | None:
    """Return the CT's tube voltage, or None if the headers do not give one."""
    voltages = sorted({float(header.KVP) for header in headers if header.get("KVP")})
    if len(voltages) > 1:
        listed = " and ".join(f"{kvp:g}" for kvp in voltages)
        raise InputError(f"The CT's slices were taken at {listed} kVp; give the voltage to use (--kvp).")
    return voltages[0] if voltages else None


def tagged_state(header: Dataset) -> State | None:
    """Say whether a PET is corrected for attenuation, or None if its tags leave that open.

    ATTN in Corrected Image is not enough: some scanners list it for uncorrected series too. Those have
    no calibrated units, no scatter correction and no attenuation correction method.
    """
    corrections = header.get("CorrectedImage")
    if not corrections:
        return None
    calibrated = header.get("Units") in ("BQML", "GML")
    named_uncorrected = bool(_SAYS_UNCORRECTED.search(header.get("SeriesDescription") or ""))
    method = (header.get("AttenuationCorrectionMethod") or "").strip().upper() not in ("", "NONE")
    if "ATTN" not in corrections:
        return None if calibrated and method and not named_uncorrected else "uncorrected"
    if calibrated or "SCAT" in corrections:
        return None if named_uncorrected else "corrected"
    return "uncorrected" if named_uncorrected or (header.get("Units") == "PROPCNTS" and not method) else None


def settle_state(headers: Sequence[Dataset], given: State | None) -> State:
    """Combine the tags with what the user says. Neither a guess nor a contradiction is accepted."""
    if given not in (None, *STATES):
        raise InputError(f"The PET's state must be 'corrected' or 'uncorrected', not {given!r}.")
    tagged = tagged_state(headers[0]) if headers else None
    if tagged and given and tagged != given:
        raise InputError(
            f"The PET was given as {given}, but its Corrected Image and Units tags show that it is {tagged}."
        )
    if state := tagged or given:
        return state
    source = "The PET's tags do not show" if headers else "The PET has no DICOM tags to show"
    raise InputError(f"{source} whether it is corrected for attenuation; say which it is (--pet-state).")


def check_same_frame(ct: Sequence[Dataset], pet: Sequence[Dataset]) -> None:
    """Refuse a PET and a CT whose coordinates are known not to belong together."""
    frames = {headers[0].get("FrameOfReferenceUID") for headers in (ct, pet) if headers} - {None, ""}
    if len(frames) > 1:
        raise InputError(
            "The PET and the CT have different frames of reference, so their positions do not match. "
            "Use the CT of the same scan, or register them and say so (--registered)."
        )
