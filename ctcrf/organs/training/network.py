"""Training the organ network. Needs the `train` extra."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ctcrf.network.trainer import train_network
from ctcrf.network.unet import UNet, export
from ctcrf.organs.network import SIDE, SPACING_MM
from ctcrf.organs.training.augment import draw_patch
from ctcrf.organs.training.store import open_scan
from ctcrf.organs.window import CLASSES
from ctcrf.progress import Progress, silent

# No patch is thinner than 48: in bfloat16, PyTorch gets the gradient of a convolution two voxels deep wrong.
_BATCHES = [(3, (48, 48, 64)), (3, (48, 48, 64)), (3, (48, 64, 48)), (2, (48, 64, 80)), (2, (64, 64, 64))]
_EXTRA_SHARE = 0.1
_SCORED_SHARE = 4


class _OrganNet(UNet):
    """A U-Net whose normalisation stops following the batch after `settle` steps.

    Batches are tiny, so their statistics differ from a whole scan's; the last steps adapt to fixed ones.
    """

    age: torch.Tensor

    def __init__(self, settle: int) -> None:
        super().__init__(CLASSES, (32, 48, 64, 80), (1, 2, 2, 2), inputs=3)
        self.settle = settle
        self.register_buffer("age", torch.zeros((), dtype=torch.int64))
        self.norms = [module for module in self.modules() if isinstance(module, nn.BatchNorm3d)]
        for norm in self.norms:
            norm.momentum = 0.02
        self.head.bias = nn.Parameter(torch.tensor([2.0, 0, -2, -2, -3, -1.5]))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        if self.training:
            self.age += 1
            for norm in self.norms:
                norm.train(int(self.age) <= self.settle)
        windows = [image, 2 * image.clamp(0, 0.6), 2.5 * (image - 0.6).clamp(0, 0.7)]  # all, fat, soft tissue
        return super().forward(torch.cat(windows, 1))


def fit_network(
    scans: Sequence[Path],
    extras: Sequence[Path],
    checkpoint: Path,
    *,
    steps: int,
    start: Path | None = None,
    bfloat16: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> np.ndarray:
    """Train on stored scans, going on from `checkpoint` if it exists, and return the ONNX bytes.

    Args:
        extras: Scans that give only a tenth of the patches, such as those without any organ.
        start: Another run's checkpoint, whose weights replace the random ones.
    """
    torch.manual_seed(seed)
    network = _OrganNet(settle=int(0.75 * steps))
    if start:
        network.load_state_dict(torch.load(start, weights_only=True)["network"])
        network.age.zero_()
    opened = lru_cache(48)(open_scan)

    def sample(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        count, shape = _BATCHES[rng.integers(len(_BATCHES))]
        pools = [
            extras if n == 0 and extras and rng.random() < _EXTRA_SHARE * count else scans
            for n in range(count)
        ]
        patches = [draw_patch(opened(p[int(rng.integers(len(p)))]), rng, shape, SPACING_MM) for p in pools]
        images, labels = map(np.stack, zip(*patches, strict=True))
        return images, _scored_voxels(labels.ravel(), rng)

    train_network(
        network, sample, _loss, checkpoint, steps=steps, bfloat16=bfloat16, seed=seed, progress=progress
    )
    return export(network, 2 * SIDE)


def _scored_voxels(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Choose one voxel in each run of a few, which makes the loss cheap: returns their (indices, labels)."""
    voxels = np.arange(0, len(labels), _SCORED_SHARE)
    voxels += rng.integers(_SCORED_SHARE, size=len(voxels))
    return np.stack([voxels, labels[voxels]])


def _loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus the soft Dice loss of the organs over the whole batch."""
    voxels, labels = targets
    scored = logits.permute(0, 2, 3, 4, 1).reshape(-1, CLASSES).index_select(0, voxels).T.contiguous()
    truth = (labels == torch.arange(CLASSES)[:, None]).float()
    log_probability = scored.log_softmax(0)
    probability = log_probability.exp()
    dice = (2 * (probability * truth).sum(1) + 10) / (probability.square().sum(1) + truth.sum(1) + 10)
    return 1 - dice[1:].mean() - 2 * (log_probability * truth).sum() / len(labels)
