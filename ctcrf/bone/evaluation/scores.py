"""How one method does on one labelled scan."""

from typing import NamedTuple

import numpy as np

from ctcrf.bone.session import BoneSession
from ctcrf.bone.training.examples import find_truth, working_labels
from ctcrf.masks import enclosed, grow
from ctcrf.metrics import dice, surface_measures
from ctcrf.volume import Volume

TOLERANCE_MM = 3.0


class Scores(NamedTuple):
    """Fractions from 0 to 1, and one distance.

    The paper counts over the supervoxels that pruning leaves, each with its majority label and weighted
    by its volume. `ceiling` is the voxel Dice if all had that label; `boundary_recall` is the share of the
    true boundary that has a supervoxel's boundary within one working voxel.
    """

    supervoxel_precision: float
    supervoxel_recall: float
    supervoxel_dice: float
    roc_area: float
    boundary_recall: float
    ceiling: float
    precision: float
    recall: float
    dice: float
    surface_dice: float
    hausdorff95_mm: float


def score_session(session: BoneSession, labels: np.ndarray) -> Scores:
    """Compare a session on a prepared CT with its labels: 0, 1, and higher values that do not count."""
    from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

    survey, regions = session.parse.survey, session.parse.regions
    fractions = working_labels(labels[session.box], survey.working.shape)
    truth = find_truth(survey, regions, *fractions)
    majority, volume = truth.fraction > 0.5, truth.known_ml
    counted = precision_recall_fscore_support(
        majority, session.energy.solve(), average="binary", sample_weight=volume, zero_division=0
    )[:3]
    area = roc_auc_score(majority, session.energy.probability, sample_weight=volume)
    true_edge = _edges(fractions[0] > 0.5)
    found_edge = grow(_edges(survey.paste(regions.paint(np.arange(1, regions.count + 1, dtype=np.int32)))))
    result = session.labels()
    bone, found = labels == 1, (result.array == 1) & (labels <= 1)
    over_supervoxels = [*counted, area, share(true_edge, found_edge), truth.ceiling]
    over_voxels = [share(found, bone), share(bone, found), dice(found, bone)]
    surfaces = surface_measures(found, bone, result.spacing, TOLERANCE_MM)
    return Scores._make([*over_supervoxels, *over_voxels, *surfaces])


def share(mask: np.ndarray, inside: np.ndarray) -> float:
    """Return how much of `mask` lies in `inside`."""
    return float(inside[mask].mean()) if mask.any() else 0.0


def best_threshold_dice(ct: Volume, labels: np.ndarray) -> float:
    """Return the Dice of the threshold that suits this very scan best, with holes filled in each slice."""
    masks = (ct.array > threshold_hu for threshold_hu in range(100, 401, 25))
    return max(dice((mask | enclosed(mask)) & (labels <= 1), labels == 1) for mask in masks)


def _edges(labels: np.ndarray) -> np.ndarray:
    steps = (np.diff(labels, axis=axis, append=labels.take([-1], axis)) != 0 for axis in range(3))
    return np.logical_or.reduce(list(steps))
