"""What a file says of its image before any voxel is read."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctcrf.errors import InputError


@dataclass(frozen=True, eq=False)
class Header:
    """An image without its voxels.

    Attributes:
        shape: Voxel counts along (k, j, i).
        affine: The 4 x 4 matrix from (i, j, k, 1) to LPS millimetres.
        itemsize: Bytes per voxel once read.
        layers: Values per voxel.
        fields: Named text that the file carries.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    itemsize: int
    layers: int = 1
    fields: dict[str, str] = field(default_factory=dict)

    @property
    def spacing(self) -> np.ndarray:
        """Voxel size in millimetres along (i, j, k)."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)


def damaged(path: Path, reason: str) -> InputError:
    """Make the error for a file that cannot be decoded."""
    reason = " ".join(reason.split()).rstrip(".")[:160]
    return InputError(f"{path} is damaged or truncated ({reason}). Copy or export it again.")
