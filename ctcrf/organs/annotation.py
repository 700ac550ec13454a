"""What the user has said about a scan."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ctcrf.boxes import Box, copy_filled, filled_planes
from ctcrf.errors import InputError
from ctcrf.orientation import PLANES, canonical, plane_axis, turn_index
from ctcrf.placing import place
from ctcrf.structures import PAINTED_BACKGROUND
from ctcrf.volume import Image, Volume, as_volume

Slice = tuple[str, int]
"""A plane's name, and an index into the input's array along `plane_axis`."""


@dataclass(frozen=True)
class Known:
    """Labels on a canonical grid.

    Attributes:
        labels: uint8: 0 where unknown, and 255 for background.
        complete: For each axis, the ascending indices of the slices in which every voxel is known.
    """

    labels: np.ndarray
    complete: tuple[list[int], ...] = ([], [], [])

    def crop(self, box: Box) -> "Known":
        """Copy a block."""
        pairs = zip(self.complete, box, strict=True)
        complete = tuple([n - side.start for n in at if side.start <= n < side.stop] for at, side in pairs)
        return Known(self.labels[box].copy(), complete)

    def equals(self, other: "Known") -> bool:
        """Say whether the two say the same."""
        return self.complete == other.complete and np.array_equal(self.labels, other.labels)


def checked_labels(array: np.ndarray) -> np.ndarray:
    """Copy labels as uint8, refusing values that are none."""
    with np.errstate(invalid="ignore"):
        copy = copy_filled(array, np.zeros(array.shape, np.uint8))
    if array.dtype != np.uint8 and not all(map(np.array_equal, copy, array)):
        raise InputError(
            f"Labels must be whole numbers from 0 to 255, not values from {array.min()} to {array.max()}. "
            "Is this a label map?"
        )
    return copy


def checked_slices(slices: Iterable[Slice], grid: Volume) -> list[Slice]:
    """Sort slices and drop repeats, refusing one that is not in the scan."""
    result = sorted({(str(plane), int(index)) for plane, index in slices})
    for plane, index in result:
        count = grid.shape[plane_axis(grid, plane)]
        if not 0 <= index < count:
            raise InputError(f"There is no {plane} slice {index}: the scan has slices 0 to {count - 1}.")
    return result


def labelled_slices(labels: Volume, plane: str) -> list[Slice]:
    """Return the slices of `plane` that hold any label."""
    indices = filled_planes(np.moveaxis(labels.array, plane_axis(labels, plane), 0))
    return [(plane, index) for index in indices.tolist()]


def to_known(labels: Volume, slices: Iterable[Slice]) -> Known:
    """Turn labels to the canonical orientation, and make the zeros of complete slices background."""
    array = copy_filled(canonical(labels).array)
    complete: tuple[list[int], ...] = ([], [], [])
    for plane, index in slices:
        axis, turned = PLANES.index(plane), turn_index(labels, plane, index)
        section = np.moveaxis(array, axis, 0)[turned]
        section[section == 0] = PAINTED_BACKGROUND
        complete[axis].append(turned)
    return Known(array, tuple(sorted(indices) for indices in complete))


def placed(labels: Volume, grid: Volume, plane: str = "axial") -> np.ndarray:
    """Copy labels onto a scan's grid by their geometry. No slice of `plane` is lost for being thinner."""
    labels = labels.with_array(checked_labels(labels.array))
    if labels.same_grid(grid):
        return labels.array
    axis = plane_axis(labels, plane)
    stretch = np.ones(4)
    stretch[2 - axis] = grid.spacing[2 - plane_axis(grid, plane)] / labels.spacing[2 - axis]
    pieces = []
    for _, index in labelled_slices(labels, plane) if stretch.max() > 1.01 else []:
        thin = labels.crop(tuple(slice(index, index + 1) if n == axis else slice(None) for n in range(3)))
        pieces.append((Volume(thin.array, thin.affine * stretch), 0))
    result, thickened = (place(some, grid)[0] for some in ([(labels, 0)], pieces))
    for _, index in set(labelled_slices(thickened, plane)) - set(labelled_slices(result, plane)):
        at = (slice(None),) * plane_axis(grid, plane) + (index,)
        result.array[at] = thickened.array[at]
    if labels.array.any() and not result.array.any():
        raise InputError("The labels lie outside the CT. Check that both are of the same scan.")
    return result.array


def gather(
    scan: Volume, slices: "Image | None", strokes: "Image | None", plane: str
) -> tuple[Volume | None, list[Slice]]:
    """Join a user's complete slices and strokes on the scan's grid, and list the complete slices."""
    plane_axis(scan, plane)
    labels, complete = None, []
    for name, image in (("slices", slices), ("strokes", strokes)):
        if image is None:
            continue
        array = placed(as_volume(image), scan, plane)
        if not array.any():
            raise InputError(
                f"The {name} are empty: no voxel has a label. Leave them out to segment automatically."
            )
        labels = scan.with_array(array if labels is None else np.where(array > 0, array, labels.array))
        if name == "slices":
            complete = labelled_slices(labels, plane)
            _check_plane(labels, plane, complete)
    return labels, complete


def _check_plane(labels: Volume, plane: str, complete: list[Slice]) -> None:
    """Refuse slices that were drawn in another plane: their zeros would wipe out all between them."""
    for other in PLANES:
        drawn = [index for _, index in labelled_slices(labels, other)] if len(complete) > 8 else []
        step_mm = labels.spacing[2 - plane_axis(labels, other)]
        runs = np.split(drawn, np.flatnonzero(np.diff(drawn) > 1) + 1)
        if other != plane and drawn and max(map(len, runs)) <= max(4 / step_mm, 1):
            raise InputError(
                f"These slices were drawn in the {other} plane, not the {plane}. Choose the plane {other}."
            )


def impose(result: np.ndarray, known: np.ndarray) -> None:
    """Write known labels into a result."""
    for k in filled_planes(known):
        np.copyto(result[k], known[k] * (known[k] != PAINTED_BACKGROUND), where=known[k] != 0)
