"""What thresholds alone can say for certain about a scan: the start of self-training."""

import numpy as np
from scipy import ndimage

from ctcrf.bone.training.examples import UNKNOWN
from ctcrf.bone.working import body_mask
from ctcrf.grid import resize_labels
from ctcrf.masks import IN_PLANE, enclosed, large_pieces
from ctcrf.volume import Volume


def certain_labels(ct: Volume, cortex_hu: float) -> np.ndarray:
    """Label a canonical CT 1, 0 or UNKNOWN.

    Bone is any large piece above `cortex_hu`, and the fat that it encloses in a slice. Not bone is
    whatever is dim and not surrounded by anything bright, or lies outside the patient.
    """
    hu = ct.array
    body = resize_labels(body_mask(ct), ct.shape)
    cortex = large_pieces((hu > cortex_hu) & body, 3 / ct.voxel_ml)
    holes, count = ndimage.label(enclosed(cortex), IN_PLANE)
    numbers = np.arange(count + 1)
    fatty = (np.abs(ndimage.median(hu, holes, numbers) + 80) < 70) & (numbers > 0)
    bright = large_pieces((hu > 130) & body, 0.1 / ct.voxel_ml)
    reach = tuple(2 * np.round(9 / ct.spacing[::-1]).astype(int) + 1)
    surrounded = ndimage.minimum_filter(ndimage.maximum_filter(bright, reach), reach)
    labels = np.where(surrounded & (hu > -200), UNKNOWN, 0).astype(np.uint8)
    labels[cortex | fatty[holes]] = 1
    return labels
