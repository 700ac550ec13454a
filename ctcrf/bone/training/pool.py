"""Training scans kept on disk, and the patches drawn from them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ctcrf.bone.evidence import network_input
from ctcrf.bone.training.augment import Patch, augment
from ctcrf.bone.training.examples import working_labels
from ctcrf.bone.working import network_grid
from ctcrf.files import replacing
from ctcrf.hounsfield import AIR_HU
from ctcrf.masks import grow
from ctcrf.network.patches import cut_patch, random_frame
from ctcrf.volume import Volume

_SHAPES = ((40, 56, 56), (64, 48, 40), (56, 40, 56), (32, 64, 64))
"""They vary so that the network learns nothing from how far the edge of a patch is."""
_BATCH = 4
_CENTRES = 2000
_METAL_HU = 2900
_DENSE_HU = 1800
# One number per voxel, so that one interpolation serves: -100 clear of bone, 0 beside it, 100 bone.
_FULL, _UNKNOWN_CODE = 100, 30000


def store_scan(folder: Path, ct: Volume, labels: np.ndarray) -> None:
    """Put a canonical CT and its labels (0, 1 or UNKNOWN) on disk, on the network's grid."""
    working = network_grid(ct)
    hu = working.array
    bone, known = working_labels(labels, hu.shape)
    code = np.where(grow(bone > 0.3), np.round(bone * _FULL), -_FULL)
    code[known < 0.7] = _UNKNOWN_CODE
    rng = np.random.default_rng(0)
    bright = np.flatnonzero((code == -_FULL) & (hu > 130))
    faint = np.flatnonzero((code == _FULL) & (hu < 120))
    # Bone, faint bone, bright things that are not bone, and anything in the patient.
    kinds = [(np.flatnonzero(bone > 0.5), 9), (faint, 3), (bright, 6), (np.flatnonzero(hu > -300), 2)]
    centres = [rng.choice(where, _CENTRES * share // 20) for where, share in kinds if len(where)]
    with replacing(folder) as scratch:
        scratch.mkdir()
        np.save(scratch / "hu.npy", np.round(hu).astype(np.int16))
        np.save(scratch / "code.npy", code.astype(np.int16))
        np.save(scratch / "centres.npy", np.concatenate(centres))
        np.save(scratch / "spacing.npy", working.spacing[::-1])


class PatchPool:
    """Draws batches from stored scans. Only the voxels of a patch are read, so memory stays flat.

    Args:
        shares: How often to draw from each folder that `store_scan` wrote.
    """

    def __init__(self, shares: Mapping[Path, float]) -> None:
        self._folders = list(shares)
        self._chances = np.array(list(shares.values())) / sum(shares.values())

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return inputs (n, k, j, i), and targets (n, 4, k, j, i): bone, metal, and the weight of each."""
        shape = _SHAPES[rng.integers(len(_SHAPES))]
        images = np.empty((_BATCH, *shape), np.float32)
        targets = np.empty((_BATCH, 4, *shape), np.float32)
        for n, choice in enumerate(rng.choice(len(self._folders), _BATCH, p=self._chances)):
            patch = _cut(self._folders[choice], shape, rng)
            augment(patch, rng)
            images[n] = network_input(patch.hu)
            targets[n] = patch.bone, patch.metal, patch.known, patch.hu > _DENSE_HU
        return images, targets


def _cut(folder: Path, shape: tuple[int, ...], rng: np.random.Generator) -> Patch:
    hu, code, centres, spacing = (
        np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
        for name in ("hu", "code", "centres", "spacing")
    )
    voxel = np.unravel_index(rng.choice(centres), hu.shape) + rng.integers(-14, 15, 3)
    half = np.minimum(shape, hu.shape) // 2 - 4
    centre = np.clip(voxel, half, hu.shape - half) + 0.5
    frame = np.diag([1.0, 1.0, rng.choice([-1, 1])])
    if rng.random() < 0.7:  # The others stay as sharp as the scanner made them.
        child = rng.random() < 0.12
        scale = rng.uniform(1.2, 1.9) if child else rng.uniform(0.85, 1.2)
        turn = random_frame(rng, 70 if rng.random() < 0.12 else 14, scale, 0.1)
        frame = turn @ frame * (rng.uniform(1.8, 3.4), 2, 2) / spacing[:, None]
    image = cut_patch(hu, centre, frame, shape, AIR_HU)
    coded = cut_patch(code, centre, frame, shape, -_FULL) / _FULL
    known = (coded < 1.01).astype(np.float32)
    metal = (1 - known) * (image > _DENSE_HU) * (image.max() > _METAL_HU)
    return Patch(image, np.clip(coded, 0, 1) * known, np.clip(-coded, 0, 1), known, metal)
