"""The soft-tissue window that every organ model sees, and the body inside it."""

import numpy as np

from ctcrf.boxes import Box, bounding_box
from ctcrf.volume import Volume

LOW_HU, HIGH_HU = -125, 240
"""The range that all training scans have in common. True and clipped HU look the same through it."""
CLASSES = 6
"""Background and the five organs, numbered as in `structures.ORGAN_STRUCTURES`."""
LIVER, RIGHT_KIDNEY, LEFT_KIDNEY, GALLBLADDER, SPLEEN = range(1, CLASSES)
_BODY_STEP_MM = 6.0


def window(ct: Volume) -> Volume:
    """Clip a scan to the soft-tissue window."""
    return ct.with_array(np.clip(ct.array, LOW_HU, HIGH_HU))


def network_input(hu: np.ndarray) -> np.ndarray:
    """Scale windowed HU so that air is 0, like the padding of the network's convolutions."""
    return (np.clip(hu, LOW_HU, HIGH_HU) - np.float32(LOW_HU)) / np.float32(180)


def body_box(ct: Volume) -> Box:
    """Return the block that holds the patient, without most of the air and the table's thin shell."""
    steps = np.maximum(np.round(_BODY_STEP_MM / ct.spacing[::-1]), 1).astype(int)
    tissue = ct.array[:: steps[0], :: steps[1], :: steps[2]] > -60
    thick = tissue & np.roll(tissue, 1, 1) & np.roll(tissue, 1, 2) & np.roll(tissue, 2, 1)
    box = bounding_box(thick, 3)
    if box is None:
        return tuple(slice(0, size) for size in ct.shape)
    return tuple(slice(s.start * n, min(s.stop * n, m)) for s, n, m in zip(box, steps, ct.shape, strict=True))
