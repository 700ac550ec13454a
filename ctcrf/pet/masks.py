"""The user's own bone mask and lesions."""

from collections import Counter
from pathlib import Path

import numpy as np

from ctcrf.boxes import bounding_box
from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.io.formats import stem
from ctcrf.io.labels import read_label_file
from ctcrf.io.naming import is_background, match_structure
from ctcrf.placing import place
from ctcrf.structures import BONE, CORTEX, MARROW, METAL, PAINTED_BACKGROUND
from ctcrf.volume import Volume

METAL_HU = 1000
SOFT_HU = 50
"""No whole bone has a mean below this, so it gives away a map that numbers organs as well."""


def bone_and_metal(mask: Volume, ct: Volume) -> Volume:
    """Turn a mask on the CT's grid into 1 for bone and 2 for metal.

    Every label is bone, so a mask that numbers single bones works. The exceptions are 2, if it is as dense
    as metal, and 255 beside other labels, which is painted background.
    """
    if not mask.same_grid(ct):
        raise InputError(f"The bone mask (shape {mask.shape}) is not on the CT's grid (shape {ct.shape}).")
    inside = mask.array != 0
    values, which = np.unique(mask.array[inside], return_inverse=True)
    if (values % 1 != 0).any():
        raise InputError("The bone mask holds fractions. Threshold it into whole label numbers.")
    means = np.bincount(which, ct.array[inside]) / np.bincount(which)
    kinds = np.where((values == METAL.label) & (means >= METAL_HU), METAL.label, BONE.label)
    if len(values) > 1:
        kinds[values == PAINTED_BACKGROUND] = 0
    for value, mean in zip(values[kinds > 0], means[kinds > 0], strict=True):
        if mean < SOFT_HU and len(values) > 3:
            raise InputError(
                f"Label {value:g} of the bone mask has a mean of {mean:.0f} HU, so it is not bone. "
                "Give a mask of bone alone, drawn on this CT."
            )
    labels = np.zeros(ct.shape, np.uint8)
    labels[inside] = kinds[which]
    return ct.with_array(labels)


def read_bone(path: PathLike, ct: Volume) -> Volume:
    """Read a bone mask onto the CT's grid. Where a segment is named or coded as bone, others are left out."""
    content = read_label_file(Path(path))
    if isinstance(content, Volume):
        pieces = [(content, 0)]
    else:
        drawn = [
            (mask, match_structure(name, codes, (BONE, CORTEX, MARROW, METAL)))
            for name, codes, _, mask in content
            if mask and not is_background(name)
        ]
        bones = [mask for mask, kind in drawn if kind not in (None, METAL)]
        pieces = [(mask, BONE.label) for mask in bones or [mask for mask, kind in drawn if kind is None]]
        pieces += [(mask, METAL.label) for mask, kind in drawn if kind == METAL]
    labels, _ = place(pieces, ct)
    if not labels.array.any():
        raise InputError(f"{path} marks no voxel of the CT. Check that both are of the same scan.")
    return labels


def read_lesions(*paths: PathLike) -> dict[str, Volume]:
    """Read a mask for each segment, or each value of a label map, in the files. They may overlap."""
    lesions: dict[str, Volume] = {}
    seen: Counter[str] = Counter()
    for path in paths:
        if not (regions := _regions(Path(path))):
            raise InputError(f"{path} is empty: no voxel has a label.")
        for name, mask in regions:
            while name in lesions:
                seen[name] += 1
                name = f"{name} ({seen[name] + 1})"
            lesions[name] = mask
    return lesions


def _regions(path: Path) -> list[tuple[str, Volume]]:
    content = read_label_file(path)
    if not isinstance(content, Volume):
        return [(name, mask) for name, _, _, mask in content if mask and not is_background(name)]
    values = np.unique(content.array[content.array != 0]).tolist()
    regions = []
    for value in values:
        block = content.crop(bounding_box(content.array == value) or ())
        name = f"{stem(path)} {value}" if len(values) > 1 else stem(path)
        regions.append((name, block.with_array(block.array == value)))
    return regions
