"""The bone marks as strokes in the order in which they were made. Slicer stores only their voxels."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from CTCRFSlicer.worker.messages import Marks


def strokes(marks: Marks) -> tuple[list[tuple[np.ndarray, int]], list[str]]:
    """Return each connected mark as ([k, j, i] voxels, label), oldest first, and the history with them in it.

    A mark that the history does not name is the newest. Names stay, so that undoing restores the order too.
    """
    pieces = {}
    for layer in marks.layers:
        for value, label in layer.labels.items():
            marked = np.unravel_index(np.flatnonzero(layer.array == value), layer.array.shape)
            for voxels in _connected(np.column_stack(marked) + layer.start):
                pieces[f"{label}:{len(voxels)}:{voxels.sum(axis=0).tolist()}"] = voxels, label
    # A stroke across a mark of the other kind changes both. The smaller is then taken for the later.
    new = sorted(set(pieces) - set(marks.history), key=lambda name: (-len(pieces[name][0]), name))
    history = [*marks.history, *new]
    return [pieces[name] for name in history if name in pieces], history


def _connected(voxels: np.ndarray) -> Iterator[np.ndarray]:
    if len(voxels):
        first, second = KDTree(voxels).query_pairs(1.8, output_type="ndarray").T
        touching = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(len(voxels),) * 2)
        count, owners = sparse.csgraph.connected_components(touching, directed=False)
        yield from (voxels[owners == owner] for owner in range(count))
