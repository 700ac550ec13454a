"""From a CT, and perhaps a PET, to attenuation maps with uniform bone and their effect on the PET."""

from collections.abc import Mapping
from functools import partial

from pydicom import Dataset

import ctcrf
from ctcrf.errors import InputError
from ctcrf.hounsfield import prepare_ct
from ctcrf.orientation import restore
from ctcrf.pet import overlap, study, tags
from ctcrf.pet.bilinear import TABLE, Bilinear
from ctcrf.pet.estimate import Outcome, estimate_pet
from ctcrf.pet.maps import BoneValue, check_bone_value, make_maps
from ctcrf.pet.masks import bone_and_metal
from ctcrf.pet.result import Attenuation, Images
from ctcrf.progress import Progress, part, silent
from ctcrf.structures import BONE
from ctcrf.volume import Image, as_volume

DEFAULT_KVP = 120.0


def correct_attenuation(
    ct: Image,
    pet: "Image | None" = None,
    *,
    bone: "Image | None" = None,
    bone_hu: BoneValue = "patient",
    kvp: float | None = None,
    pet_state: tags.State | None = None,
    fwhm_mm: float | None = None,
    lesions: Mapping[str, Image] | None = None,
    ct_files: study.Source = None,
    pet_files: study.Source = None,
    registered: bool = False,
    progress: Progress = silent,
) -> Attenuation:
    """Give all bone one CT number, make the attenuation maps, and estimate the PET under the new one.

    Args:
        ct: The CT, in Hounsfield units.
        pet: A static PET of the same scan, corrected for attenuation with this CT or not at all.
        bone: The user's mask on the CT's grid. Without one, bone is segmented.
        bone_hu: "patient" for the mean of this patient's bone, "generic" for 0.13 per cm, or a CT number.
        kvp: The tube voltage. By default it is read from `ct_files`, or else taken to be 120.
        pet_state: "corrected" or "uncorrected". It is needed where `pet_files` do not tell.
        fwhm_mm: The PET's resolution. By default it is guessed from the pixel size.
        lesions: Masks by name, each on any grid, to measure in a corrected PET.
        ct_files: The DICOM files that `ct` was read from, or `Scan.series`.
        pet_files: The same for `pet`. SUV needs them.
        registered: Accept a PET from another frame of reference, because it has been aligned with the CT.
        progress: Told of each stage.

    Raises:
        InputError: If the inputs are unusable or do not belong together.
    """
    check_bone_value(bone_hu)
    if fwhm_mm is not None and not 1 <= fwhm_mm <= 20:
        raise InputError(f"The PET's resolution must be 1 to 20 mm, not {fwhm_mm:g}.")
    source, ct_headers = as_volume(ct), study.headers_of(study.as_series(ct_files, "CT"))
    clean = restore(prepare_ct(source).array, source)
    kvp, voltage_note = _voltage(kvp, ct_headers)
    rule = Bilinear.at(kvp)
    emission = None
    if pet is not None:
        series = study.as_series(pet_files, "PT")
        if not registered:
            tags.check_same_frame(ct_headers, study.headers_of(series))
        emission = study.check_pet(pet, series, pet_state)
        overlap.within_length(clean, emission.volume)
    if lesions and not (emission and emission.state == "corrected"):
        raise InputError("Uptake in lesions is measured in a corrected PET only. Give one, or no lesions.")

    if bone is None:
        labels = ctcrf.segment_bone(clean, progress=part(progress, 0, 0.6))
    else:
        labels = bone_and_metal(as_volume(bone), clean)
    maps, bone_note = make_maps(clean, labels, bone_hu, rule)
    outcome = Outcome({}, [], [])
    if emission:
        regions = [("Skeleton", labels.with_array(labels.array == BONE.label))]
        regions += [(name, as_volume(mask)) for name, mask in (lesions or {}).items()]
        outcome = estimate_pet(emission, maps, regions, fwhm_mm, part(progress, 0.6 * (bone is None), 1))
    on_ct_grid = {
        "bone": labels,
        "ct_uniform_bone": partial(maps.uniform_ct, source),
        "mu_map": partial(maps.mu, uniform=True),
        "mu_map_original": partial(maps.mu, uniform=False),
    }
    notes = [bone_note, voltage_note, *outcome.notes]
    return Attenuation(Images(on_ct_grid | outcome.images), outcome.table, notes, maps.bone_hu, kvp)


def _voltage(given: float | None, headers: list[Dataset]) -> tuple[float, str]:
    if given is not None:
        kvp, note = given, f"The tube voltage is {given:g} kVp, as given."
    elif tagged := tags.tube_voltage(headers):
        kvp, note = tagged, f"The tube voltage is {tagged:g} kVp, from DICOM."
    else:
        kvp, note = DEFAULT_KVP, f"The tube voltage is unknown: {DEFAULT_KVP:g} kVp was assumed."
    if kvp not in TABLE:
        note += " No constants are published for it, so those of the nearest voltages are used."
    return float(kvp), note
