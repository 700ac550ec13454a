"""The regular grid for a stack of parallel slices, which may be tilted or unevenly spaced."""

from dataclasses import dataclass

import numpy as np

from ctcrf.parallel import thread_map

_TOLERANCE = 0.1
"""Slices that lie within this share of a voxel of a regular grid are taken to lie on it."""


@dataclass(frozen=True, eq=False)
class Stack:
    """Slices, and the grid with perpendicular axes and even steps that covers them.

    Attributes:
        shape: The grid's voxel counts along (k, j, i).
        affine: The grid's matrix from (i, j, k, 1) to LPS millimetres.
        starts: Where each slice's first pixel lies on the grid, as (n, 3) fractional [k, j, i].
        plane: Rows and columns of a slice.
        regular: Whether the slices are the grid's planes.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    starts: np.ndarray
    plane: tuple[int, int]
    regular: bool

    @classmethod
    def fit(cls, positions: np.ndarray, axes: np.ndarray, plane: tuple[int, int]) -> "Stack":
        """Fit the grid to slice `positions` (n, 3), which ascend along the normal of `axes` (2, 3)."""
        affine = np.eye(4)
        affine[:3] = np.column_stack([*axes, normal(axes), positions[0]])
        starts = np.linalg.solve(affine[:3, :3], (positions - positions[0]).T).T[:, ::-1]
        count, span = len(starts), starts[-1, 0]
        even = np.abs(starts[:, 0] / span * (count - 1) - np.arange(count)).max() <= _TOLERANCE
        regular = bool(even and np.abs(starts[:, 1:]).max() <= _TOLERANCE)
        if not even:
            # The finest step in common use keeps all detail; a single odd one must not multiply the slices.
            step = np.quantile(np.diff(starts[:, 0]), 0.1, method="higher")
            count = min(round(span / step), 8 * count) + 1
        affine[:3, 2] *= span / (count - 1)
        starts[:, 0] = np.arange(count) if even else starts[:, 0] * (count - 1) / span
        low = np.floor(starts.min(axis=0) + _TOLERANCE)
        high = np.ceil(starts.max(axis=0) - _TOLERANCE)
        affine[:3, 3] += affine[:3, :3] @ low[::-1]
        rows, columns = (high - low)[1:].astype(int) + plane
        return cls((count, int(rows), int(columns)), affine, starts - low, plane, regular)

    def to_grid(self, slices: np.ndarray, fill: float) -> np.ndarray:
        """Interpolate (n, rows, columns) slices linearly onto the grid, with `fill` where none reaches."""
        if self.regular:
            return slices
        out = np.empty(self.shape, slices.dtype)
        places = np.interp(np.arange(len(out)), self.starts[:, 0], np.arange(len(slices)))

        def interpolate(k: int) -> None:
            total = np.zeros(self.shape[1:], np.float32)
            for n, along in _taps(places[k]):
                above_fill = np.subtract(slices[n], fill, dtype=np.float32)
                for j, down in _taps(self.starts[n, 1]):
                    for i, across in _taps(self.starts[n, 2]):
                        target = total[j : j + self.plane[0], i : i + self.plane[1]]
                        target += along * down * across * above_fill[: len(target), : target.shape[1]]
            out[k] = total + fill if out.dtype.kind == "f" else np.rint(total + fill)

        thread_map(interpolate, range(len(out)))
        return out

    def to_slices(self, labels: np.ndarray) -> np.ndarray:
        """Give each pixel of the slices the nearest label on the grid."""
        if self.regular:
            return labels
        rows, columns = self.plane
        return np.stack(
            [labels[k, j : j + rows, i : i + columns] for k, j, i in np.rint(self.starts).astype(int)]
        )


def normal(axes: np.ndarray) -> np.ndarray:
    """Return the unit vector perpendicular to a slice's two `axes`."""
    vector = np.cross(axes[0], axes[1])
    return vector / np.linalg.norm(vector)


def _taps(place: float) -> list[tuple[int, float]]:
    """Return the whole indices around a fractional one, with their weights."""
    if abs(place - round(place)) < 0.01:
        return [(max(round(place), 0), 1.0)]
    below, beyond = divmod(max(float(place), 0.0), 1)
    return [(int(below), 1 - beyond), (int(below) + 1, beyond)]
