"""CT scans rendered from skeletons whose own CT is missing."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ctcrf.bone.training.textures import blend, ramp, texture
from ctcrf.boxes import bounding_box
from ctcrf.grid import resample, resize, resize_labels
from ctcrf.hounsfield import AIR_HU
from ctcrf.volume import Volume

_STEP_MM = 1.5


def render_scans(
    skeleton: Volume, organs: Volume | None, count: int, rng: np.random.Generator
) -> Iterator[tuple[Volume, Volume]]:
    """Yield `count` different (CT, bone mask) pairs from one canonical skeleton."""
    box = bounding_box(skeleton.array, 12) or ()
    fraction = resample(skeleton.with_array(skeleton.array.astype(np.int16)).crop(box), _STEP_MM)
    bone = ndimage.gaussian_filter(fraction.array, 0.5) > 0.47
    inside, outside = (ndimage.distance_transform_edt(m, _STEP_MM).astype(np.float32) for m in (bone, ~bone))
    depth = ndimage.gaussian_filter(np.where(bone, inside - _STEP_MM / 2, _STEP_MM / 2 - outside), 0.5)
    bulk = ndimage.gaussian_filter(ndimage.maximum_filter(inside, 9), 2)
    gaps = ramp(ndimage.gaussian_filter(bone.astype(np.float32), 3.5), 0.42, 8)
    organ_map = resize_labels(organs.array[box], bone.shape) if organs else np.zeros(bone.shape, np.uint8)
    for _ in range(count):
        hu = _soft_tissue(rng, outside, organ_map)
        blend(hu, gaps, rng.uniform(40, 115) + 12 * texture(rng, hu.shape, 3))  # Discs and joints.
        _add_bone(rng, hu, depth, bulk)
        hu = ndimage.gaussian_filter(hu, rng.uniform(0.3, 0.6))
        yield fraction.with_array(hu.astype(np.int16)), fraction.with_array(bone.astype(np.uint8))


def _soft_tissue(rng: np.random.Generator, to_bone_mm: np.ndarray, organs: np.ndarray) -> np.ndarray:
    shape = to_bone_mm.shape
    hu = rng.uniform(-120, -85) + 8 * texture(rng, shape, 1)
    muscle = texture(rng, shape, 6, 3, 3) + 0.35 * texture(rng, shape, 2, 1, 1) + np.exp(-to_bone_mm / 10)
    blend(hu, ramp(muscle, rng.uniform(-0.4, 0.8), 3), rng.uniform(25, 65) + 10 * texture(rng, shape, 3))
    clear = ramp(to_bone_mm + texture(rng, shape, 3), rng.uniform(2.5, 5), 0.6)
    viscera = ramp(texture(rng, shape, 5), 1.2, 8) * clear
    blend(hu, viscera, rng.uniform(40, 260) + 35 * texture(rng, shape, 3))
    lung = ramp(_broad(rng, shape), 0.8, 25) * clear
    blend(hu, lung, rng.uniform(AIR_HU, -700) + 500 * ramp(texture(rng, shape, 1), 2.4, 1.5))
    organ_hu = np.r_[0, rng.uniform(40, 170), [rng.uniform(30, 350)] * 2, 15, rng.uniform(40, 220)]
    patchy = 1 + rng.uniform(0, 0.3) * np.tanh(2 * texture(rng, shape, 3))
    blend(hu, organs > 0, organ_hu.astype(np.float32)[organs] * patchy)
    return hu


def _add_bone(rng: np.random.Generator, hu: np.ndarray, depth_mm: np.ndarray, bulk_mm: np.ndarray) -> None:
    """Paint marrow and cortex. Bulky bones, such as vertebral bodies, get the thinnest shell."""
    shape = hu.shape
    depth_mm = depth_mm - rng.uniform(0, 0.45)
    marrow = rng.uniform(50, 240) + 50 * _broad(rng, shape) + 22 * texture(rng, shape, 3)
    marrow += rng.uniform(8, 30) * texture(rng, shape, 1) + 100 * ramp(-bulk_mm, -5, 0.25)
    marrow -= rng.uniform(50, 170) * ramp(_broad(rng, shape), 0.9, 1.5) * ramp(depth_mm, 3, 0.3)
    blend(hu, ramp(depth_mm, 0, 1 / _STEP_MM), np.maximum(marrow, -90))
    shell_mm = rng.uniform(0.7, 1.5) * np.interp(bulk_mm, (3, 6, 9), (1.3, 1.0, 0.35)).astype(np.float32)
    shell_mm *= np.exp(0.35 * texture(rng, shape, 5) + 0.3 * _broad(rng, shape))
    shell = np.minimum(shell_mm / _STEP_MM, 1) * ramp(depth_mm, 0, 1 / _STEP_MM)
    shell *= 1 - ramp(depth_mm, np.maximum(shell_mm, _STEP_MM), 1 / _STEP_MM)
    blend(hu, shell, rng.uniform(800, 1300) + 100 * texture(rng, shape, 5))


def _broad(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A field that changes over several centimetres."""
    return resize(texture(rng, tuple(side // 5 + 1 for side in shape), 3), shape)
