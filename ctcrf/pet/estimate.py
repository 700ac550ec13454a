"""A PET under the new attenuation map: its images, its uptake table and what the user must know."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ctcrf import grid
from ctcrf.boxes import CORNERS
from ctcrf.orientation import canonical, restore
from ctcrf.pet import overlap, reconstruction, resolution
from ctcrf.pet.maps import Maps
from ctcrf.pet.study import Pet
from ctcrf.pet.uptake import Uptake, measure_uptake
from ctcrf.progress import Progress, part
from ctcrf.volume import Volume

FINEST_MM = (4.0, 4.0, 3.0)
"""The gain is as smooth as the maps, so a finer PET needs no finer reconstruction."""
ESTIMATE = (
    "The PET under the new map is an estimate made without the scanner's raw data: "
    "the corrected PET was projected, its attenuation factors exchanged, and reconstructed."
)
RELATIVE = (
    "The PET was corrected from its uncorrected image, without the scanner's raw data. Scatter stays "
    "uncorrected, so values are in relative units: they are not Bq/ml and give no SUV."
)


class Outcome(NamedTuple):
    """The part of a result that concerns the PET."""

    images: dict[str, Volume]
    table: list[Uptake]
    notes: list[str]


def estimate_pet(
    pet: Pet, maps: Maps, regions: Iterable[tuple[str, Volume]], fwhm_mm: float | None, progress: Progress
) -> Outcome:
    """Apply the maps to a PET, as its state demands, and measure the named `regions` of a corrected one."""
    progress("Matching maps to PET", 0)
    fwhm = fwhm_mm or resolution.usual_fwhm_mm(pet.volume)
    covered = overlap.within_length(maps.ct, pet.volume)
    old, new = (resolution.blur(maps.coarse_mu(fwhm / 2, uniform=uniform), fwhm) for uniform in (False, True))
    arrays = {
        "mu_map_pet": resolution.sample(new, pet.volume) * covered,
        "mu_map_original_pet": resolution.sample(old, pet.volume) * covered,
    }
    corrected = pet.state == "corrected"
    notes = [f"The PET's resolution is {'' if fwhm_mm else 'assumed to be '}{fwhm:g} mm FWHM."]
    notes += overlap.coverage_notes(pet.volume, arrays["mu_map_original_pet"], covered, pet.state)
    notes += overlap.state_notes(pet.volume, arrays["mu_map_original_pet"], pet.state)
    if corrected:
        gain = np.where(covered, _gain(pet.volume, (old, new), part(progress, 0.3, 0.9)), 1)
        arrays["pet_estimate"] = pet.volume.array * gain
        arrays["pet_change_percent"] = np.where(pet.volume.array > 0, 100 * (gain - 1), 0)
    else:
        positive = pet.volume.with_array(reconstruction.with_trace(pet.volume.array))
        for suffix, mu, start in (("", new, 0.3), ("_original", old, 0.65)):
            gain = _gain(positive, (mu,), part(progress, start, start + 0.35))
            arrays[f"pet_corrected_relative{suffix}"] = positive.array * gain * covered
    images = {name: pet.volume.with_array(array) for name, array in arrays.items()}
    if not corrected:
        return Outcome(images, [], [*notes, RELATIVE])
    progress("Measuring uptake", 0.9)
    table, remarks = _tabulate(pet, images["pet_estimate"], regions)
    return Outcome(images, table, [*notes, ESTIMATE, *remarks])


def _gain(pet: Volume, maps: tuple[Volume, ...], progress: Progress) -> np.ndarray:
    """Reconstruct with one map, or exchange two, on axial slices wide enough to hold all that attenuates."""
    upright = canonical(pet)
    coarse = grid.resample(upright, np.maximum(upright.spacing, FINEST_MM))
    corners = CORNERS * np.subtract(maps[0].shape, 1)
    reach = coarse.to_index(maps[0].to_world(corners))[:, 1:]
    margins = np.ceil([-reach.min(axis=0), reach.max(axis=0) + 1 - coarse.shape[1:]]).clip(0).astype(int).T
    wide = resolution.pad_slices(coarse, margins)
    mu = [resolution.sample(one, wide) for one in maps]
    if len(mu) == 2:
        gain = reconstruction.exchange_gain(wide, mu[0], mu[1], progress)
    else:
        gain = reconstruction.correction_gain(wide, mu[0], progress)
    (j, _), (i, _) = margins
    change = (
        gain[:, j : j + coarse.shape[1], i : i + coarse.shape[2]] - 1
    )  # Zero survives interpolation exactly.
    return restore(grid.resize(change, upright.shape) + 1, pet).array


def _tabulate(
    pet: Pet, estimate: Volume, regions: Iterable[tuple[str, Volume]]
) -> tuple[list[Uptake], list[str]]:
    before, after = (image.with_array(image.array * pet.scale.factor) for image in (pet.volume, estimate))
    table, notes = [], [pet.scale.note] if pet.scale.note else []
    for name, mask in regions:
        if uptake := measure_uptake(name, mask, before, after, pet.scale.unit):
            table.append(uptake)
        else:
            notes.append(f'"{name}" is not measured: it is empty or lies outside the PET.')
    return table, notes
