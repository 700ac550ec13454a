"""Training patches that look like other patients, contrast phases and scanners."""

import numpy as np

from ctcrf.grid import resize
from ctcrf.network.patches import random_frame
from ctcrf.organs.training.store import StoredScan
from ctcrf.organs.window import (
    CLASSES,
    GALLBLADDER,
    HIGH_HU,
    LEFT_KIDNEY,
    LIVER,
    LOW_HU,
    RIGHT_KIDNEY,
    SPLEEN,
    network_input,
)
from ctcrf.parallel import compiled

_CENTRED_ON = np.array([0.14, 0.24, 0.1, 0.12, 0.24, 0.16])
_SWELLING = [(1, 70, -0.25, 0.25), (2, 45, -0.25, 0.25), (3, 45, -0.25, 0.25), (4, 28, -0.7, 0.45)]
_SWELLING += [(5, 65, -0.35, 0.5)]  # organ, reach in mm, least and most growth
_HU = np.arange(LOW_HU, HIGH_HU + 1, dtype=np.float32)
_FAT_HU = -95


def draw_patch(
    scan: StoredScan, rng: np.random.Generator, shape: tuple[int, ...], spacing_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return network input and labels for one random patch, whose sides are multiples of 16."""
    voxel_mm = scan.ct.spacing[::-1]
    chance = _CENTRED_ON * [len(points) > 0 for points in scan.points] + 1e-9
    points = scan.points[rng.choice(CLASSES, p=chance / chance.sum())]
    half_mm, extent_mm = np.array(shape) * spacing_mm / 2, voxel_mm * scan.ct.shape
    centre = rng.choice(points) * voxel_mm if len(points) else extent_mm / 2
    inset = np.minimum(0.75 * half_mm, extent_mm / 2)
    centre = np.clip(centre + rng.uniform(-0.6, 0.6, 3) * half_mm, inset, extent_mm - inset)
    frame = random_frame(rng, 12, spacing_mm * np.exp(rng.uniform(-0.17, 0.2)), 0.12)
    corner = centre - frame @ ((np.array(shape) - 1) / 2)
    shifts = _deformation(scan, rng, shape, corner, frame)
    curves, renamed = _contrast(scan, rng)
    hu, labels = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    grid = corner / voxel_mm, frame / voxel_mm[:, None], shifts
    _warp(scan.ct.array, scan.labels, *grid, curves, hu, labels)
    labels = renamed[labels]
    _add_lesions(hu, labels, rng)
    hu = _rescan(hu, rng)
    if rng.random() < 0.2:  # the field of view ends
        depth = rng.integers(1, shape[0] // 2)
        beyond = slice(0, depth) if rng.random() < 0.5 else slice(-depth, None)
        hu[beyond], labels[beyond] = LOW_HU, 0
    return network_input(hu), labels


def _deformation(
    scan: StoredScan, rng: np.random.Generator, shape: tuple[int, ...], corner: np.ndarray, frame: np.ndarray
) -> np.ndarray:
    """Return shifts (3, *shape) in source voxels: a smooth ripple, and organs that swell, shrink and move."""
    voxel_mm = scan.ct.spacing[::-1]
    coarse = tuple(side // 4 for side in shape)
    places = (np.moveaxis(np.indices(coarse), 0, -1) * 4 + 1.5) @ frame.T + corner
    knots = rng.normal(0, rng.uniform(1, 6), (3, *(side // 16 + 1 for side in shape)))
    shift = np.stack([resize(knot, coarse) for knot in knots], -1)
    for organ, reach_mm, least, most in _SWELLING:
        if len(scan.points[organ]) and rng.random() < 0.5:
            offset = places - scan.points[organ][:6].mean(0) * voxel_mm
            weight = np.exp(-np.einsum("...a,...a", offset, offset) / (2 * reach_mm**2))[..., None]
            shift += weight * (rng.normal(0, reach_mm / 8, 3) - rng.uniform(least, most) * offset)
    return np.stack([resize(shift[..., axis] / voxel_mm[axis], shape) for axis in range(3)])


def _contrast(scan: StoredScan, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's new HU as a function of the old, and its new label, which is 0 if it is removed."""
    means, texture = scan.mean_hu.copy(), np.ones(CLASSES)
    curves = np.tile(_HU, (CLASSES, 1))
    phase = rng.random()
    if phase < 0.25:  # no contrast medium
        means[1:] = np.array([56, 32, 32, 12, 47]) + rng.normal(0, 1, 5) * [9, 4, 4, 7, 5]
        texture[1:] = rng.uniform(0.15, 0.6)
        curves[0] = np.interp(
            _HU, [LOW_HU, 30, 120, rng.uniform(150, 225), HIGH_HU], [LOW_HU, 30, 55, 70, 240]
        )
    elif phase < 0.4:  # arterial
        kidney = rng.uniform(110, 220)
        means[[1, 2, 3, 5]] = rng.uniform(50, 90), kidney, kidney, rng.uniform(80, 180)
        texture[1:] = 0.7, 1.6, 1.6, 1, 1.8
        curves[0] = np.interp(_HU, [LOW_HU, 100, 170, HIGH_HU], [LOW_HU, 100, 230, HIGH_HU])
    elif phase < 0.75:  # portal or late, with a fatty liver now and then
        means[1:] += rng.normal(0, 1, 4)[[0, 1, 1, 2, 3]] * [20, 30, 30, 10, 20]
        means[LIVER] = rng.uniform(0, 45) if rng.random() < 0.12 else means[LIVER]
    for organ in range(1, CLASSES):
        old, new, spread = max(scan.mean_hu[organ], 0), max(means[organ], -10), texture[organ]
        if phase < 0.75:
            knots = [LOW_HU, -80, old - 40, old + 400]
            values = [LOW_HU, -80, max(new - 40 * spread, -60), new + 400 * spread]
            curves[organ] = np.interp(_HU, knots, values)
    renamed = np.arange(CLASSES, dtype=np.uint8)
    for organ, chance in [(GALLBLADDER, 0.08), (RIGHT_KIDNEY, 0.02), (LEFT_KIDNEY, 0.03), (SPLEEN, 0.02)]:
        if rng.random() < chance:
            curves[organ], renamed[organ] = _FAT_HU + 0.1 * (_HU - scan.mean_hu[organ]), 0
    return curves, renamed


def _add_lesions(hu: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
    """Put tumours in the liver, cysts in the kidneys and stones in the gallbladder."""
    kinds = [
        (LIVER, 0.25, 11, -55, 10),
        (RIGHT_KIDNEY, 0.15, 5, -110, -20),
        (LEFT_KIDNEY, 0.15, 5, -110, -20),
    ]
    for organ, chance, largest, darkest, brightest in [*kinds, (GALLBLADDER, 0.2, 4, 40, 250)]:
        voxels = np.flatnonzero(labels == organ) if rng.random() < chance else np.empty(0, int)
        for voxel in rng.choice(voxels, rng.integers(1, 4)) if len(voxels) else []:
            radii, centre = (
                rng.uniform(1.5, largest) * rng.uniform(0.8, 1.2, 3),
                np.unravel_index(voxel, hu.shape),
            )
            box = tuple(slice(max(c - 14, 0), min(c + 15, n)) for c, n in zip(centre, hu.shape, strict=True))
            offsets = [((a - c) / r) ** 2 for a, c, r in zip(np.ogrid[box], centre, radii, strict=True)]
            inside = np.clip((1 - np.sqrt(sum(offsets))) * radii[0], 0, 1) * (labels[box] == organ)
            changed = hu[box] + inside * rng.uniform(darkest, brightest)
            hu[box] = np.maximum(changed, np.minimum(hu[box], 10))


def _rescan(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Imitate another scanner: thicker or thinner slices, shading, calibration and noise."""
    blur = np.float32(rng.uniform(-0.15, 0.25))
    hu[1:-1] += blur * (hu[2:] + hu[:-2] - 2 * hu[1:-1])
    tissue = np.clip((hu - LOW_HU) / 15, 0, 1)
    change = resize(rng.normal(rng.normal(0, 6), rng.uniform(0, 7), (4, 5, 5)), hu.shape)
    change += np.float32(rng.normal(0, 0.08)) * hu
    change += np.float32(60 * rng.random() ** 2) * (rng.random(hu.shape, np.float32) - 0.5)
    return hu + tissue * change


@compiled
def _warp(
    source: np.ndarray,
    source_labels: np.ndarray,
    corner: np.ndarray,
    frame: np.ndarray,
    shifts: np.ndarray,
    curves: np.ndarray,
    hu: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Interpolate HU through each class's curve, and take the label with most weight."""
    depth, height, width = source.shape
    votes = np.zeros(CLASSES, np.float32)
    for k, j, i in np.ndindex(hu.shape):
        z = corner[0] + frame[0, 0] * k + frame[0, 1] * j + frame[0, 2] * i + shifts[0, k, j, i]
        y = corner[1] + frame[1, 0] * k + frame[1, 1] * j + frame[1, 2] * i + shifts[1, k, j, i]
        x = corner[2] + frame[2, 0] * k + frame[2, 1] * j + frame[2, 2] * i + shifts[2, k, j, i]
        if not (0 <= z < depth - 1 and 0 <= y < height - 1 and 0 <= x < width - 1):
            hu[k, j, i], labels[k, j, i] = LOW_HU, 0
            continue
        c, b, a = int(z), int(y), int(x)
        z, y, x = z - c, y - b, x - a
        total, best = 0.0, 0
        for n in range(8):
            at = np.uint64(c + (n >> 2)), np.uint64(b + (n >> 1 & 1)), np.uint64(a + (n & 1))
            weight = (z if n & 4 else 1 - z) * (y if n & 2 else 1 - y) * (x if n & 1 else 1 - x)
            label = source_labels[at]
            total += weight * curves[np.uint64(label), np.uint64(source[at] - LOW_HU)]
            if label:
                votes[label] += weight
                best = label if votes[label] > votes[best] else best
        if best:
            best = best if votes[best] > 1 - votes.sum() else 0
        hu[k, j, i], labels[k, j, i] = total, best
        for n in range(CLASSES):
            votes[n] = 0
