"""Label maps as the blocks that Slicer stores. Needs only numpy."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctcrf.boxes import Box, bounding_box, filled_planes
from ctcrf.volume import Volume


@dataclass(frozen=True)
class Layer:
    """A block of a label map, as Slicer stores segments that do not overlap.

    Attributes:
        array: Stored values, [k, j, i].
        start: Index in the scan of the first voxel. The block may reach beyond the scan.
        labels: The label that each stored value stands for; other values stand for nothing.
    """

    array: np.ndarray
    start: tuple[int, ...]
    labels: dict[int, int]

    def trimmed(self) -> "Layer":
        """View the smallest block that holds every non-zero voxel."""
        box = bounding_box(self.array)
        if box is None:
            return Layer(np.zeros((1, 1, 1), np.uint8), (0, 0, 0), self.labels)
        start = tuple(first + span.start for first, span in zip(self.start, box, strict=True))
        return Layer(self.array[box], start, self.labels)

    def placed(self, affine: np.ndarray) -> Volume:
        """View the stored values as a volume, given the scan's matrix."""
        return Volume(self.array, affine).with_block(self.array, self.start)

    def copy(self) -> "Layer":
        """Detach from memory that the user may paint in."""
        return Layer(self.array.copy(), self.start, self.labels)

    def runs(self) -> list["Layer"]:
        """Copy each run of planes that hold anything. A few slices far apart then take little memory."""
        planes = filled_planes(self.array)
        runs = np.split(planes, np.flatnonzero(np.diff(planes) > 1) + 1) if len(planes) else []
        k, *others = self.start
        blocks = (Layer(self.array[r[0] : r[-1] + 1], (k + int(r[0]), *others), self.labels) for r in runs)
        return [block.trimmed().copy() for block in blocks]


def compose(layers: Iterable[Layer], box: Box) -> np.ndarray:
    """Return the uint8 labels in a block of the scan. Where layers overlap, the later one wins."""
    low, high = np.array([(span.start, span.stop) for span in box]).T
    labels = np.zeros(high - low, np.uint8)
    for layer in layers:
        first = np.maximum(low, layer.start)
        last = np.maximum(first, np.minimum(high, np.add(layer.start, layer.array.shape)))
        source = layer.array[tuple(map(slice, first - layer.start, last - layer.start))]
        target = labels[tuple(map(slice, first - low, last - low))]
        table = np.zeros(max(layer.labels, default=0) + 2, np.uint8)
        table[list(layer.labels)] = list(layer.labels.values())
        for plane, values in zip(target, source, strict=True):
            if values.any():
                mapped = table.take(values, mode="clip")
                np.copyto(plane, mapped, where=mapped != 0)
    return labels


def fingerprint(layers: Iterable[Layer], crc32: Callable[[Any], int] = zlib.crc32) -> str:
    """Sum up the voxels, in a way that cropping and saving do not change."""
    blocks = [layer.trimmed() for layer in layers]
    return str(
        [
            (*block.start, *block.array.shape, crc32(np.ascontiguousarray(block.array, np.uint8).data))
            for block in blocks
            if block.array[0].any()
        ]
    )
