"""Choosing the settings that no classifier learns: those of the supervoxels, and of the narrow band."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ctcrf.bone.narrow_band import SLAB, BandSettings, voxel_gains
from ctcrf.bone.parsing import Parse, survey_scan
from ctcrf.bone.scores import working_scores
from ctcrf.bone.supervoxels import SupervoxelSettings, find_basins, prune_and_merge
from ctcrf.bone.training.examples import find_truth, working_labels
from ctcrf.volume import Volume

BANDS = [
    BandSettings(*weights, smoothness=9)
    for weights in product((0.05, 0.15), (0, 0.1, 0.2), (-20, 0, 10, 20, 30))
]
_MISS_WEIGHT = 1.5
_CHOICES: dict[str, tuple[Any, ...]] = {
    "percentile": (0, 30, 50, 85),
    "sigma_mm": (0.0, 1.0, 1.5),
    "level": (0, 2, 6, 12),
    "merge_up_to_ml": (4, 16, 64, 1e6),
    "most_regions": (2000, 8000, 32000),
    "least_dissimilarity": (0.05, 0.3, 1.35),
}
_KAPPA = 3
_PRICE = 0.02
"""Dice that a tenfold number of supervoxels must earn."""


def calibrate_supervoxels(scans: Sequence[tuple[Volume, np.ndarray]]) -> SupervoxelSettings:
    """Start from the paper's settings, and change one at a time to raise the Dice that supervoxels allow."""
    surveys = [survey_scan(ct, None) for ct, _ in scans]
    fractions = [
        working_labels(labels, s.working.shape) for (_, labels), s in zip(scans, surveys, strict=True)
    ]

    def merit(settings: SupervoxelSettings) -> float:
        total = 0.0
        for survey, labels in zip(surveys, fractions, strict=True):
            regions = prune_and_merge(find_basins(survey.block()[0], settings), settings)
            total += find_truth(survey, regions, *labels).ceiling - _PRICE * np.log10(regions.count + 1)
        return total

    best = SupervoxelSettings()
    for name, values in _CHOICES.items():
        best = max((replace(best, **{name: value}) for value in values), key=merit)
    truths = [
        find_truth(s, find_basins(s.block()[0], best), *f) for s, f in zip(surveys, fractions, strict=True)
    ]
    largest_ml = max(truth.known_ml[truth.fraction > 0.5].max(initial=0) for truth in truths)
    return replace(best, prune_above_ml=float(_KAPPA * largest_ml))


def band_merits(ct: Volume, labels: np.ndarray, parse: Parse) -> np.ndarray:
    """Score the network's boundary under each of BANDS, in the slab with the most bone.

    The score is Dice, except that missed bone weighs half as much again as a false voxel.
    """
    assert parse.logit is not None
    side = parse.regions.mean(parse.logit) > 0
    scores = working_scores(parse, side, side)
    start = int(
        np.convolve((labels == 1).sum(axis=(1, 2)), np.ones(min(SLAB, len(labels))), "valid").argmax()
    )
    rows = slice(start, start + SLAB)
    bone, known = labels[rows] == 1, labels[rows] <= 1
    merits = []
    for band in BANDS:
        gains = voxel_gains(
            ct.array[rows], np.s_[rows, :, :], ct.shape, parse.survey.working.array, scores, band
        )
        found = (gains > 0) & known
        overlap, size, true_size = (np.count_nonzero(mask) for mask in (found & bone, found, bone))
        merits.append((1 + _MISS_WEIGHT) * overlap / (size + _MISS_WEIGHT * true_size + 1))
    return np.array(merits)
