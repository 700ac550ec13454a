"""A generated torso with known bone and organs, for the demonstration and for tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.volume import Volume

EXTENT_MM = (360.0, 280.0, 288.0)
"""The field of view along left, posterior and superior, centred on the origin."""
_LEVELS_MM = range(-135, 150, 30)
_Axes = tuple[np.ndarray, np.ndarray, np.ndarray]


class Phantom(NamedTuple):
    """A CT in Hounsfield units (int16) and its two label maps (uint8), all on one grid."""

    ct: Volume
    bone: Volume
    organs: Volume


@dataclass
class _Canvas:
    """Voxels being painted, and the left, posterior and superior position of each."""

    axes: _Axes
    hu: np.ndarray
    bone: np.ndarray
    organs: np.ndarray

    def paint(self, mask: np.ndarray, hu: float, *, bone: int = 0, organ: int = 0) -> None:
        mask = np.broadcast_to(mask, self.hu.shape)
        self.hu[mask], self.bone[mask], self.organs[mask] = hu, bone, organ

    def ellipsoid(self, centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        """Return a mask; given two coordinates only, it is a column along the body."""
        terms = [((axis - c) / r) ** 2 for axis, c, r in zip(self.axes, centre, radii, strict=False)]
        return sum(terms[1:], terms[0]) < 1


def make_phantom(seed: int = 0, spacing_mm: ArrayLike = (2.5, 2.5, 3.0), noise_hu: float = 10.0) -> Phantom:
    """Make a contrast-enhanced torso on a table, from the lung bases to below the kidneys.

    Args:
        seed: Chooses the patient's build, the organs' brightness and the noise.
        spacing_mm: Voxel size along (i, j, k), or one number.
        noise_hu: Standard deviation of the noise.
    """
    rng = np.random.default_rng(seed)
    spacing = np.broadcast_to(np.asarray(spacing_mm, float), 3)
    counts = np.round(EXTENT_MM / spacing).astype(int)
    origin = -(counts - 1) * spacing / 2
    build = rng.uniform(0.94, 1.04, 3)
    x, y, z = (((origin[a] + np.arange(counts[a]) * spacing[a]) / build[a]).astype("f4") for a in range(3))
    shape = tuple(counts[::-1])
    axes = x[None, None], y[None, :, None], z[:, None, None]
    canvas = _Canvas(axes, np.full(shape, -1000, "f4"), np.zeros(shape, "u1"), np.zeros(shape, "u1"))
    _paint_body(canvas)
    _paint_organs(canvas, rng)
    _paint_skeleton(canvas)
    hu = _soften(canvas.hu) + noise_hu * rng.standard_normal(shape, np.float32)
    ct = Volume.from_array(np.maximum(hu, -1024).round().astype(np.int16), spacing, origin)
    return Phantom(ct, ct.with_array(canvas.bone), ct.with_array(canvas.organs))


def _paint_body(canvas: _Canvas) -> None:
    x, y, _ = canvas.axes
    canvas.paint((np.abs(y - 128 + (x / 48) ** 2) < 2.5) & (np.abs(x) < 165), 250)  # table
    for radii, hu in [((164, 118), 20), ((161, 115), -100), ((148, 102), 45), ((132, 86), -95)]:
        canvas.paint(canvas.ellipsoid((0, 0), radii), hu)
    inside = canvas.ellipsoid((0, 0), (132, 86))
    canvas.paint(inside & (canvas.axes[2] > 122 - (x / 17) ** 2 - (y / 12) ** 2), -820)  # lungs
    canvas.paint(canvas.ellipsoid((15, -25, 145), (58, 48, 48)), 150)  # heart
    for side in (-1, 1):
        canvas.paint(canvas.ellipsoid((side * 30, 82), (28, 18)), 50)  # back muscles
        canvas.paint(canvas.ellipsoid((side * 34, 36, -140), (15, 17, 110)), 50)  # psoas
    canvas.paint(canvas.ellipsoid((58, -32, 45), (36, 34, 46)), 70)  # stomach
    canvas.paint(canvas.ellipsoid((58, -32, 45), (30, 28, 40)), 15)
    canvas.paint(canvas.ellipsoid((58, -46, 50), (20, 13, 26)), -900)
    for loop, centre in enumerate([(88, -20), (45, -50), (0, -58), (-48, -50), (-92, -15)]):
        canvas.paint(canvas.ellipsoid((*centre, -105), (16, 15, 45)), 80)  # bowel
        canvas.paint(canvas.ellipsoid((*centre, -105), (10, 9, 38)), -700 if loop % 2 else 20)


def _paint_organs(canvas: _Canvas, rng: np.random.Generator) -> None:
    inside = canvas.ellipsoid((0, 0), (131, 85))
    liver = canvas.ellipsoid((-72, 0, 42), (62, 74, 66)) | canvas.ellipsoid((-22, -46, 56), (62, 32, 34))
    liver |= canvas.ellipsoid((-102, 0, -5), (27, 48, 62))
    canvas.paint(liver & inside, rng.uniform(95, 120), organ=1)
    canvas.paint(canvas.ellipsoid((92, 34, 48), (28, 36, 46)) & inside, rng.uniform(110, 135), organ=5)
    canvas.paint(canvas.ellipsoid((-58, -44, -8), (15, 22, 19)), rng.uniform(5, 20), organ=4)
    kidney_hu = rng.uniform(150, 190)
    for label, side, height in [(2, -1, -62), (3, 1, -46)]:
        kidney = canvas.ellipsoid((side * 70, 40, height), (25, 26, 52))
        hilum = canvas.ellipsoid((side * 55, 29, height), (16, 10, 19))
        canvas.paint(kidney & ~hilum, kidney_hu, organ=label)
    canvas.paint(canvas.ellipsoid((11, 13), (10, 10)), 170)  # aorta


def _paint_skeleton(canvas: _Canvas) -> None:
    x, y, z = canvas.axes
    height = np.abs((z - _LEVELS_MM.start + 15) % _LEVELS_MM.step - 15)
    body, arch = canvas.ellipsoid((0, 44), (21, 17)), canvas.ellipsoid((0, 69), (15, 14))
    canvas.paint(body, 80)  # discs
    processes = ((np.abs(x) < 4) & (y > 75) & (y < 99)) | ((np.abs(x) < 34) & (np.abs(y - 72) < 4))
    canvas.paint((arch | processes) & (height < 8), 520, bone=1)
    canvas.paint(canvas.ellipsoid((0, 69), (8, 8)), 25)  # spinal canal
    canvas.paint(body & (height < 12), 600, bone=1)
    canvas.paint(canvas.ellipsoid((0, 44), (18, 14)) & (height < 9), 170, bone=1)
    depth = (np.hypot(x / 140, y / 94) - 1) * 115
    for level in _LEVELS_MM[5:]:
        section = (depth / 5) ** 2 + ((z - level + 0.3 * (85 - y)) / 7.5) ** 2
        span = (np.abs(x) > 24) & (y > 10 - 0.6 * level)
        canvas.paint((section < 1) & span, 650, bone=1)
        canvas.paint((section < 0.25) & span, 250, bone=1)


def _soften(hu: np.ndarray) -> np.ndarray:
    """Blur edges a little, as a scanner does."""
    for axis in range(3):
        index = np.arange(hu.shape[axis])
        hu = 0.8 * hu + 0.1 * (hu.take(index - 1, axis, mode="clip") + hu.take(index + 1, axis, mode="clip"))
    return hu
