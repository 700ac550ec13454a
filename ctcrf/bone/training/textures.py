"""Random fields, cut from a few large ones so that drawing one costs nothing."""

from functools import cache

import numpy as np
from scipy import ndimage

_SIDE = 128


@cache
def _field(sigma: tuple[float, ...]) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal((_SIDE,) * 3, np.float32)
    field = ndimage.gaussian_filter(noise, sigma, mode="wrap")
    return (field - field.mean()) / field.std()


def texture(rng: np.random.Generator, shape: tuple[int, ...], *sigma: float) -> np.ndarray:
    """Draw a field of unit variance, smooth over `sigma` voxels: one value, or one per axis."""
    field = _field(sigma * (3 // len(sigma)))
    for axis, side in enumerate(shape):
        if side > _SIDE // 2:
            field = field.take(np.arange(side) + rng.integers(_SIDE), axis, mode="wrap")
        else:
            start = rng.integers(_SIDE - side)
            field = field[(slice(None),) * axis + (slice(start, start + side),)]
    return field if rng.random() < 0.5 else -field


def ramp(field: np.ndarray, level: np.ndarray | float, slope: float) -> np.ndarray:
    """Go softly from 0 to 1 where `field` passes `level`."""
    return np.clip((field - level) * slope + 0.5, 0, 1)


def blend(image: np.ndarray, weight: np.ndarray, value: np.ndarray | float) -> None:
    """Move `image` towards `value` by `weight`, in place."""
    image += weight * (value - image)
