"""Model-labelled references for scans that have no bone labels: a teacher network's opinion, corrected."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ctcrf.bone.evidence import find_evidence
from ctcrf.bone.training.examples import UNKNOWN
from ctcrf.bone.training.rules import certain_labels
from ctcrf.bone.working import body_mask, network_grid
from ctcrf.boxes import Box
from ctcrf.grid import resample, resize
from ctcrf.hounsfield import AIR_HU
from ctcrf.masks import enclosed, grow, large_pieces
from ctcrf.network.runtime import Network
from ctcrf.volume import Volume

_FINE_MM = (1.6, 1.6, 2.0)
_BONE_ABOVE = 0.4
_MAIN_PIECE_ML = 80
_DENSE_HU = 1500


@dataclass(frozen=True)
class Notes:
    """What looking at one scan has shown. A box is [k0, k1, j0, j1, i0, i1] in the canonical scan.

    Attributes:
        cortex_hu: Every large piece above this is bone. None where contrast or artefacts are as bright.
        hollow: Whatever bone encloses in a slice is marrow: a limb, with no spinal canal.
        not_bone: Boxes that hold no bone.
        not_loose: Boxes in which only the main skeleton is bone, and no loose piece.
        unsure: Boxes in which what is bright could not be decided.
        injected: Boxes in which what is denser than cortex is contrast in a vein.
        metal: Boxes in which it is metal.
    """

    cortex_hu: float | None = None
    hollow: bool = False
    not_bone: tuple[list[int], ...] = ()
    not_loose: tuple[list[int], ...] = ()
    unsure: tuple[list[int], ...] = ()
    injected: tuple[list[int], ...] = ()
    metal: tuple[list[int], ...] = ()


def read_notes() -> dict[str, Notes]:
    """Return the notes on each scan that gets a reference, by its folder within the data folder."""
    entries = json.loads(Path(__file__).with_name("corrections.json").read_bytes())
    return {
        name: Notes(**{key: value for key, value in entry.items() if key != "why"})
        for name, entry in entries.items()
    }


def unwindow(ct: Volume) -> Volume:
    """Give a scan that was clipped to a soft-tissue window plausible air and cortex again."""
    hu = ct.array.astype(np.float32)
    solid_floor = ndimage.gaussian_filter((hu <= hu.min() + 1).astype(np.float32), (0, 1, 1))
    ceiling = ndimage.gaussian_filter(np.clip((hu - hu.max()) / 40 + 1, 0, 1), (0, 0.6, 0.6))
    hu += (AIR_HU - hu.min()) * np.clip(3 * solid_floor - 2, 0, 1) + 350 * ceiling**2
    return ct.with_array(hu.astype(np.int16))


def teacher_probability(ct: Volume, teacher: Network) -> np.ndarray:
    """Average the teacher over the usual grid and, mirrored, a finer one; return it on the scan's grid."""
    total = np.zeros(ct.shape, np.float32)
    for working, step in ((network_grid(ct), 1), (resample(ct, _FINE_MM), -1)):
        seen = working.with_array(working.array[:, :, ::step])
        logit = find_evidence(seen, body_mask(seen), teacher)[0].bone[:, :, ::step]
        total += resize(expit(logit), ct.shape) / 2
    return total


def make_reference(
    ct: Volume, probability: np.ndarray, notes: Notes, organs: np.ndarray | None
) -> np.ndarray:
    """Return labels (0, 1, UNKNOWN) from a teacher's probability. Labelled `organs` hold no bone."""
    bone = probability > _BONE_ABOVE
    if notes.cortex_hu:
        bone |= certain_labels(ct, notes.cortex_hu) == 1
    if notes.hollow:
        bone |= enclosed(bone) & (ct.array > -200)
    excluded = np.zeros(ct.shape, bool) if organs is None else organs > 0
    for box in notes.not_bone:
        excluded[_box(box)] = True
    for box in notes.injected:
        excluded[_box(box)] |= grow(ct.array[_box(box)] > _DENSE_HU)
    pieces, _ = ndimage.label(bone & ~excluded)
    sizes_ml = np.bincount(pieces.ravel()) * ct.voxel_ml
    loose = sizes_ml < _MAIN_PIECE_ML
    dropped = sizes_ml < 0.15
    for box in notes.not_loose:
        dropped |= loose & (
            np.bincount(pieces[_box(box)].ravel(), minlength=len(loose)) * ct.voxel_ml > sizes_ml / 2
        )
    dropped[0] = True
    bone = ~dropped[pieces]
    # Thin bone, which the teacher tends to miss, continues from bone that it has found.
    unknown = grow(bone, 2) & ~bone & (probability > 0.15) & (ct.array > 200)
    if not notes.cortex_hu:
        discs, doubtful = _find_discs(ct, bone, probability)
        bone &= ~discs
        unknown = (unknown | doubtful) & ~discs
    for box in notes.metal:
        unknown[_box(box)] |= grow(ct.array[_box(box)] > _DENSE_HU)
    for box in notes.unsure:
        unknown[_box(box)] |= grow(bone | (ct.array > 120))[_box(box)]
    return np.where(unknown & ~excluded, UNKNOWN, bone).astype(np.uint8)


def _find_discs(ct: Volume, bone: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where a teacher has surely bridged a disc, and where it may have.

    A disc is a broad, dim layer between brighter slices, amid what the teacher takes for the spine.
    """
    hu, in_plane = ct.array.astype(np.float32), 1 / ct.spacing[1::-1]
    window = (2 * round(5 / ct.spacing[2]) + 1, 1, 1)
    fine = ndimage.gaussian_filter(hu, (0, *(1.5 * in_plane)))
    depth = ndimage.grey_closing(fine, window) - fine
    amid = ~grow(~ndimage.grey_closing(bone, window), round(3 * in_plane[0]), (1, 2))
    across = np.abs(np.arange(ct.shape[2]) - bone.sum(axis=(0, 1)).argmax())
    layer = amid & (across < 35 * in_plane[1]) & (depth > 22) & (fine > 45) & (fine < 195)
    broad = large_pieces(layer, 200 * in_plane.prod()) & (
        ndimage.gaussian_filter(layer, (0, *(3 * in_plane)), output=np.float32) > 0.4
    )
    maybe = amid & bone & (fine > 30) & (fine < 260) & ((depth > 15) | (probability < 0.8))
    return broad & (probability < 0.93), maybe


def _box(limits: list[int]) -> Box:
    return tuple(slice(*limits[n : n + 2]) for n in (0, 2, 4))
