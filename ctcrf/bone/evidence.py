"""The network's opinion of every voxel."""

from typing import NamedTuple

import numpy as np

from ctcrf.boxes import Box, bounding_box
from ctcrf.grid import resize_labels
from ctcrf.masks import grow
from ctcrf.network.runtime import MOST_CALLS, Network
from ctcrf.parallel import thread_map
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

WIDTHS = (32, 48, 64)
DEPTHS = (0, 1, 2)
SIDE_MULTIPLE = 2 ** len(WIDTHS)
SUREST_LOGIT = 8.0
_SLAB = 72
_HALO = 8
_FAINTEST_BONE_HU = 110


class Evidence(NamedTuple):
    """Log-odds on the working grid. `metal` tells metal from enamel and contrast, in very dense voxels."""

    bone: np.ndarray
    metal: np.ndarray


def network_input(hu: np.ndarray) -> np.ndarray:
    """Squash HU so that soft tissue keeps its contrast beside cortex and metal."""
    shifted = np.clip(hu, -1024, 3071, dtype=np.float32) - 100
    return 3 * shifted / (np.abs(shifted) + 500)


def find_evidence(
    working: Volume, body: np.ndarray, network: Network, progress: Progress = silent
) -> tuple[Evidence, Box | None]:
    """Run the network in slabs, skipping air and whatever is far from anything bright in the coarse `body`.

    Returns:
        The evidence, and the block in which anything was looked at.
    """
    near_body = resize_labels(grow(body, 2), working.shape)
    bright = (working.array > _FAINTEST_BONE_HU) & near_body
    evidence = Evidence(
        np.full(working.shape, -SUREST_LOGIT, np.float32), np.full(working.shape, -SUREST_LOGIT, np.int8)
    )

    def run(rows: slice) -> None:
        reach = slice(max(rows.start - _HALO, 0), rows.stop + _HALO)
        box = bounding_box(bright[reach], 4)
        if box is not None:
            # Every slab pools on one lattice, wherever its first bright voxel happens to be.
            box = tuple(slice(side.start - side.start % SIDE_MULTIPLE, side.stop) for side in box)
            logits = _logits(network, working.array[reach, box[1], box[2]])
            logits = logits[:, rows.start - reach.start : rows.stop - reach.start].clip(
                -SUREST_LOGIT, SUREST_LOGIT
            )
            block = (rows, box[1], box[2])
            for whole, found in zip(evidence, logits, strict=True):
                np.copyto(whole[block], found, casting="unsafe", where=near_body[block])

    slabs = _slabs(working.shape[0])
    for done in range(0, len(slabs), 8):
        progress("Looking for bone", done / len(slabs))
        thread_map(run, slabs[done : done + 8], MOST_CALLS)
    return evidence, bounding_box(bright, 3)


def _slabs(count: int) -> list[slice]:
    """Cut into an even number of slabs, so that two cores finish together."""
    number = 1 if count <= _SLAB // 2 else 2 * -(-count // (2 * _SLAB))
    size = SIDE_MULTIPLE * -(-count // (number * SIDE_MULTIPLE))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _logits(network: Network, hu: np.ndarray) -> np.ndarray:
    padded = np.pad(network_input(hu), [(0, -side % SIDE_MULTIPLE) for side in hu.shape], mode="edge")
    return network(padded)[:, : hu.shape[0], : hu.shape[1], : hu.shape[2]]
