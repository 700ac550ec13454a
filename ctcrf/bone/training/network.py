"""Training the bone network. Needs the `train` extra."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ctcrf.bone.evidence import DEPTHS, SIDE_MULTIPLE, WIDTHS
from ctcrf.bone.model import BoneModel
from ctcrf.bone.training.examples import load_labelled
from ctcrf.bone.training.pool import PatchPool, store_scan
from ctcrf.datasets import Case
from ctcrf.io.digests import fingerprint
from ctcrf.network.trainer import train_network
from ctcrf.network.unet import UNet, export
from ctcrf.progress import Progress, part, silent

TUNING_RATE = 8e-4


class BoneNetwork(UNet):
    """Sees a scan through three windows: lung, soft tissue and bone.

    Besides an offset, it chooses how much each voxel's own intensity counts, which keeps edges sharp
    although the U-Net works at half resolution.
    """

    def __init__(self) -> None:
        super().__init__(3, WIDTHS, DEPTHS, inputs=3)

    def take_over(self, exported: np.ndarray) -> None:
        """Load the weights of an exported network, in which each normalisation is part of its convolution."""
        graph = onnx.load_model_from_string(exported.tobytes()).graph
        values = {entry.name: torch.tensor(onnx.numpy_helper.to_array(entry)) for entry in graph.initializer}
        nodes = [node for node in graph.node if node.op_type in ("Conv", "ConvTranspose")]
        way_up = [layer for pair in zip(self.up[::-1], self.mix[::-1], strict=True) for layer in pair]
        way_down = [layer for level in self.down for layer in level.children()]
        layers: list[Any] = [*way_down, *way_up, self.head]
        for layer, node in zip(layers, nodes, strict=True):
            weighted, shifted = (layer[0], layer[1]) if isinstance(layer, nn.Sequential) else (layer, layer)
            weighted.weight.data, shifted.bias.data = (values[name] for name in node.input[1:])

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        windows = [(image + 1).clamp(-1, 0), image.clamp(-1, 0.8), (image - 0.5).clamp(0, 3)]
        offset, metal, gain = super().forward(torch.cat(windows, 1)).split(1, 1)
        return torch.cat([offset - 2.5 + (gain + 1) * image.clamp(-0.6, 1.2), metal], 1)


def fit_network(
    network: BoneNetwork,
    shares: Mapping[Path, float],
    checkpoint: Path,
    steps: int,
    rate: float,
    bfloat16: bool,
    progress: Progress,
) -> np.ndarray:
    """Train on stored scans, each drawn with its share, and return the ONNX bytes."""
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


def starting_network(checkpoint: Path | None) -> BoneNetwork:
    """Return a new network, or one that goes on from a checkpoint.

    The latter normalises as in prediction, because four patches are too unlike a whole scan.
    """
    torch.manual_seed(0)
    network = BoneNetwork()
    if checkpoint:
        network.eval().load_state_dict(torch.load(checkpoint, weights_only=True)["network"])
    return network


def tune_network(
    model: BoneModel,
    cases: Sequence[Case],
    work: Path,
    steps: int,
    bfloat16: bool = False,
    progress: Progress = silent,
) -> BoneModel:
    """Go on training a model's network on `cases`. A run with the same `work`, model and cases resumes."""
    folders = [work / "scans" / _key([fingerprint(path, "") for path in case.files]) for case in cases]
    for number, (case, folder) in enumerate(zip(cases, folders, strict=True)):
        progress("Preparing scans", 0.1 * number / len(cases))
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            store_scan(folder, *load_labelled(case))
    network = BoneNetwork().eval()
    network.take_over(model.onnx)
    checkpoint = work / f"{_key(model.onnx.tobytes(), [folder.name for folder in folders])}.pt"
    shares = dict.fromkeys(folders, 1.0)
    return replace(
        model,
        onnx=fit_network(network, shares, checkpoint, steps, TUNING_RATE, bfloat16, part(progress, 0.1, 1)),
    )


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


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
