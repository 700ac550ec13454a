"""Scores of one result, and tables of many."""

from collections.abc import Iterable, Sequence

import numpy as np

from ctcrf import markdown, metrics
from ctcrf.organs.window import CLASSES
from ctcrf.structures import ORGAN_STRUCTURES

ORGANS = [structure.name for structure in ORGAN_STRUCTURES]
TOLERANCE_MM = 3.0


def confusion(truth: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Count voxels by true class (rows) and predicted class (columns). Further structures are background."""
    truth, result = (
        np.where(labels < CLASSES, labels, 0).astype(np.uint8).ravel() for labels in (truth, result)
    )
    pairs = truth * np.uint8(CLASSES) + result
    counts = np.bincount(pairs[pairs > 0], minlength=CLASSES**2)
    counts[0] = len(pairs) - counts.sum()
    return counts.reshape(CLASSES, CLASSES)


def dice_by_organ(counts: np.ndarray) -> np.ndarray:
    """Return the five organs' Dice from a confusion matrix; NaN for one that the patient lacks."""
    sizes = counts.sum(1)
    return (2 * counts.diagonal() / np.where(sizes > 0, sizes + counts.sum(0), np.nan))[1:]


def accuracies(counts: np.ndarray) -> np.ndarray:
    """Return in per cent each class's accuracy, their average (ACA), and all pixels' (PA)."""
    each = counts.diagonal() / np.where(counts.any(1), counts.sum(1), np.nan)
    return 100 * np.array([*each, mean(each), counts.trace() / counts.sum()])


def surface_scores(truth: np.ndarray, result: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return (2, 5): each organ's surface Dice and 95th-percentile distance; NaN if the patient lacks it."""
    scores = np.full((2, CLASSES - 1), np.nan)
    for label in range(1, CLASSES):
        if (own := truth == label).any():
            scores[:, label - 1] = metrics.surface_measures(own, result == label, spacing, TOLERANCE_MM)
    return scores


def mean(values: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """Average over the first axis, leaving out NaN."""
    return np.ma.masked_array(values, np.isnan(values)).mean(0, keepdims=True).filled(np.nan)[0]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lay out a table under its title."""
    return f"{title}\n\n{markdown.table(header, rows)}\n"


def figures(values: Iterable[float], digits: int) -> list[str]:
    """Format numbers, with a dash for those that do not exist."""
    return [markdown.cell(value, digits) for value in values]
