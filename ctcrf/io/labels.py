"""Reading a user's labels, and placing them on a scan by their geometry."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np

from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.io import images, nrrd
from ctcrf.io.formats import is_image
from ctcrf.io.header import damaged
from ctcrf.io.naming import Segment, is_background, match_structure
from ctcrf.placing import place
from ctcrf.structures import PAINTED_BACKGROUND, Structure
from ctcrf.volume import Volume

_COLORS = ((128, 174, 128), (111, 184, 210), (230, 220, 70), (216, 101, 79), (200, 200, 235), (250, 150, 200))


def read_labels(
    path: PathLike, like: Volume, structures: Sequence[Structure]
) -> tuple[Volume, tuple[Structure, ...]]:
    """Read labels onto the grid of `like`.

    A plain label map keeps its numbers. Segments of a .seg.nrrd or a DICOM SEG are matched to `structures` by
    name or code; one named "background" becomes 255, and others get new numbers in the order of their names.
    Where segments overlap, the smaller one wins.

    Returns:
        The uint8 labels, and `structures` followed by any others that the file holds.

    Raises:
        InputError: If the file is empty, holds something other than labels, or misses the scan.
    """
    content = read_label_file(Path(path))
    if isinstance(content, Volume):
        values = np.unique(content.array[content.array != 0]).tolist()
        known = {PAINTED_BACKGROUND, *(structure.label for structure in structures)}
        added = [Structure(v, f"Label {v}", _COLORS[v % len(_COLORS)]) for v in values if v not in known]
        pieces = [(content, 0)] if values else []
    else:
        pieces, added = _numbered(content, structures)
    if not pieces:
        raise InputError(f"{path} is empty: no voxel has a label.")
    labels, _ = place(pieces, like)
    if not labels.array.any():
        raise InputError(f"The labels in {path} lie outside the CT. Check that both are of the same scan.")
    return labels, (*structures, *added)


def read_label_file(path: Path) -> Volume | list[Segment]:
    """Read a plain label map as uint8, or the segments of a .seg.nrrd or a DICOM SEG."""
    if not path.is_file():
        raise InputError(
            f"{path} is a folder, not a label file." if path.exists() else f"{path} does not exist."
        )
    if not is_image(path):
        from ctcrf.io.dicom_seg import read_segments

        return read_segments(path)
    header = images.read_header(path)
    layers = images.read_layers(path, header)
    try:
        if segments := nrrd.segments(header.fields, layers):
            return segments
    except (ValueError, IndexError) as error:
        raise damaged(path, "a segment's description is invalid") from error
    array = layers[0].array
    if len(layers) > 1 or not (array.min() >= 0 and array.max() <= 255) or _has_fractions(array):
        raise InputError(f"{path} is no label map: it must hold one whole number from 0 to 255 per voxel.")
    return layers[0].with_array(
        (np.rint(array) if array.dtype.kind == "f" else array).astype(np.uint8, copy=False)
    )


def _has_fractions(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and any(np.abs(plane - np.rint(plane)).max() > 0.01 for plane in array)


def _numbered(
    segments: Sequence[Segment], structures: Sequence[Structure]
) -> tuple[list[tuple[Volume, int]], list[Structure]]:
    """Give each segment its label value, in the order of painting, and list the structures that are new."""
    added: dict[str, Structure] = {}
    fresh = count(max((structure.label for structure in structures), default=0) + 1)
    pieces = []
    for name, codes, color, mask in sorted(segments, key=lambda segment: segment.name):
        if mask is None:
            continue
        if is_background(name):
            pieces.append((mask, PAINTED_BACKGROUND))
            continue
        structure = match_structure(name, codes, structures) or added.get(name)
        if structure is None:
            structure = added[name] = Structure(next(fresh), name, color)
        if structure.label >= PAINTED_BACKGROUND:
            raise InputError(f"There are more than {PAINTED_BACKGROUND - 1} structures. Keep fewer segments.")
        pieces.append((mask, structure.label))
    pieces.sort(key=lambda piece: (piece[1] != PAINTED_BACKGROUND, -np.count_nonzero(piece[0].array)))
    return pieces, list(added.values())
