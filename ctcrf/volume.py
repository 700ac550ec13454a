"""Voxels and their geometry, kept together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.boxes import CORNERS, Box
from ctcrf.errors import InputError

if TYPE_CHECKING:
    import SimpleITK as sitk

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Between the space of Slicer and NIfTI and ours, in either direction."""


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image.

    Attributes:
        array: Voxels indexed [k, j, i], as SimpleITK and Slicer hand them out.
        affine: The 4 x 4 matrix from (i, j, k, 1) to LPS millimetres.
    """

    array: np.ndarray
    affine: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", np.asarray(self.array))
        object.__setattr__(self, "affine", np.array(self.affine, dtype=float))
        if self.array.ndim != 3 or self.array.size == 0:
            raise InputError(f"A 3D image with one value per voxel is needed, not shape {self.array.shape}.")
        if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all() or self.voxel_ml == 0:
            raise InputError("The geometry must be a finite, invertible 4 x 4 matrix; check the spacing.")

    @classmethod
    def from_array(
        cls,
        array: ArrayLike,
        spacing: ArrayLike,
        origin: ArrayLike = (0, 0, 0),
        direction: ArrayLike = (1, 0, 0, 0, 1, 0, 0, 0, 1),
    ) -> Volume:
        """Wrap a [k, j, i] array. The geometry is as in SimpleITK: (i, j, k) order, LPS millimetres."""
        affine = np.eye(4)
        affine[:3, :3] = np.reshape(direction, (3, 3)) * np.asarray(spacing, dtype=float)
        affine[:3, 3] = origin
        return cls(np.asarray(array), affine)

    @classmethod
    def blank(cls, shape: tuple[int, ...], affine: np.ndarray) -> Volume:
        """Make a grid of read-only zeros that takes no memory."""
        return cls(np.broadcast_to(np.uint8(0), shape), affine)

    @classmethod
    def from_sitk(cls, image: sitk.Image) -> Volume:
        """Copy a SimpleITK image. A fourth axis of length one is dropped."""
        import SimpleITK as sitk

        if image.GetDimension() == 4 and image.GetSize()[3] == 1:
            image = image[:, :, :, 0]
        if image.GetDimension() != 3:
            raise InputError(f"A 3D image is needed, but this one has size {image.GetSize()}.")
        geometry = image.GetSpacing(), image.GetOrigin(), image.GetDirection()
        return cls.from_array(sitk.GetArrayFromImage(image), *geometry)

    def to_sitk(self) -> sitk.Image:
        """Copy into a SimpleITK image."""
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(self.array)
        image.SetSpacing(self.spacing.tolist())
        image.SetOrigin(self.origin.tolist())
        image.SetDirection(self.direction.ravel().tolist())
        return image

    @property
    def shape(self) -> tuple[int, ...]:
        """Voxel counts along (k, j, i)."""
        return self.array.shape

    @property
    def spacing(self) -> np.ndarray:
        """Voxel size in millimetres along (i, j, k); reverse it for the array's axes."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def origin(self) -> np.ndarray:
        """Centre of the first voxel."""
        return self.affine[:3, 3]

    @property
    def direction(self) -> np.ndarray:
        """Unit vectors of i, j and k, as columns."""
        return self.affine[:3, :3] / self.spacing

    @property
    def voxel_ml(self) -> float:
        """Volume of one voxel."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def with_array(self, array: np.ndarray) -> Volume:
        """Put other voxels on this grid."""
        if array.shape != self.shape:
            raise InputError(f"An array of shape {array.shape} does not fit a grid of shape {self.shape}.")
        return Volume(array, self.affine)

    def with_block(self, array: np.ndarray, start: ArrayLike) -> Volume:
        """Put voxels of any shape on this grid, the first at the [k, j, i] index `start`."""
        affine = self.affine.copy()
        affine[:3, 3] = self.to_world(start)
        return Volume(array, affine)

    def scaled(self, array: np.ndarray, factors: np.ndarray) -> Volume:
        """Put voxels that are `factors` times as large along (k, j, i) at this grid's outer corner."""
        step = np.diag([*factors[::-1], 1.0])
        step[:3, 3] = (factors[::-1] - 1) / 2
        return Volume(array, self.affine @ step)

    def same_grid(self, other: Volume) -> bool:
        """Say whether every voxel of the two lies in the same place, to a hundredth of a voxel."""
        corners = CORNERS * self.shape
        moved = other.to_index(self.to_world(corners))
        return self.shape == other.shape and bool(np.abs(moved - corners).max() < 0.01)

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        """Turn array indices (..., 3) in [k, j, i] order into LPS points."""
        return np.asarray(indices)[..., ::-1] @ self.affine[:3, :3].T + self.origin

    def to_index(self, points: ArrayLike) -> np.ndarray:
        """Turn LPS points (..., 3) into fractional array indices in [k, j, i] order."""
        return ((np.asarray(points) - self.origin) @ np.linalg.inv(self.affine[:3, :3]).T)[..., ::-1]

    def crop(self, box: Box) -> Volume:
        """View a block, which stays where it is in space. Steps, also negative ones, are allowed."""
        starts, _, steps = zip(*(s.indices(n) for s, n in zip(box, self.shape, strict=True)), strict=True)
        affine = self.affine @ np.diag([*steps[::-1], 1])
        affine[:3, 3] = self.to_world(starts)
        return Volume(self.array[box], affine)


Image: TypeAlias = "Volume | sitk.Image"


def as_volume(image: Image) -> Volume:
    """Accept a Volume or a SimpleITK image."""
    if isinstance(image, Volume):
        return image
    if not hasattr(image, "GetSpacing"):
        raise InputError(
            f"A Volume or a SimpleITK image is needed, not {type(image).__name__}. "
            "Give an array its geometry with Volume.from_array(array, spacing)."
        )
    return Volume.from_sitk(image)
