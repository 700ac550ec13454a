"""The regular grid for a stack of parallel slices, which may be tilted or unevenly spaced."""

import math
from dataclasses import dataclass

import numpy as np

from ctcrf.parallel import thread_map

_LOBES = 3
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
        """Interpolate (n, rows, columns) slices onto the grid, with `fill` where none reaches.

        Within a slice, a Lanczos kernel keeps thin cortex sharp. Between slices, interpolation is linear.
        """
        if self.regular:
            return slices
        out = np.empty(self.shape, slices.dtype)
        places = np.interp(np.arange(len(out)), self.starts[:, 0], np.arange(len(slices)))

        def placed(n: int) -> np.ndarray:
            plane = np.subtract(slices[n], fill, dtype=np.float32)
            moved = _shifted(
                _shifted(plane, self.starts[n, 1], self.shape[1]).T, self.starts[n, 2], self.shape[2]
            )
            return moved.T.clip(min(plane.min(), 0), plane.max()) + fill

        def interpolate(k: int) -> None:
            below, beyond = divmod(round(float(places[k]), 2), 1)
            plane = placed(int(below))
            if beyond:
                plane += beyond * (placed(int(below) + 1) - plane)
            out[k] = plane if out.dtype.kind == "f" else np.rint(plane)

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


def _shifted(plane: np.ndarray, start: float, rows: int) -> np.ndarray:
    """Move a plane's first row to the fractional row `start` of one with `rows` rows, 0 elsewhere."""
    whole = abs(start - round(start)) < 0.01
    offsets = np.array([round(start)]) if whole else np.arange(1 - _LOBES, _LOBES + 1) + math.floor(start)
    weights = np.sinc(offsets - start) * np.sinc((offsets - start) / _LOBES)
    margin = 2 * _LOBES
    out = np.zeros((rows + 2 * margin, plane.shape[1]), np.float32)
    for offset, weight in zip(offsets + margin, (weights / weights.sum()).tolist(), strict=True):
        out[offset : offset + len(plane)] += weight * plane
    return out[margin:-margin]
