"""The figures in docs/attenuation.md. Run with -s to see them."""

import numpy as np
import pytest
from scipy import ndimage

from ctcrf import correct_attenuation


def lesion_uptake(discs, ct, pet, bone_hu):
    options = {"pet_state": "corrected", "lesions": {"lesion": discs.lesion}}
    return correct_attenuation(ct, pet, bone=discs.bone, bone_hu=bone_hu, **options).table[1]


def test_an_unchanged_map_returns_the_pet_unchanged(discs):
    result = correct_attenuation(discs.ct, discs.pet, bone=discs.bone, pet_state="corrected")
    assert np.array_equal(result.images["pet_estimate"].array, discs.pet.array)
    assert not result.images["pet_change_percent"].array.any()


def test_bone_as_water_lowers_a_lesion_and_the_true_map_restores_it(discs):
    true = lesion_uptake(discs, discs.ct, discs.pet, bone_hu=0)
    water = lesion_uptake(discs, discs.water_ct, discs.scan(bone_in_map=False), discs.bone_hu)
    scanned, estimated, restored = (
        value / true.mean_before - 1 for value in (water.mean_before, true.mean_after, water.mean_after)
    )
    print(f"\nbone as water: scanned {scanned:.1%}, estimated {estimated:.1%}; true map {restored:+.1%}")
    assert -0.25 < scanned < np.expm1(-4 * (0.1287 - 0.096))  # Each line through it crosses 4 cm of bone.
    assert estimated == pytest.approx(scanned, abs=0.015)
    assert abs(restored) < 0.015


def test_correcting_an_uncorrected_phantom_restores_its_activity(discs):
    result = correct_attenuation(
        discs.ct, discs.scan(corrected=False), bone=discs.bone, pet_state="uncorrected"
    )
    image, truth = result.images["pet_corrected_relative"].array, discs.pet.array
    centre, lesion = np.s_[:, 25:45, 30:50], truth > 6000
    assert image[centre].mean() == pytest.approx(1000, rel=0.03)
    assert image[lesion].mean() == pytest.approx(truth[lesion].mean(), rel=0.1)
    assert image.min() >= 0
    assert not result.table and "pet_estimate" not in result.images
    assert "relative units" in result.notes[-1]


def test_the_real_uncorrected_pet_becomes_the_scanners_corrected_one(study):
    ct, pet = study.ct, study.uncorrected
    no_bone = ct.volume.with_array(np.zeros(ct.volume.shape, np.uint8))
    result = correct_attenuation(
        ct.volume, pet.volume, bone=no_bone, ct_files=ct.series, pet_files=pet.series
    )
    mu, ours = (
        result.images[name].array for name in ("mu_map_original_pet", "pet_corrected_relative_original")
    )
    body = np.stack([ndimage.binary_fill_holes(ndimage.binary_opening(m > 0.05, iterations=2)) for m in mu])
    scanner = study.corrected.volume.array
    ours = ours * scanner[body].sum() / ours[body].sum()
    before, after = (np.corrcoef(image[body], scanner[body])[0, 1] for image in (pet.volume.array, ours))
    regions = {
        "soft tissue": (mu >= 0.05) & (mu < 0.108),
        "bone": mu >= 0.108,
        "lung": mu < 0.05,
        "hottest 0.5 %": scanner > np.percentile(scanner[body], 99.5),
    }
    bias = {
        name: ours[body & where].sum() / scanner[body & where].sum() - 1 for name, where in regions.items()
    }
    print(
        f"\ncorrelation {before:.3f} before, {after:.3f} after;", *(f"{n} {b:+.1%};" for n, b in bias.items())
    )
    assert before < 0.8 and after > 0.97
    assert abs(bias["soft tissue"]) < 0.05 and max(map(abs, bias.values())) < 0.3
    assert result.kvp == 140
    assert not [note for note in result.notes if "beyond" in note or "Check" in note]
