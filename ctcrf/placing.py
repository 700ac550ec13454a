"""Carrying labels and images from one grid to another by their geometry."""

from collections.abc import Iterable

import numpy as np

from ctcrf.boxes import CORNERS, Box, bounding_box
from ctcrf.volume import Volume


def carry(volume: Volume, grid: Volume, order: int = 0, outside: float = 0) -> np.ndarray:
    """Sample a volume on another grid: the nearest voxel, or with `order` 1 linearly."""
    from scipy.ndimage import affine_transform

    matrix = (np.linalg.inv(volume.affine) @ grid.affine)[np.ix_([2, 1, 0], [2, 1, 0, 3])]
    return affine_transform(
        volume.array, matrix, output_shape=grid.shape, order=order, mode="grid-constant", cval=outside
    )


def place(pieces: Iterable[tuple[Volume, int]], like: Volume) -> tuple[Volume, float]:
    """Paint pieces on the grid of `like`, later over earlier, each with its value or with 0 its own values.

    Returns:
        The labels, and the share of the pieces' volume that lies within the grid.
    """
    out = np.zeros(like.shape, np.uint8)
    total = inside = 0.0
    for piece, value in pieces:
        if box := bounding_box(piece.array):
            piece = piece.crop(box)
            target, moved, whole = _nearest(piece, like)
            np.copyto(out[target], value or moved, where=moved != 0, casting="unsafe")
            volume = np.count_nonzero(piece.array) * piece.voxel_ml
            total += volume
            inside += volume if whole else np.count_nonzero(moved) * like.voxel_ml
    return like.with_array(out), inside / total if total else 1.0


def _nearest(piece: Volume, like: Volume) -> tuple[Box, np.ndarray, bool]:
    """Return the block of `like` that a piece reaches, its labels there, and whether all of it is there."""
    corners = CORNERS * piece.shape - 0.5
    reach = like.to_index(piece.to_world(corners))
    low, high = np.ceil(reach.min(axis=0)), np.floor(reach.max(axis=0)) + 1
    whole = bool((low >= 0).all() and (high <= like.shape).all())
    box = tuple(
        slice(*np.clip(span, 0, n).astype(int)) for *span, n in zip(low, high, like.shape, strict=True)
    )
    shape = like.array[box].shape
    if 0 in shape:
        return box, np.zeros(shape, np.uint8), False
    block = like.crop(box)
    if piece.same_grid(block):
        return box, piece.array, whole
    return box, carry(piece, block), whole
