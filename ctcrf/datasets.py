"""Folders of labelled scans, in this project's layout, nnU-Net's or TotalSegmentator's."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.io.formats import is_image, stem
from ctcrf.io.labels import read_label_file
from ctcrf.io.naming import match_structure
from ctcrf.io.scans import read_volume
from ctcrf.placing import place
from ctcrf.structures import BONE, BONE_STRUCTURES, ORGAN_STRUCTURES, Structure
from ctcrf.volume import Volume

JobName = Literal["bone", "organs"]
_STRUCTURES: dict[str, tuple[Structure, ...]] = {"bone": BONE_STRUCTURES, "organs": ORGAN_STRUCTURES}
_LEAST_INSIDE = 0.9
_LEAST_BONE_HU = 70
_MOST_FAT_OR_AIR = 0.25


@dataclass(frozen=True, eq=False)
class Case:
    """One labelled scan, which stays on disk until it is loaded.

    Attributes:
        name: The name of its folder or file.
        job: Which labels it has.
        ct: The scan's file.
        labels: Each label file, with the table from its values to ours; None where they are ours already.
    """

    name: str
    job: JobName
    ct: Path
    labels: Mapping[Path, np.ndarray | None]

    @property
    def files(self) -> tuple[Path, ...]:
        """The scan's file, then those of its labels."""
        return self.ct, *self.labels

    def load(self) -> tuple[Volume, Volume]:
        """Read the CT, and its labels as uint8 in our numbers on its grid. Errors name the case."""
        try:
            ct = read_volume(self.ct)
            labels, inside = place((piece for path in self.labels for piece in self._pieces(path)), ct)
            _check_fit(ct, labels, inside, self.job)
        except InputError as error:
            raise InputError(f"Case {self.name}: {error}") from error
        return ct, labels

    def _pieces(self, path: Path) -> list[tuple[Volume, int]]:
        content, table = read_label_file(path), self.labels[path]
        if isinstance(content, Volume):
            return [(content if table is None else content.with_array(table[content.array]), 0)]
        matches = ((s.mask, match_structure(s.name, s.codes, _STRUCTURES[self.job])) for s in content)
        pieces = [(mask, structure.label) for mask, structure in matches if mask and structure]
        if not pieces:
            raise InputError(f"no segment of {path} is named or coded as {_names(self.job)}.")
        return sorted(pieces, key=lambda piece: -np.count_nonzero(piece[0].array))


def find_cases(folder: PathLike, job: JobName) -> list[Case]:
    """List a folder's cases that have labels for `job`, by name. No voxel is read.

    Three layouts are recognised:
        - this project's: CASE/ct with CASE/bone or CASE/organs, in any image format
        - nnU-Net's: dataset.json, imagesTr/ and labelsTr/
        - TotalSegmentator's: CASE/ct.nii.gz with one mask for each structure in CASE/segmentations/
    In the last two, structures are recognised by name, and all single bones are joined.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    if (folder / "dataset.json").is_file():
        cases = _nnunet_cases(folder, job)
    else:
        homes = [folder, *sorted(child for child in folder.iterdir() if child.is_dir())]
        cases = [case for home in homes if (case := _folder_case(home, job))]
    if not cases:
        raise InputError(
            f"{folder} holds no case with {job} labels. Expected are CASE/ct.nii.gz beside "
            f"CASE/{job}.nii.gz, or an nnU-Net or TotalSegmentator data set."
        )
    return cases


def _names(job: JobName) -> str:
    return ", ".join(structure.name for structure in _STRUCTURES[job])


def _images(folder: Path) -> dict[str, Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return {stem(file): file for file in files if is_image(file) and not file.name.startswith(".")}


def _label_for(name: str, job: JobName) -> int:
    """Return our number for a data set's structure. A cyst or tumour belongs to the organ that it is in."""
    for lesion in ("cyst", "tumor", "tumour") if job == "organs" else ():
        name = name.casefold().replace(lesion, " ")
    structure = match_structure(name, (), _STRUCTURES[job])
    return structure.label if structure else 0


def _folder_case(folder: Path, job: JobName) -> Case | None:
    files = {name.casefold(): file for name, file in _images(folder).items()}
    labels: dict[Path, np.ndarray | None] = {}
    if job in files:
        labels[files[job]] = None
    else:
        for name, file in _images(folder / "segmentations").items():
            if label := _label_for(name, job):
                labels[file] = np.array([0] + 255 * [label], np.uint8)
    return (
        Case(Path(os.path.abspath(folder)).name, job, files["ct"], labels)
        if labels and "ct" in files
        else None
    )


def _nnunet_cases(folder: Path, job: JobName) -> list[Case]:
    path = folder / "dataset.json"
    try:
        description = json.loads(path.read_bytes())
        table = _nnunet_table(description["labels"], job)
        channels = description.get("channel_names") or description.get("modality") or {"0": "CT"}
        cts = [int(number) for number, name in channels.items() if "CT" in name.upper() or len(channels) == 1]
    except (ValueError, LookupError, TypeError, AttributeError, OSError) as error:
        raise InputError(f"{path} is no nnU-Net description with labels and channels ({error}).") from error
    if not cts:
        raise InputError(f"{path} lists no CT among its channels.")
    if not table.any():
        raise InputError(f"No label in {path} is named as {_names(job)}.")
    scans, cases = _images(folder / "imagesTr"), []
    for name, file in _images(folder / "labelsTr").items():
        ct = scans.get(f"{name}_{cts[0]:04d}") or scans.get(name)
        if ct is None:
            raise InputError(f"Case {name}: it has labels, but no scan in {folder / 'imagesTr'}.")
        cases.append(Case(name, job, ct, {file: table}))
    return cases


def _nnunet_table(labels: Mapping[str, Any], job: JobName) -> np.ndarray:
    """Read version 2's {name: value or values}, or version 1's {value: name}."""
    table = np.zeros(256, np.uint8)
    for key, entry in labels.items():
        name, values = (entry, key) if key.isdigit() and isinstance(entry, str) else (key, entry)
        if label := _label_for(name, job):
            table[np.array(values, dtype=int)] = label
    return table


def _check_fit(ct: Volume, labels: Volume, inside: float, job: JobName) -> None:
    """Refuse labels that lie beside the scan, or on tissue that cannot be what they say."""
    remedy = "Check that both files are of the same scan, and their orientation."
    if inside < _LEAST_INSIDE:
        raise InputError(f"its labels do not fit its scan: {1 - inside:.0%} of them lie outside it. {remedy}")
    known = labels.array == BONE.label if job == "bone" else (labels.array > 0) & (labels.array <= 5)
    values = ct.array[known]
    if not values.size:
        return
    if job == "bone" and (median := np.median(values)) < _LEAST_BONE_HU:
        raise InputError(
            f"its labels do not fit its scan: the bone has a median of {median:.0f} HU. {remedy}"
        )
    if job == "organs" and (share := np.mean(values < -60)) > _MOST_FAT_OR_AIR:
        raise InputError(f"its labels do not fit its scan: {share:.0%} of the organs is fat or air. {remedy}")
