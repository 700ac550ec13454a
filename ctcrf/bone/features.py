"""The paper's 30 regional features (section 3.1), and those that the network adds."""

import numpy as np

from ctcrf.bone.regions import BINS, Regions
from ctcrf.bone.watershed import face_offsets

_MOMENTS = ("mean", "deviation", "skewness", "kurtosis")
INTENSITY_FEATURES = (
    "mean",
    "median",
    "25th percentile",
    "75th percentile",
    *(f"bin {n}" for n in range(BINS)),
)
SHAPE_FEATURES = ("log volume", "R1", "R2", "R3", "R2/R1", "R3/R1", "plateness", "stickness", "ballness")
BOUNDARY_FEATURES = tuple(
    f"{of} {moment}" for of in ("distance", "gradient", "orientation") for moment in _MOMENTS
)
PAPER_FEATURES = INTENSITY_FEATURES + SHAPE_FEATURES + BOUNDARY_FEATURES
NETWORK_FEATURES = ("network log-odds", "network probability", "network side")
_STEEPEST_HU_PER_MM = 1000.0
"""The paper's G. Features are standardised afterwards, so only its being fixed matters."""
_TINY = 1e-9


def paper_features(regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Return (count, 30) features in the order of PAPER_FEATURES, and the centroids as [k, j, i] indices."""
    spacing = regions.grid.spacing[::-1]
    indices = np.unravel_index(regions.voxels, regions.grid.shape)
    centroids = np.stack([regions.mean(index) for index in indices])
    offsets_mm = np.stack([(indices[n] - centroids[n][regions.owner]) * spacing[n] for n in range(3)])
    columns = [*_intensity(regions), *_shape(regions, offsets_mm), *_boundary(regions, offsets_mm)]
    return np.column_stack(columns), centroids.T


def network_features(regions: Regions, logit: np.ndarray) -> np.ndarray:
    """Return (count, 3) features in the order of NETWORK_FEATURES."""
    values = regions.at(logit)
    return np.column_stack([regions.mean(v) for v in (values, 1 / (1 + np.exp(-values)), values > 0)])


def _intensity(regions: Regions) -> list[np.ndarray]:
    hu = np.clip(regions.at(regions.grid.array), -1024, 3071)
    ordered = (np.sort(regions.owner * 4096 + (hu + 1024.5).astype(np.int64)) & 4095) - 1024
    starts = np.cumsum(regions.sizes) - regions.sizes
    quantiles = [ordered[starts + ((regions.sizes - 1) * q).astype(int)] for q in (0.5, 0.25, 0.75)]
    return [regions.mean(hu), *quantiles, *(regions.histograms.T / regions.histograms.sum(axis=1))]


def _shape(regions: Regions, offsets_mm: np.ndarray) -> list[np.ndarray]:
    """Eigenvalues enter as their roots, in millimetres, and volume as its logarithm: both span decades."""
    one_voxel = np.diag(regions.grid.spacing[::-1] ** 2 / 12)
    scatter = np.tile(one_voxel, (regions.count, 1, 1))
    for row, column in zip(*np.tril_indices(3), strict=True):
        scatter[:, row, column] += regions.mean(offsets_mm[row] * offsets_mm[column])
    r3, r2, r1 = np.sqrt(np.linalg.eigvalsh(scatter)).T
    total = r1 + r2 + r3
    volume = np.log(regions.sizes * regions.grid.voxel_ml * 1000)
    return [volume, r1, r2, r3, r2 / r1, r3 / r1, 2 * (r2 - r3) / total, (r1 - r2) / total, 3 * r3 / total]


def _boundary(regions: Regions, offsets_mm: np.ndarray) -> list[np.ndarray]:
    """Eqs. 2 to 4, over the voxels that have a face on the boundary."""
    on_boundary = np.flatnonzero((regions.neighbours != regions.owner).any(axis=0))
    shell = Regions(regions.grid, regions.voxels[on_boundary], regions.owner[on_boundary])
    rays = offsets_mm[:, on_boundary].astype(np.float32)
    hu, steps = regions.grid.array.ravel(), face_offsets(regions.grid.shape)[:3]
    gradient = np.stack([hu[shell.voxels + step] - hu[shell.voxels - step] for step in steps])
    gradient /= 2 * regions.grid.spacing[::-1, None]
    distance, steepness = (np.sqrt(np.einsum("an,an->n", v, v)).astype(float) for v in (rays, gradient))
    farthest = np.full(regions.count, _TINY)
    np.maximum.at(farthest, shell.owner, distance)
    orientation = np.einsum("an,an->n", rays, gradient) / (distance * steepness + _TINY)
    samples = (distance / farthest[shell.owner], np.minimum(steepness / _STEEPEST_HU_PER_MM, 1), orientation)
    return [moment for values in samples for moment in _moments(shell, values)]


def _moments(shell: Regions, values: np.ndarray) -> list[np.ndarray]:
    """Skewness and kurtosis are compressed, since a few regions have extreme ones."""
    mean = shell.mean(values)
    centred = values - mean[shell.owner]
    squared = centred * centred
    variance = shell.mean(squared)
    skewness = shell.mean(squared * centred) / (variance + _TINY) ** 1.5
    kurtosis = shell.mean(squared * squared) / (variance + _TINY) ** 2
    return [mean, np.sqrt(variance), np.arcsinh(skewness), np.log1p(kurtosis)]
