"""Turning a patch of an ordinary scan into a hard one."""

from dataclasses import dataclass

import numpy as np

from ctcrf.bone.training.textures import blend, ramp, texture
from ctcrf.hounsfield import AIR_HU
from ctcrf.parallel import compiled


@dataclass
class Patch:
    """A training patch; every array is float32 of one shape.

    Attributes:
        hu: The scan.
        bone: The fraction of each voxel that is bone.
        clear: 1 where a voxel is known to be well clear of bone.
        known: 1 where `bone` can be trusted.
        metal: The fraction that is metal.
    """

    hu: np.ndarray
    bone: np.ndarray
    clear: np.ndarray
    known: np.ndarray
    metal: np.ndarray


def augment(patch: Patch, rng: np.random.Generator) -> None:
    """Change the patient, then the scanner, in place."""
    for change, chance in (
        (_change_density, 0.7),
        (_add_lesions, 0.15),
        (_enhance, 0.45),
        (_add_vessel, 0.3),
        (_add_vessel, 0.15),
        (_add_dense_contrast, 0.15),
        (_add_pool, 0.15),
        (_add_metal, 0.08),
        (_truncate, 0.05),
        (_thicken_slices, 0.4),
        (_coarsen_pixels, 0.06),
        (_change_kernel, 0.6),
        (_add_noise, 0.7),
        (_clip, 0.08),
    ):
        if rng.random() < chance:
            change(patch, rng)


def _change_density(patch: Patch, rng: np.random.Generator) -> None:
    """From osteoporosis to a young adult's bone."""
    excess = np.maximum(patch.hu - 30, 0)
    patch.hu += (1 - patch.clear) * excess * rng.uniform(-0.4, 0.35)
    patch.hu += patch.bone**2 * rng.uniform(-70, 50) + rng.uniform(-15, 15)


def _add_lesions(patch: Patch, rng: np.random.Generator) -> None:
    where = ramp(texture(rng, patch.hu.shape, 3), rng.uniform(0.8, 1.8), 3) * patch.bone**2
    lytic = rng.random() < 0.5
    blend(patch.hu, where * (patch.hu < 600), rng.uniform(20, 70) if lytic else rng.uniform(400, 1000))


def _enhance(patch: Patch, rng: np.random.Generator) -> None:
    """Brighten whatever has taken up contrast, so that the shapes are those of real vessels and organs."""
    uptake = np.clip(patch.hu - rng.uniform(60, 130), 0, 200)
    patch.hu += patch.clear * uptake * rng.uniform(0.3, 2.5)


def _free(patch: Patch) -> np.ndarray:
    """Where something can be put inside the patient without touching bone."""
    return patch.clear * (patch.hu > -300)


