"""File names: which files to look at, and the format that each extension stands for."""

import os
from pathlib import Path

from ctcrf.files import PathLike

NIFTI = (".nii.gz", ".nii")
IMAGES = (*NIFTI, ".nrrd", ".mha")
"""Image files that are both read and written."""
DETACHED = (".nhdr", ".mhd")
"""Headers with their voxels in another file, which are only read."""
LABEL_MAPS = (".seg.nrrd", *IMAGES)
DICOM = (".rtstruct.dcm", ".dcm")
SURFACES = (".stl", ".obj")
TABLES = (".csv", ".json")
PICTURES = (".png", ".jpg", ".jpeg")
LABELS = (*LABEL_MAPS, *DICOM, *SURFACES)
RESULTS = (*LABELS, *TABLES, *PICTURES)


def extension(path: PathLike) -> str:
    """Return a path's extension in lower case, both parts of one such as .seg.nrrd included."""
    name = Path(path).name.lower()
    return next((known for known in RESULTS if name.endswith(known)), Path(name).suffix)


def stem(path: PathLike) -> str:
    """Return a path's name without its `extension`."""
    name = Path(path).name
    return name[: len(name) - len(extension(path))]


def is_image(path: PathLike) -> bool:
    """Say whether a path is named as an image file that can be read."""
    return extension(path) in (*LABEL_MAPS, *DETACHED)


def files_under(folder: Path) -> list[Path]:
    """List the files in a folder and all below it, leaving out hidden ones."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.is_file())
