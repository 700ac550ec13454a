"""Training the bone network. Needs the `train` extra."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ctcrf.bone.evidence import DEPTHS, SIDE_MULTIPLE, WIDTHS
from ctcrf.bone.training.pool import PatchPool
from ctcrf.network.trainer import train_network
from ctcrf.network.unet import UNet, export
from ctcrf.progress import Progress, silent


class BoneNetwork(UNet):
    """Sees a scan through three windows: lung, soft tissue and bone.

    Besides an offset, it chooses how much each voxel's own intensity counts, which keeps edges sharp
    although the U-Net works at half resolution.
    """

    def __init__(self) -> None:
        super().__init__(3, WIDTHS, DEPTHS, inputs=3)

    def freeze_statistics(self) -> None:
        """Normalise as in prediction from now on: four patches are too unlike a whole scan."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm3d):
                module.eval()

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        windows = [(image + 1).clamp(-1, 0), image.clamp(-1, 0.8), (image - 0.5).clamp(0, 3)]
        offset, metal, gain = super().forward(torch.cat(windows, 1)).split(1, 1)
        return torch.cat([offset - 2.5 + (gain + 1) * image.clamp(-0.6, 1.2), metal], 1)


def fit_network(
    shares: Mapping[Path, float],
    checkpoint: Path,
    *,
    steps: int,
    start: Path | None = None,
    rate: float = 4e-3,
    bfloat16: bool = False,
    progress: Progress = silent,
) -> np.ndarray:
    """Train on stored scans, from nothing or from the checkpoint `start`, and return the ONNX bytes."""
    torch.manual_seed(0)
    network = BoneNetwork()
    if start:
        network.load_state_dict(torch.load(start, weights_only=True)["network"])
        network.freeze_statistics()
    pool = PatchPool(shares)
    train_network(
        network,
        pool,
        _loss,
        checkpoint,
        steps=steps,
        rate=rate,
        bfloat16=bfloat16,
        seed=steps,
        progress=progress,
    )
    return export(network, 2 * SIDE_MULTIPLE)


def _loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy and Dice on the known voxels, plus cross-entropy for metal on the very dense ones."""
    bone, metal, known, dense = targets.unbind(1)
    bone_logit, metal_logit = logits.contiguous().unbind(1)
    probability = torch.sigmoid(bone_logit) * known
    dice = (2 * (probability * bone).sum() + 1) / ((probability**2).sum() + (bone**2).sum() + 1)
    loss = 5 * binary_cross_entropy_with_logits(bone_logit, bone, known) + 1 - dice
    where = dense > 0
    metal_loss = binary_cross_entropy_with_logits(metal_logit[where], metal[where], reduction="sum")
    return loss + 0.05 * metal_loss / (where.sum() + 300)
