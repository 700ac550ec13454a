"""The entrance for every scan: check that it is a CT in Hounsfield units, and put it in one form."""

import numpy as np

from ctcrf.errors import InputError
from ctcrf.limits import check_geometry
from ctcrf.orientation import canonical
from ctcrf.parallel import over_slabs
from ctcrf.volume import Image, Volume, as_volume

AIR_HU = -1024
_HIGHEST_HU = np.iinfo(np.int16).max
_SAMPLE_VOXELS = 300_000
_ORIGINAL = "Use the original CT, in Hounsfield units."


def check_ct(image: Image, *, allow_windowed: bool = False) -> Volume:
    """Check a CT and view it in `canonical` orientation. Read its voxels through `in_hounsfield`.

    Args:
        image: The scan.
        allow_windowed: Accept values clipped to a soft-tissue window, in which bone is lost.

    Raises:
        InputError: If it is no 3D CT in Hounsfield units. The message names the cause.
    """
    volume = as_volume(image)
    check_geometry(volume.shape, volume.spacing)
    if abs(np.linalg.det(volume.direction)) < 0.5:
        raise InputError("The scan's axes are far from perpendicular. Correct the direction in its header.")
    if volume.array.dtype.kind not in "iuf":
        raise InputError(f"Voxels of type {volume.array.dtype} are not Hounsfield units. {_ORIGINAL}")
    low, high = _value_range(volume.array)
    ct = canonical(volume)
    corners = ct.array[:, :: ct.shape[1] - 1, :: ct.shape[2] - 1]
    padding = high if high > 2000 and (corners == high).mean() > 0.75 else None
    _check_values(_sample(ct.array, padding), low, high, allow_windowed)
    return ct if padding is None else _converted(ct, padding)


def in_hounsfield(block: np.ndarray) -> np.ndarray:
    """Copy part of a checked CT as C-contiguous int16, with padding as air."""
    if block.dtype == np.int16:
        return np.maximum(block, AIR_HU, order="C")
    rounded = np.rint(block, dtype=np.result_type(block, np.float32))
    return rounded.clip(AIR_HU, _HIGHEST_HU, out=rounded).astype(np.int16, order="C")


def prepare_ct(image: Image, *, allow_windowed: bool = False) -> Volume:
    """Do `check_ct`, and `in_hounsfield` for the whole scan.

    A scan that has this form already is not copied, so treat the result as read-only.
    """
    ct = check_ct(image, allow_windowed=allow_windowed)
    if ct.array.dtype == np.int16 and ct.array.flags.c_contiguous and ct.array.min() >= AIR_HU:
        return ct
    return _converted(ct, None)


def _converted(ct: Volume, padding: float | None) -> Volume:
    out = np.empty(ct.shape, np.int16)

    def convert(start: int, stop: int) -> None:
        out[start:stop] = in_hounsfield(ct.array[start:stop])
        if padding is not None:
            out[start:stop][ct.array[start:stop] == padding] = AIR_HU

    over_slabs(convert, len(out), step=4)
    return ct.with_array(out)


def _value_range(array: np.ndarray) -> tuple[float, float]:
    ranges = np.array(over_slabs(lambda a, b: (array[a:b].min(), array[a:b].max()), len(array)), dtype=float)
    if not np.isfinite(ranges).all():
        raise InputError("The scan holds NaN or infinite values. Set those voxels to -1024 (air).")
    return float(ranges.min()), float(ranges.max())


def _sample(array: np.ndarray, padding: float | None) -> np.ndarray:
    step = int(np.ceil((array.size / _SAMPLE_VOXELS) ** (1 / 3)))
    sample = array[::step, ::step, ::step].astype(np.float64).ravel()
    return sample if padding is None else np.where(sample == padding, AIR_HU, sample)


def _share(sample: np.ndarray, low: float, high: float) -> float:
    return np.count_nonzero((sample >= low) & (sample < high)) / max(len(sample), 1)


def _check_values(sample: np.ndarray, low: float, high: float, allow_windowed: bool) -> None:
    """Judge by what every CT of a person has: a peak of soft tissue near 0 HU, and something below it."""
    span = f"The values run from {low:.4g} to {high:.5g}"
    if low > -50 and high <= 255 and not (low < -20 and high > 50):
        scale = (
            "0..1" if low >= 0 and high <= 1.01 else "0..255" if low >= 0 and high > 50 else "a small range"
        )
        raise InputError(f"{span}: they were scaled to {scale} and are not Hounsfield units. {_ORIGINAL}")
    if shift := _known_shift(sample, high):
        raise InputError(
            f"{span}, with soft tissue near {shift}: they are Hounsfield units shifted by {shift}. "
            f"Undo that with --hu-shift {shift}, which subtracts it."
        )
    if _lacks_negative_values(sample, low):
        raise InputError(
            f"{span}, with no air or fat below 0: this is an MR, a PET or a rescaled CT, "
            f"not Hounsfield units. {_ORIGINAL}"
        )
    matter = sample[sample > max(low, -500)]
    if len(matter) > len(sample) / 100 and _share(matter, -200, 200) < 0.08:
        raise InputError(
            f"{span}, with no soft tissue near 0: they are not Hounsfield units. "
            "Use the original CT, or undo a known shift with --hu-shift."
        )
    if not allow_windowed and _is_windowed(sample, low, high):
        raise InputError(
            f"{span} HU: the scan was clipped to a soft-tissue window, in which bone cannot be told from "
            "contrast. Use the original, unclipped CT."
        )


def _known_shift(sample: np.ndarray, high: float) -> int:
    """Return 1024 or -1024 if the values lie that far from Hounsfield units, and otherwise 0."""
    unclipped = sample[sample < high] if high < 1030 else sample
    peak = _share(unclipped, 880, 1130)
    flanks = max(_share(unclipped, 550, 800), _share(unclipped, 1300, 1550))
    air_or_padding = _share(sample, -1100, -900) > 0
    stands_out = peak > 2 * flanks and peak > (0.1 if air_or_padding else 0.01)
    if stands_out and _share(sample, -900, -100) < peak / 50:
        return 1024
    # Shifted down, fat and skin lie below air, soft tissue looks like air, and only dense bone is near 0.
    below_air, near_zero = _share(sample, -1900, -1200), _share(sample, -150, 150)
    if below_air > 0.002 and near_zero < min(_share(sample, -900, -300), _share(sample, -1100, -900) / 6):
        return -1024
    return 0


def _lacks_negative_values(sample: np.ndarray, low: float) -> bool:
    """Tell values that start at zero from a tight crop that holds only muscle and bone."""
    if _share(sample, -np.inf, -20) > 0.01:
        return False
    from_zero = low > -3 and _share(sample, -3, 10) > 0.005
    return from_zero or _share(sample, -3, 3) > 0.15 or _share(sample, 10, 100) < 0.3


def _is_windowed(sample: np.ndarray, low: float, high: float) -> bool:
    """Look for a pile of voxels at a floor far above air, or at a ceiling below cortical bone."""
    if high >= 600:
        return False
    at_floor = low > -300 and _share(sample, low, low + 1) > 0.1 and _share(sample, low + 1, low + 20) > 0
    under_ceiling = _share(sample, high - 20, high - 0.5)
    return at_floor or (high >= 150 and 0 < under_ceiling < 2 * _share(sample, high - 0.5, np.inf) > 0.001)
