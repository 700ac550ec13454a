"""The coarse affine alignment by six landmarks, onto the paper's halved working grid."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ctcrf.boxes import CORNERS, bounding_box
from ctcrf.errors import InputError
from ctcrf.grid import resample
from ctcrf.hounsfield import in_hounsfield
from ctcrf.organs.methods import LANDMARKS
from ctcrf.organs.window import RIGHT_KIDNEY
from ctcrf.parallel import over_slabs
from ctcrf.placing import carry
from ctcrf.volume import Volume

SHAPE = (75, 200, 150)
"""Half of the paper's 150 slices of 400 rows and 300 columns."""
_HEIGHTS = np.array([0.97, 0.03]) * (SHAPE[0] - 1)
_IN_PLANE = np.array([[0.5, 0.04], [0.5, 0.96], [0.04, 0.5], [0.96, 0.5]]) * (np.array(SHAPE[1:]) - 1)


def checked_landmarks(landmarks: ArrayLike) -> np.ndarray:
    """Return six LPS points as an array, refusing ones that cannot be what `LANDMARKS` lists."""
    order = ", ".join(LANDMARKS)
    try:
        points = np.array(landmarks, float).reshape(6, 3)
    except (TypeError, ValueError) as error:
        raise InputError(f"Six landmarks of three LPS coordinates each are needed: {order}.") from error
    top, bottom, right, left, front, back = points
    spans = np.array([top[2] - bottom[2], left[0] - right[0], back[1] - front[1]])
    if not (np.isfinite(points).all() and (spans > 20).all()):
        raise InputError(
            f"The landmarks are out of order or too close together. Give them in LPS mm as {order}."
        )
    return points


def find_landmarks(ct: Volume, organs: Volume) -> np.ndarray:
    """Place the six landmarks on a canonical scan, given rough organ labels on any canonical grid."""
    box = bounding_box(organs.array)
    if box is None:
        raise InputError("No organ was found by which to align the scan. Give the six landmarks.")
    middle = [(side.start + side.stop - 1) / 2 for side in box]
    top, bottom = organs.to_world([[box[0].stop - 0.5, *middle[1:]], [box[0].start - 0.5, *middle[1:]]])
    kidney = bounding_box(organs.array == RIGHT_KIDNEY)
    centre = ct.to_index(organs.to_world([kidney[0].stop - 1 if kidney else middle[0], *middle[1:]]))
    k, row, column = np.clip(np.rint(centre), 0, np.array(ct.shape) - 1).astype(int)
    smoothed = ndimage.gaussian_filter(
        in_hounsfield(ct.array[k]).clip(-125, 100).astype("f4"), 2 / ct.spacing[1::-1]
    )
    pieces, _ = ndimage.label(smoothed > -55)
    trunk = [box for box in ndimage.find_objects(pieces) if _spans(box, row, column, ct)]
    low = np.min([[side.start for side in box] for box in trunk] or [[0, 0]], axis=0)
    high = np.max([[side.stop for side in box] for box in trunk] or [list(ct.shape[1:])], axis=0)
    j, i = (low + high) / 2
    return np.vstack(
        [top, bottom, ct.to_world([[k, j, low[1]], [k, j, high[1]], [k, low[0], i], [k, high[0], i]])]
    )


def _spans(box: tuple[slice, ...], row: int, column: int, ct: Volume) -> bool:
    """Tell the trunk's tissue from arms, which lie aside, and from the table, which is flat."""
    sizes = [(side.stop - side.start) * step for side, step in zip(box, ct.spacing[1::-1], strict=True)]
    gaps = [
        max(s.start - at, at - s.stop) * step
        for s, at, step in zip(box, (row, column), ct.spacing[1::-1], strict=True)
    ]
    return min(sizes) > 40 and max(gaps) < 70


def aligned_grid(landmarks: np.ndarray) -> Volume:
    """Return the empty working grid: its slices span the first two points, and its rows the other four."""
    across = np.linalg.lstsq(np.column_stack([_IN_PLANE[:, ::-1], np.ones(4)]), landmarks[2:, :2])[0].T
    affine = np.eye(4)
    affine[:2, [0, 1, 3]] = across
    affine[2, 2:] = np.polyfit(_HEIGHTS, landmarks[:2, 2], 1)
    return Volume(np.zeros(SHAPE, np.uint8), affine)


def align(ct: Volume, grid: Volume, range_hu: tuple[float, float]) -> np.ndarray:
    """Interpolate a scan linearly onto the working grid, within an intensity range."""
    corners = ct.to_index(grid.to_world(CORNERS * grid.shape))
    low, high = np.maximum(corners.min(0) - 3, 0).astype(int), (corners.max(0) + 3).astype(int)
    if (low >= np.minimum(high, ct.shape)).any():
        raise InputError("The landmarks lie outside the scan. Give them in LPS millimetres.")
    part = ct.crop(tuple(map(slice, low, high)))
    limits = np.array(range_hu, np.int16)
    coarse = resample(
        part, np.maximum(part.spacing, grid.spacing.min()), lambda slices: in_hounsfield(slices).clip(*limits)
    )

    def slab(start: int, stop: int) -> np.ndarray:
        return carry(coarse, grid.crop(np.s_[start:stop, :, :]), 1, range_hu[0])

    return np.concatenate(over_slabs(slab, grid.shape[0]))
