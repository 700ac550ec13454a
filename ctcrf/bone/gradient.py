"""The relief that the watershed floods: gradient magnitude in eight bits, with gaps in it closed."""

import numpy as np

from ctcrf.parallel import compiled, over_slabs

HU_PER_MM = 2.0
"""The gradient that one step of the eight bits stands for."""
_SIDE = 5


def gradient_magnitude(image: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Return central differences as uint8; `spacing_mm` is along (k, j, i). The outer voxels get 0."""
    out = np.zeros(image.shape, np.uint8)
    scale = (0.5 / HU_PER_MM / spacing_mm).astype(np.float32)
    over_slabs(_magnitude, len(image) - 2, image, scale, out)
    return out


def close_gaps(gradient: np.ndarray, percentile: float) -> np.ndarray:
    """Return max(G0, G_rho), where G_rho is the percentile in a 5 x 5 x 5 window. 0 changes nothing."""
    rank = min(int(_SIDE**3 * percentile / 100), _SIDE**3 - 1)
    if rank == 0:
        return gradient
    out = np.empty_like(gradient)
    over_slabs(_select, len(gradient), np.pad(gradient, _SIDE // 2, mode="symmetric"), rank, out)
    return np.maximum(gradient, out)


@compiled
def _magnitude(start: int, stop: int, image: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    up, down, across = scale[0], scale[1], scale[2]
    for k in range(start + 1, stop + 1):
        for j in range(1, image.shape[1] - 1):
            for i in range(image.shape[2] - 2):
                z = (image[k + 1, j, i + 1] - image[k - 1, j, i + 1]) * up
                y = (image[k, j + 1, i + 1] - image[k, j - 1, i + 1]) * down
                x = (image[k, j, i + 2] - image[k, j, i]) * across
                out[k, j, i + 1] = min(np.sqrt(x * x + y * y + z * z), np.float32(255))


@compiled
def _select(start: int, stop: int, padded: np.ndarray, rank: int, out: np.ndarray) -> None:
    """Find each window's value of `rank` bit by bit, a whole slice at a time so that the loops vectorise."""
    height, width = padded.shape[1:]
    length = (height - _SIDE + 1) * width - _SIDE + 1
    value = np.empty(height * width, np.uint8)
    trial, below = np.empty(length, np.uint8), np.empty(length, np.uint8)
    for k in range(start, stop):
        value[:] = 0
        for bit in range(7, -1, -1):
            for n in range(length):
                trial[n] = value[n] | (1 << bit)
                below[n] = 0
            for row in range(_SIDE * _SIDE):
                line = padded[k + row // _SIDE].ravel()[row % _SIDE * width :]
                for n in range(length):
                    for shift in range(_SIDE):
                        below[n] += line[n + shift] < trial[n]
            for n in range(length):
                value[n] = trial[n] if below[n] <= rank else value[n]
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                out[k, j, i] = value[j * width + i]