def _tube(rng: np.random.Generator, shape: tuple[int, ...], radius: float, bend: float) -> np.ndarray:
    """Return the depth, in voxels, inside a random tube; more of them run head to foot."""
    steps = rng.integers(25, 70) if bend else rng.integers(4, 40)
    heading = rng.normal(size=3) * (rng.choice([1, 4]), 1, 1)
    headings = heading / np.linalg.norm(heading) + np.cumsum(rng.normal(0, bend, (steps, 3)), axis=0)
    path = np.cumsum(headings / np.linalg.norm(headings, axis=1, keepdims=True), axis=0)
    path += rng.uniform(0.2, 0.8, 3) * shape - path[steps // 2]
    radii = radius * np.exp(np.cumsum(rng.normal(0, bend / 4, steps)).clip(-0.5, 0.4))
    depth = np.full(shape, -2, np.float32)
    _sweep_ball(depth, path, radii)
    return depth


def _add_vessel(patch: Patch, rng: np.random.Generator) -> None:
    """An artery, with or without contrast, whose wall may be calcified."""
    shape, free = patch.hu.shape, _free(patch)
    depth = _tube(rng, shape, np.exp(rng.uniform(0, 1.9)), 0.1)
    blend(patch.hu, ramp(depth, 0, 0.8) * free, rng.choice([45, rng.uniform(120, 600)], p=[0.3, 0.7]))
    if rng.random() < 0.5:
        plaque = ramp(texture(rng, shape, 2, 1, 1), rng.uniform(-0.2, 1.3), 1.5)
        patch.hu += np.clip(1 - np.abs(depth - 0.3), 0, 1) * plaque * free * rng.uniform(200, 900)


def _add_dense_contrast(patch: Patch, rng: np.random.Generator) -> None:
    """The injected vein, a ureter, or a loop of bowel."""
    shape = patch.hu.shape
    depth = _tube(rng, shape, np.exp(rng.uniform(-0.2, 1.6)), 0.25)
    hu = np.exp(rng.uniform(6, 8.1) + rng.uniform(0.05, 0.4) * texture(rng, shape, 2))
    blend(patch.hu, ramp(depth, 0, 0.6) ** 2 * _free(patch), hu)
    if hu.mean() > 1500:
        _add_streaks(patch, rng, depth > 0)


def _add_pool(patch: Patch, rng: np.random.Generator) -> None:
    """Contrast that has settled in the bladder, stomach or colon."""
    shape = patch.hu.shape
    level = ramp(np.arange(shape[1], dtype=np.float32)[:, None], rng.uniform(-15, 35), rng.uniform(0.2, 1))
    pool = ramp(texture(rng, shape, rng.choice([3, 6]).item()), rng.uniform(1, 2), 6) * level * _free(patch)
    mottle = rng.choice([0.02, 0.25]) * texture(rng, shape, 1)
    blend(patch.hu, pool, np.exp(rng.uniform(5.2, 7.1) + mottle))


def _add_metal(patch: Patch, rng: np.random.Generator) -> None:
    """A straight screw, rod or stem, or a ball."""
    depth = _tube(rng, patch.hu.shape, np.exp(rng.uniform(0, 2.1)), 0)
    fraction = ramp(depth, 0, 0.7) * (patch.hu > -300)
    blend(patch.hu, fraction**2, rng.uniform(3500, 9000))
    patch.metal = np.maximum(patch.metal, ramp(fraction, 0.2, 10))
    patch.bone *= 1 - fraction
    _add_streaks(patch, rng, depth > 0)


def _add_streaks(patch: Patch, rng: np.random.Generator, dense: np.ndarray) -> None:
    """Rays that spread in each axial slice from what is dense in it."""
    rows, columns = np.mgrid[: dense.shape[1], : dense.shape[2]]
    rays = rng.uniform(40, 300) * texture(rng, (1, 1, 64), 1)[0, 0]
    for k in np.flatnonzero(dense.any(axis=(1, 2))).tolist():
        down, across = rows - rows[dense[k]].mean(), columns - columns[dense[k]].mean()
        ray = (np.arctan2(down, across) % np.pi * 20).astype(int)
        patch.hu[k] += rays[ray] / (1 + np.hypot(down, across) / 10)


def _truncate(patch: Patch, rng: np.random.Generator) -> None:
    """The bright rim where the patient leaves the scanner's field."""
    rows, columns = np.indices(patch.hu.shape[1:], np.float32)
    side = rng.choice([-1, 1]).item()
    distance = 120 - np.hypot(
        rows - rng.uniform(-30, 80), columns - columns.mean() - side * rng.uniform(95, 125)
    )
    rim = rng.uniform(200, 1200) * np.exp(-np.maximum(distance, 0) / rng.uniform(1, 5))
    patch.hu += rim * ramp(patch.hu, -400, 0.003)
    blend(patch.hu, distance < 0, AIR_HU)
    patch.bone *= distance >= 0


def _smooth(hu: np.ndarray, axis: int, weight: float) -> None:
    """Give each neighbour along `axis` the share `weight`; a negative one sharpens."""
    view = np.moveaxis(hu, axis, 0)
    step = weight * (view[1:] - view[:-1])
    view[:-1] += step
    view[1:] -= step


def _halve(hu: np.ndarray, axis: int, first: int) -> None:
    """Average pairs of voxels along `axis` from `first`, and interpolate back."""
    view = np.moveaxis(hu, axis, 0)[first : hu.shape[axis] - first]
    view[::2] = view[1::2] = (view[::2] + view[1::2]) / 2
    _smooth(hu, axis, 0.25)


def _thicken_slices(patch: Patch, rng: np.random.Generator) -> None:
    if rng.random() < 0.6:
        _halve(patch.hu, 0, int(rng.integers(2)))
    else:
        _smooth(patch.hu, 0, rng.uniform(0.15, 0.3))


def _coarsen_pixels(patch: Patch, rng: np.random.Generator) -> None:
    for axis in (1, 2):
        _halve(patch.hu, axis, int(rng.integers(2)))


def _change_kernel(patch: Patch, rng: np.random.Generator) -> None:
    weight = rng.uniform(-0.22, 0.12) if rng.random() < 0.75 else rng.uniform(0.15, 0.33)
    _smooth(patch.hu, 1, weight)
    _smooth(patch.hu, 2, weight)


def _add_noise(patch: Patch, rng: np.random.Generator) -> None:
    grain = [(0, 0, 0), (0, 0.6, 0.6), (0.7, 0.5, 0.5), (0, 0.4, 1.5)][rng.integers(4)]
    patch.hu += np.exp(rng.uniform(1.5, 4.1)) * texture(rng, patch.hu.shape, *grain)


def _clip(patch: Patch, rng: np.random.Generator) -> None:
    """Some archives clip at 1023 HU. A soft-tissue window prepares the network to label windowed scans."""
    window = (AIR_HU, 1023) if rng.random() < 0.6 else (-125, 275)
    np.clip(patch.hu, *window, out=patch.hu)


@compiled
def _sweep_ball(depth: np.ndarray, path: np.ndarray, radii: np.ndarray) -> None:
    for (z, y, x), radius in zip(path, radii):  # noqa: B905 (numba has no strict zip)
        reach = radius + 2
        for k in range(max(int(z - reach), 0), min(int(z + reach) + 1, depth.shape[0])):
            for j in range(max(int(y - reach), 0), min(int(y + reach) + 1, depth.shape[1])):
                for i in range(max(int(x - reach), 0), min(int(x + reach) + 1, depth.shape[2])):
                    inside = radius - np.sqrt((k - z) ** 2 + (j - y) ** 2 + (i - x) ** 2)
                    depth[k, j, i] = max(depth[k, j, i], inside)
