"""Cutting turned and stretched training patches out of a scan."""

import numpy as np
from scipy.spatial.transform import Rotation

from ctcrf.parallel import compiled


def random_frame(rng: np.random.Generator, degrees: float, scale: float, stretch: float) -> np.ndarray:
    """Draw a 3 x 3 map: a turn of about `degrees`, times `scale`, times up to `stretch` along each axis."""
    turn = Rotation.from_rotvec(rng.normal(0, degrees / np.sqrt(3), 3), degrees=True).as_matrix()
    return turn * scale * rng.uniform(1 - stretch, 1 + stretch, 3)


def cut_patch(
    array: np.ndarray, centre: np.ndarray, frame: np.ndarray, shape: tuple[int, ...], outside: float
) -> np.ndarray:
    """Interpolate a float32 patch around the index `centre`; `frame` maps patch steps to array steps."""
    patch = np.empty(shape, np.float32)
    corner = centre - frame @ ((np.array(shape) - 1) / 2)
    _interpolate(array, corner, np.ascontiguousarray(frame), float(outside), patch)
    return patch


@compiled
def _interpolate(
    array: np.ndarray, corner: np.ndarray, frame: np.ndarray, outside: float, patch: np.ndarray
) -> None:
    depth, height, width = array.shape
    for k in range(patch.shape[0]):
        for j in range(patch.shape[1]):
            for i in range(patch.shape[2]):
                z = corner[0] + frame[0, 0] * k + frame[0, 1] * j + frame[0, 2] * i
                y = corner[1] + frame[1, 0] * k + frame[1, 1] * j + frame[1, 2] * i
                x = corner[2] + frame[2, 0] * k + frame[2, 1] * j + frame[2, 2] * i
                if not (0 <= z < depth - 1 and 0 <= y < height - 1 and 0 <= x < width - 1):
                    patch[k, j, i] = outside
                    continue
                c, b, a = np.uint32(z), np.uint32(y), np.uint32(x)
                z, y, x = z - c, y - b, x - a
                near = (1 - y) * ((1 - x) * array[c, b, a] + x * array[c, b, a + 1])
                near += y * ((1 - x) * array[c, b + 1, a] + x * array[c, b + 1, a + 1])
                far = (1 - y) * ((1 - x) * array[c + 1, b, a] + x * array[c + 1, b, a + 1])
                far += y * ((1 - x) * array[c + 1, b + 1, a] + x * array[c + 1, b + 1, a + 1])
                patch[k, j, i] = near + z * (far - near)
