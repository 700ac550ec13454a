"""Whether a PET fits a CT: how far it is covered, and whether it looks as its state says."""

import numpy as np
from scipy import ndimage

from ctcrf.errors import InputError
from ctcrf.orientation import canonical
from ctcrf.pet.tags import State
from ctcrf.volume import Volume

AIR_PER_CM = 0.002
TISSUE_PER_CM = 0.05
MISPLACED_SHARE = 0.5
TRUNCATED_SHARE = {"corrected": 0.01, "uncorrected": 0.06}
"""An uncorrected image has a halo outside the skin."""
UNCOVERED = {"corrected": "are left as they were", "uncorrected": "cannot be corrected and are set to 0"}


def within_length(ct: Volume, pet: Volume) -> np.ndarray:
    """Return which PET voxels lie between the CT's ends, give or take half a PET slice."""
    ct = canonical(ct)
    *steps, origin = (np.linalg.inv(ct.affine) @ pet.affine)[2].astype(np.float32)
    k, j, i = (np.arange(n, dtype=np.float32) * step for n, step in zip(pet.shape, steps[::-1], strict=True))
    plane = j[:, None] + i + (origin - (ct.shape[0] - 1) / 2)
    reach = (ct.shape[0] + np.abs(steps).max()) / 2 - 1e-3
    covered = np.stack([np.abs(plane + height) < reach for height in k])
    if not covered.any():
        raise InputError("The PET and the CT do not overlap; they must show the same place in one frame.")
    return covered


def coverage_notes(pet: Volume, mu: np.ndarray, covered: np.ndarray, state: State) -> list[str]:
    """Say where the PET reaches beyond the CT, and refuse one that lies mostly beside the CT's patient.

    Args:
        pet: The PET.
        mu: The CT's attenuation map on the PET's grid, zero where not `covered`.
        covered: The result of `within_length`.
        state: Whether the PET is corrected.
    """
    tissue = pet.array[mu > TISSUE_PER_CM]
    bright = covered & (pet.array > (max(tissue.mean() / 2, 0) if tissue.size else 0))
    activity = pet.array[bright]
    in_air = activity[mu[bright] < AIR_PER_CM].sum() / activity.sum() if activity.size else 1.0
    if in_air > MISPLACED_SHARE:
        raise InputError(
            f"{in_air:.0%} of the PET's uptake lies where the CT shows no patient; "
            "the two are not aligned, or the CT is cropped."
        )
    notes = []
    if not covered.all():
        beyond = [not plane.all() for plane in canonical(pet.with_array(covered)).array]
        notes.append(
            f"The PET reaches beyond the CT in {sum(beyond)} of {len(beyond)} slices. "
            f"Voxels there {UNCOVERED[state]}."
        )
    if in_air > TRUNCATED_SHARE[state]:
        notes.append(
            f"{in_air:.0%} of the PET's uptake lies beyond the patient in the CT: the CT's field of view "
            "is too small, or the patient moved. Attenuation is missing in those slices."
        )
    return notes


def state_notes(pet: Volume, mu: np.ndarray, state: State) -> list[str]:
    """Warn if the image belies its state: attenuation leaves the body's core darker than its skin."""
    pet, tissue = (canonical(pet.with_array(a)) for a in (pet.array, mu > TISSUE_PER_CM))
    core, skin = [], []
    for k in range(0, len(pet.array), len(pet.array) // 8 + 1):
        body = ndimage.binary_fill_holes(tissue.array[k])
        depth_mm = ndimage.distance_transform_edt(body, pet.spacing[1::-1])
        core += pet.array[k][tissue.array[k] & (depth_mm > 50)].tolist()
        skin += pet.array[k][body & (depth_mm < 15)].tolist()
    if not (core and skin):
        return []
    if state == "corrected" and np.median(core) < 0.9 * np.median(skin):
        return ["This PET is brighter at the skin than inside. Check that it is corrected."]
    if state == "uncorrected" and np.median(core) > 2 * np.median(skin):
        return ["This PET is much brighter inside than at the skin. Check that it is not corrected already."]
    return []
