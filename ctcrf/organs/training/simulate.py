"""The many ways in which a user might label a finished patient, as training material."""

import numpy as np
from scipy import ndimage

from ctcrf.boxes import bounding_box
from ctcrf.organs.annotation import Known
from ctcrf.structures import PAINTED_BACKGROUND

STYLES = (
    ("none", 0), ("even", 5), ("strokes", 2), ("even", 10), ("scattered", 7), ("even", 3),
    ("crossing", 4), ("scattered", 16), ("scattered", 2), ("strokes", 4), ("even", 7), ("none", 0),
)  # fmt: skip
"""Kinds of labelling with their number of slices, or of strokes per structure."""
_SLIP_SHARE = 0.3
_SMALLEST_SLIPPED_MM2 = 800


def simulate(
    truth: np.ndarray, spacing: np.ndarray, style: str, count: int, rng: np.random.Generator
) -> Known:
    """Label part of a lattice, whose true labels are `truth`, in one of the `STYLES`."""
    known = Known(np.zeros_like(truth), ([], [], []))
    extents = [box for box in ndimage.find_objects(truth) if box]
    whole = bounding_box(truth)
    if whole is None or style == "none":
        return known
    if style == "strokes":
        _draw_strokes(known.labels, truth, spacing, count, rng)
        return known
    for number in range(count):
        axis = int(rng.choice([0, 1, 1, 2])) if style == "crossing" else 0
        span = (
            whole[axis]
            if style == "even" or rng.random() < 0.4
            else extents[rng.integers(len(extents))][axis]
        )
        share = (number + rng.uniform(0.1, 0.9)) / count if style == "even" else rng.uniform(-0.1, 1.1)
        index = int(np.clip(span.start + share * (span.stop - span.start), 0, truth.shape[axis] - 1))
        section = np.moveaxis(truth, axis, 0)[index]
        np.moveaxis(known.labels, axis, 0)[index] = np.where(section > 0, section, PAINTED_BACKGROUND)
        known.complete[axis][:] = sorted({index, *known.complete[axis]})
    return known


def add_slips(known: np.ndarray, truth: np.ndarray, spacing: np.ndarray, rng: np.random.Generator) -> None:
    """Dab background on some structures' labels, as a slip of the hand or a small correction does."""
    labelled = np.argwhere((known > 0) & (truth > 0))
    labels = truth[*labelled.T]
    for label in np.unique(labels):
        own = labelled[labels == label]
        if rng.random() < _SLIP_SHARE and len(own) * spacing[1] * spacing[2] > _SMALLEST_SLIPPED_MM2:
            for centre in rng.choice(own, rng.integers(1, 3)):
                dab = np.linalg.norm((own - centre) * spacing, axis=1) < rng.uniform(2, 8)
                known[*own[dab].T] = PAINTED_BACKGROUND


def _draw_strokes(
    known: np.ndarray, truth: np.ndarray, spacing: np.ndarray, count: int, rng: np.random.Generator
) -> None:
    """Draw lines inside each structure and, more often than not, some beside it."""
    for label in np.unique(truth[truth > 0]):
        voxels, with_background = np.argwhere(truth == label), rng.random() < 0.65
        for voxel in rng.choice(voxels, rng.integers(1, count + 1)):
            axis = int(rng.choice([0, 0, 0, 1, 2]))
            section, canvas = (np.moveaxis(array, axis, 0)[voxel[axis]] for array in (truth, known))
            steps = np.delete(spacing, axis)
            inside = ndimage.distance_transform_edt(section == label, steps)
            outside = ndimage.distance_transform_edt(section != label, steps)
            offset = (np.moveaxis(np.indices(section.shape), 0, -1) - np.delete(voxel, axis)) * steps
            along, across = np.moveaxis(offset @ np.linalg.qr(rng.normal(size=(2, 2)))[0], -1, 0)
            line = (np.abs(across) < rng.uniform(2, 5)) & (np.abs(along) < rng.uniform(10, 70))
            canvas[line & (inside >= min(rng.uniform(2, 7), inside[line].max())) & (inside > 0)] = label
            if with_background:
                ring = np.abs(outside - rng.uniform(5, 14)) < 2.5
                canvas[ring & (section == 0) & (along > rng.uniform(-80, 20))] = PAINTED_BACKGROUND
