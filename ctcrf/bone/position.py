"""Where a supervoxel lies in the body: the spatial prior's features, and the head-and-neck zone."""

import numpy as np
from scipy import ndimage

from ctcrf.bone.working import coarse_shape
from ctcrf.grid import resize_labels
from ctcrf.masks import IN_PLANE, enclosed, grow
from ctcrf.volume import Volume

_ACROSS = (0.0, 0.5, 1.0, 1.5, 2.0)
_BACKWARD = (-1.8, -1.2, -0.6, 0.0, 0.6, 1.2, 1.8)
POSITION_FEATURES = (
    "in the body",
    "tissue around",
    "tissue around, squared",
    *(f"near ({across}, {backward})" for across in _ACROSS for backward in _BACKWARD),
)
_SMALLEST_BRAIN_MM2 = 2500
_BRAIN_TO_C6_MM = 95


def position_features(body: np.ndarray, shape: tuple[int, ...], centroids: np.ndarray) -> np.ndarray:
    """Describe [k, j, i] positions in a grid of `shape` relative to the coarse mask `body`.

    Each axial slice has its own frame: the centre of the body, in units of its standard deviation.
    Bumps on a lattice in that frame, alike on the left and right, let a linear classifier draw a map.
    """
    k, j, i = ((centroids + 0.5) * body.shape / shape).astype(int).T
    frame = []
    for profile, index in ((body.sum(axis=1), i), (body.sum(axis=2), j)):
        weights = ndimage.uniform_filter1d(profile + 1e-3, 9, axis=0)
        places = np.arange(weights.shape[1])
        centre = weights @ places / weights.sum(axis=1)
        spread = np.sqrt((weights * (places - centre[:, None]) ** 2).sum(axis=1) / weights.sum(axis=1)) + 1
        frame.append((index - centre[k]) / spread[k])
    across = np.exp(-((np.abs(frame[0])[:, None] - _ACROSS) ** 2) / (2 * 0.3**2))
    backward = np.exp(-((frame[1][:, None] - _BACKWARD) ** 2) / (2 * 0.36**2))
    bumps = (across[:, :, None] * backward[:, None, :]).reshape(len(k), len(_ACROSS) * len(_BACKWARD))
    around = ndimage.uniform_filter(body[::2, ::2, ::2], (1, 7, 7), np.float32)[k // 2, j // 2, i // 2]
    return np.column_stack([body[k, j, i], around, around**2, bumps])


def find_neck(ct: Volume) -> float:
    """Return the slice index of about C6 in a canonical CT, or infinity if the scan shows no brain.

    The brain is known as a large patch of even soft tissue that bone encloses in an axial slice.
    """
    shape = coarse_shape(ct, (8, 2.5, 2.5))
    hu, steps_mm = resize_labels(ct.array, shape), ct.spacing[::-1] * ct.shape / shape
    inside = enclosed(grow(hu > 200, axes=(1, 2)))
    patches = ndimage.label(inside, IN_PLANE)[0][inside]
    area = np.bincount(patches, minlength=1)
    brain_like = np.bincount(patches, np.abs(hu[inside] - 35) < 55, 1)
    brain = (area * steps_mm[1] * steps_mm[2] > _SMALLEST_BRAIN_MM2) & (brain_like > 0.85 * area)
    slices = np.nonzero(inside)[0][brain[patches]]
    if not len(slices):
        return np.inf
    return float((slices.min() + 0.5) * ct.shape[0] / shape[0] - _BRAIN_TO_C6_MM / ct.spacing[2])
