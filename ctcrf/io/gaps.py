"""Telling a series that lacks slices, or repeats them, from one that is merely unevenly spaced."""

from collections.abc import Sequence

import numpy as np

from ctcrf.errors import InputError
from ctcrf.io.slices import Slice
from ctcrf.io.stack import normal

SAME_PLACE_MM = 0.01


def heights(slices: Sequence[Slice]) -> np.ndarray:
    """Return how far each slice lies along their common normal."""
    return np.array([one.position for one in slices]) @ normal(slices[0].axes)


def check_complete(slices: Sequence[Slice], name: str) -> None:
    """Refuse sorted slices that repeat a place or leave a gap. A change of step that lasts is no gap."""
    if len(slices) < 2:
        raise InputError(f"A 3D scan is needed, but series {name} has one slice. Give all its slices.")
    steps = np.diff(heights(slices))
    if (repeats := np.flatnonzero(steps <= SAME_PLACE_MM)).size:
        raise InputError(
            f"Series {name} has different slices at one position ({_pair(slices, repeats[0])}): "
            "it is dynamic or has several phases. Export one phase or time frame."
        )
    if len(steps) > 1 and (gaps := np.flatnonzero(_gaps(slices, steps))).size:
        usual = np.quantile(steps, 0.5, method="lower")
        raise InputError(
            f"Series {name} has a slice missing between {_pair(slices, gaps[0])}: they lie "
            f"{steps[gaps[0]]:.3g} mm apart, where {usual:.3g} mm is usual. Copy or export it again."
        )


def _pair(slices: Sequence[Slice], first: int) -> str:
    return f"{slices[first].path.name} and {slices[first + 1].path.name}"


def _gaps(slices: Sequence[Slice], steps: np.ndarray) -> np.ndarray:
    """Mark steps that stand out from those around them, unless unbroken numbering explains them."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 4, constant_values=steps[[1, -2]]), 9)
    before, after = around[:, :4].min(axis=1), around[:, 5:].min(axis=1)
    long = steps > 1.5 * np.maximum(before, after)
    numbers = [one.header.get("InstanceNumber") for one in slices]
    counted = [one.frame + (n if isinstance(n, int) else 0) for one, n in zip(slices, numbers, strict=True)]
    skips = np.abs(np.diff(counted)) > 1
    otherwise_even = long.sum() <= 2 and np.ptp(steps[~long]) < 0.1 * steps.min()
    return long & (skips | otherwise_even | (steps > 5 * np.median(steps)))
