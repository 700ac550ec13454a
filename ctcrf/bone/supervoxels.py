"""High-recall region proposals: the paper's section 2, from a working grid to merged supervoxels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ctcrf.bone.gradient import HU_PER_MM, close_gaps, gradient_magnitude
from ctcrf.bone.merging import join, merge
from ctcrf.bone.regions import BIN_EDGES_HU, UNIT_ML, Regions
from ctcrf.bone.watershed import watershed
from ctcrf.volume import Volume

_AIR_BELOW_HU = -800
_BRIGHT_HU = 130
_DOUBTFUL_LOGIT = -2.5
_LARGEST_BASIN_ML = 35
_CUBE_MM = 20


@dataclass(frozen=True)
class SupervoxelSettings:
    """How a scan is divided. The defaults are the paper's, where it gives a value.

    Attributes:
        sigma_mm: Gaussian smoothing.
        percentile: Of the gradient filter; 0 turns it off.
        level: Pre-flooding of the watershed, in HU per millimetre.
        prune_above_ml: Larger basins are background: three times the largest bone basin in training.
        most_regions: Merging goes on while there are more regions than this,
        least_dissimilarity: or while two neighbours differ by no more than this.
        merge_up_to_ml: Merging makes no larger region.
    """

    sigma_mm: float = 1.0
    percentile: float = 85
    level: float = 6
    prune_above_ml: float = 1e6
    most_regions: int = 2000
    least_dissimilarity: float = 1.35
    merge_up_to_ml: float = 1e6


def find_basins(working: Volume, settings: SupervoxelSettings, logit: np.ndarray | None = None) -> Regions:
    """Smooth, take the gradient, close its gaps and flood it. Air is skipped.

    With the network's `logit`, only what is bright or might be bone is divided, and no basin crosses
    the network's boundary. `working` needs a rim of one voxel that holds nothing of interest.
    """
    spacing, hu = working.spacing[::-1], working.array
    smooth = ndimage.gaussian_filter(hu, settings.sigma_mm / spacing, truncate=3) if settings.sigma_mm else hu
    relief = close_gaps(gradient_magnitude(smooth, spacing), settings.percentile)
    if logit is None:
        zones = (hu > _AIR_BELOW_HU).view(np.uint8)
    else:
        zones = ((hu > _BRIGHT_HU) | (logit > _DOUBTFUL_LOGIT)).view(np.uint8) + (logit > 0)
    zones[[0, -1]] = zones[:, [0, -1]] = zones[:, :, [0, -1]] = 0
    basins = watershed(relief, zones, round(settings.level / HU_PER_MM))
    voxels = np.flatnonzero(zones > 0)
    regions = Regions(working, voxels, basins.ravel()[voxels].astype(np.int64) - 1)
    return regions if logit is None else _cut_large(regions)


def _cut_large(basins: Regions) -> Regions:
    """Cut vast basins, such as a whole spine's marrow, into cubes, so that one correction stays local."""
    large = (basins.sizes * basins.grid.voxel_ml > _LARGEST_BASIN_ML)[basins.owner]
    indices = np.array(np.unravel_index(basins.voxels[large], basins.grid.shape))
    cubes = (indices * basins.grid.spacing[::-1, None] / _CUBE_MM + 0.01).astype(np.int64)
    names = (basins.owner[large] << 30) + np.ravel_multi_index(tuple(cubes), (1024,) * 3)
    owner = basins.owner.copy()
    owner[large] = basins.count + np.unique(names, return_inverse=True)[1]
    return Regions(basins.grid, basins.voxels, (np.cumsum(np.bincount(owner) > 0) - 1)[owner])


def prune_and_merge(
    basins: Regions, settings: SupervoxelSettings, logit: np.ndarray | None = None
) -> Regions:
    """Drop basins that are too large or as dim as lung, and merge the rest by Eq. 1."""
    small = basins.sizes * basins.grid.voxel_ml < settings.prune_above_ml
    solid = basins.mean(basins.at(basins.grid.array)) > BIN_EDGES_HU[0]
    side = np.zeros(basins.count, bool) if logit is None else basins.mean(basins.at(logit)) > 0
    kept = (small & solid) | side
    pairs = basins.adjacency[0]
    pairs = pairs[kept[pairs].all(axis=1) & (side[pairs[:, 0]] == side[pairs[:, 1]])]
    groups = merge(
        basins.histograms,
        pairs,
        settings.most_regions + int((~kept).sum()),
        settings.least_dissimilarity,
        settings.merge_up_to_ml / UNIT_ML,
    )
    return basins.regroup(np.where(kept, groups, -1))


def uncalcified(regions: Regions, logit: np.ndarray) -> np.ndarray:
    """Return the voxels of pieces that the network favours although nothing in them is bright.

    Marrow may be as dim as a stomach's content, but only inside cortex.
    """
    favoured, pairs = regions.mean(regions.at(logit)) > _DOUBTFUL_LOGIT, regions.adjacency[0]
    pieces = join(regions.count, pairs[favoured[pairs].all(axis=1)])[regions.owner]
    bright = np.bincount(pieces, regions.at(regions.grid.array) > _BRIGHT_HU)
    return regions.voxels[favoured[regions.owner] & (bright == 0)[pieces]]
