"""Mean, maximum and peak uptake in regions that were drawn on any grid."""

from typing import NamedTuple

import numpy as np

from ctcrf.boxes import bounding_box
from ctcrf.volume import Volume

PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)
"""Of a 1 ml sphere."""


class Uptake(NamedTuple):
    """One region, with the scanner's correction (before) and as estimated for the new map (after)."""

    region: str
    volume_ml: float
    unit: str
    mean_before: float
    mean_after: float
    max_before: float
    max_after: float
    peak_before: float
    peak_after: float


def measure_uptake(name: str, mask: Volume, before: Volume, after: Volume, unit: str) -> Uptake | None:
    """Measure the non-zero voxels of `mask` in two images on one grid; None if none lies in them.

    The mean weights each PET voxel by its share in the region. The maximum, and the centre of the
    peak's sphere, lie in voxels that are at least half as well covered as the best covered one.
    """
    voxels, volumes_ml = _coverage(mask, before)
    if not len(voxels):
        return None
    core = np.unravel_index(voxels[volumes_ml >= min(volumes_ml.max(), before.voxel_ml) / 2], before.shape)
    images = before, after
    return Uptake(
        name,
        float(volumes_ml.sum()),
        unit,
        *(float(np.average(image.array.ravel()[voxels], weights=volumes_ml)) for image in images),
        *(float(image.array[core].max()) for image in images),
        *(_peak(image, core) for image in images),
    )


def _coverage(mask: Volume, pet: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the PET voxels that the mask reaches, and the volume it fills in each."""
    box = bounding_box(mask.array)
    mask = mask.crop(box) if box else mask
    indices = np.array(np.unravel_index(np.flatnonzero(mask.array), mask.shape)[::-1], np.float32)
    matrix = (np.linalg.inv(pet.affine) @ mask.affine)[2::-1].astype(np.float32)
    centres = matrix[:, :3] @ indices + (matrix[:, 3:] + 0.5)
    splits = np.ceil(3 * np.linalg.norm(matrix[:, :3], axis=0) - 0.01).clip(1).astype(int)
    counts = np.zeros(np.add(pet.shape, 2), np.int32)  # The border collects what lies outside.
    for offset in np.ndindex(*splits):
        shift = matrix[:, :3] @ ((np.add(offset, 0.5) / splits) - 0.5)
        cells = (centres + (shift[:, None] + 1).astype(np.float32)).astype(np.int32)
        np.add.at(counts.ravel(), np.ravel_multi_index(tuple(cells), counts.shape, "clip"), np.int32(1))
    inside = counts[1:-1, 1:-1, 1:-1].ravel()
    voxels = np.flatnonzero(inside)
    return voxels, inside[voxels] * (mask.voxel_ml / splits.prod())


def _peak(pet: Volume, centres: tuple[np.ndarray, ...]) -> float:
    """Return the highest mean of a 1 ml sphere around any of the voxels `centres`."""
    sphere = _sphere(pet.spacing[::-1])
    padded = np.pad(pet.array, [(size // 2, size // 2) for size in sphere.shape], "edge")
    corners = np.ravel_multi_index(centres, padded.shape)
    means = np.zeros(len(corners))
    for offset in zip(*sphere.nonzero(), strict=True):
        means += sphere[offset] * padded.ravel()[corners + np.ravel_multi_index(offset, padded.shape)]
    return float(means.max())


def _sphere(spacing_mm: np.ndarray, splits: int = 7) -> np.ndarray:
    """Return each voxel's share of the peak's sphere."""
    sizes = 2 * np.ceil(PEAK_RADIUS_MM / spacing_mm - 0.5).astype(int) + 1
    axes = [
        ((np.arange(n * splits) + 0.5) / splits - n / 2) * s for n, s in zip(sizes, spacing_mm, strict=True)
    ]
    inside = sum(axis**2 for axis in np.ix_(*axes)) <= PEAK_RADIUS_MM**2
    shares = np.reshape(inside, (sizes[0], splits, sizes[1], splits, sizes[2], splits)).sum(axis=(1, 3, 5))
    return shares / shares.sum()
