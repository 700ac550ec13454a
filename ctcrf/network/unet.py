"""The U-Net that both jobs train. Needs the `train` extra."""

import io
import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """A U-Net that works at half its input's resolution and answers at the full one.

    The first layer folds each 2 x 2 x 2 block into channels and the last unfolds them, which costs an
    eighth of convolving at full resolution. Input sides are multiples of `2 ** len(widths)`.

    Args:
        classes: Output maps.
        widths: Channels at each level.
        depths: Convolutions at each level on the way down.
        inputs: Input channels.
    """

    def __init__(self, classes: int, widths: Sequence[int], depths: Sequence[int], inputs: int = 1) -> None:
        super().__init__()
        entries = [_layer(inputs, widths[0], 4, 2), *(_layer(a, b, 2, 2) for a, b in pairwise(widths))]
        self.down = nn.ModuleList(
            nn.Sequential(entry, *(_layer(width, width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )
        self.up = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in pairwise(widths))
        self.mix = nn.ModuleList(_layer(width, width) for width in widths[:-1])
        self.head = nn.ConvTranspose3d(widths[0], classes, 2, 2)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skips = []
        for level in self.down:
            image = level(image)
            skips.append(image)
        for level_number in reversed(range(len(self.up))):
            image = self.mix[level_number](self.up[level_number](image) + skips[level_number])
        return self.head(image)


def export(network: nn.Module, side: int) -> np.ndarray:
    """Return the bytes that `Network` runs, for blocks of any size. `side` is one valid side length."""
    axes = {2: "k", 3: "j", 4: "i"}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 1, side, side, side),),
            file,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": axes, "logits": axes},
            opset_version=17,
            dynamo=False,
        )
    return np.frombuffer(file.getvalue(), np.uint8)
