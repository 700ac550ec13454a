"""Training scans kept on disk, so that memory does not grow with their number."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctcrf.files import replacing
from ctcrf.grid import resample, resize_labels
from ctcrf.organs.window import CLASSES, body_box, window
from ctcrf.volume import Volume

_FINEST_MM = 1.4
_POINTS = 256


@dataclass(frozen=True)
class StoredScan:
    """A windowed scan and its labels, cropped to the body and mapped from disk.

    Attributes:
        points: For each class, some of its voxels' indices; none if the patient lacks it.
        mean_hu: Each class's mean.
    """

    ct: Volume
    labels: np.ndarray
    points: list[np.ndarray]
    mean_hu: np.ndarray


def store_scan(stem: Path, ct: Volume, labels: np.ndarray) -> None:
    """Write a canonical scan and its labels to the two files that begin with `stem`."""
    box = body_box(ct)
    ct = resample(window(ct.crop(box)), np.maximum(ct.spacing, _FINEST_MM))
    labels = resize_labels(np.where(labels[box] < CLASSES, labels[box], 0), ct.shape)
    rng = np.random.default_rng(0)
    facts = {"affine": ct.affine, "mean_hu": np.zeros(CLASSES)}
    for label in range(CLASSES):
        voxels = np.flatnonzero((labels == label) & (ct.array > -60))
        chosen = rng.choice(voxels, _POINTS if len(voxels) else 0)
        facts[f"points{label}"] = np.column_stack(np.unravel_index(chosen, ct.shape))
        facts["mean_hu"][label] = ct.array.flat[chosen].sum() / _POINTS
    with replacing(f"{stem}.npy") as scratch:
        np.save(scratch, np.stack([ct.array.round(), labels]).astype(np.int16))
    with replacing(f"{stem}.npz") as scratch:
        np.savez(scratch, allow_pickle=False, **facts)


def open_scan(stem: Path) -> StoredScan:
    """Map what `store_scan` wrote."""
    hu, labels = np.asarray(np.load(f"{stem}.npy", mmap_mode="r"))
    with np.load(f"{stem}.npz") as facts:
        points = [facts[f"points{label}"] for label in range(CLASSES)]
        return StoredScan(Volume(hu, facts["affine"]), labels, points, facts["mean_hu"])
