import numpy as np
import pytest

from ctcrf import Cancelled, InputError, Volume, correct_attenuation


def as_water(discs, pet=None, ct=None, bone=None, **options):
    options = {"pet_state": "corrected", "bone_hu": 0} | options
    return correct_attenuation(ct or discs.ct, pet or discs.pet, bone=bone or discs.bone, **options)


def moved(volume, by):
    return Volume.from_array(volume.array, volume.spacing, volume.origin + by)


@pytest.fixture(scope="module")
def change(discs):
    return as_water(discs).images["pet_change_percent"]


@pytest.mark.parametrize(("value", "hu"), [("patient", 500), ("generic", 625), (300.2, 300)])
def test_bone_gets_one_value_and_nothing_else_changes(discs, value, hu):
    is_bone = discs.bone.array > 0
    ct, labels = discs.ct.array.copy(), discs.bone.array.copy()
    ct[:3][is_bone[:3]], ct[:, 0, :] = 400, -3024
    ct[:, 75, 75], labels[:, 75, 75] = 3000, 2
    given = ct.copy()
    result = correct_attenuation(discs.ct.with_array(ct), bone=discs.ct.with_array(labels), bone_hu=value)
    assert np.array_equal(result.images["ct_uniform_bone"].array, np.where(is_bone, hu, given))
    assert np.array_equal(result.images["bone"].array, labels) and np.array_equal(ct, given)
    new, old = result.images["mu_map"].array, result.images["mu_map_original"].array
    assert new[is_bone] == pytest.approx(5.10e-5 * (hu + 1000) + 0.0471)
    assert np.array_equal(new[~is_bone], old[~is_bone])
    assert (old.min(), old[0, 70, 70]) == pytest.approx((0, 0.096))
    assert "120 kVp was assumed" in result.notes[1]


@pytest.mark.parametrize("value", [1, 2, 255, 1000])
def test_any_label_number_can_mean_bone(discs, value):
    mask = discs.bone.with_array(discs.bone.array.astype(np.int16) * value)
    assert np.array_equal(correct_attenuation(discs.ct, bone=mask).images["bone"].array, discs.bone.array)


def test_a_map_that_numbers_organs_too_is_refused(discs):
    mask = discs.bone.array * np.arange(1, 7, dtype=np.uint8)[:, None, None]
    mask[:, 70, 70] = 9
    with pytest.raises(InputError, match=r"Label 9 .* not bone"):
        correct_attenuation(discs.ct, bone=discs.bone.with_array(mask))


def test_the_result_does_not_depend_on_axis_order_or_threads(discs, change, monkeypatch):
    def turned(volume):
        return Volume(volume.array.transpose(1, 2, 0), volume.affine[:, [2, 0, 1, 3]]).crop(
            np.s_[::-1, :, ::-1]
        )

    other = as_water(discs, turned(discs.pet), turned(discs.ct), turned(discs.bone)).images[
        "pet_change_percent"
    ]
    assert other.same_grid(turned(change))
    assert other.array == pytest.approx(turned(change).array, abs=0.05)
    monkeypatch.setenv("CTCRF_THREADS", "3")
    assert np.array_equal(as_water(discs).images["pet_change_percent"].array, change.array)


def test_a_finer_pet_gets_the_same_change(discs):
    options = {"lesions": {"lesion": discs.lesion}, "fwhm_mm": 6}
    rows = [as_water(discs, pet, **options).table[1] for pet in (discs.pet, discs.scan(step=1.6, count=200))]
    coarse, fine = (row.mean_after / row.mean_before for row in rows)
    assert fine == pytest.approx(coarse, abs=0.015)


def test_slices_beyond_the_ct_are_named_and_not_invented(discs, change):
    ct, bone = (volume.crop(np.s_[:4, :, :]) for volume in (discs.ct, discs.bone))
    result = as_water(discs, ct=ct, bone=bone)
    assert any("beyond the CT in 2 of 6 slices" in note for note in result.notes)
    assert np.array_equal(result.images["pet_estimate"].array[4:], discs.pet.array[4:])
    assert result.images["pet_change_percent"].array[:4] == pytest.approx(change.array[:4], abs=0.01)
    uncorrected = as_water(discs, discs.scan(corrected=False), ct, bone, pet_state="uncorrected")
    assert not uncorrected.images["pet_corrected_relative"].array[4:].any()


def test_a_ct_that_cuts_the_body_off_is_named(discs):
    ct, bone = (volume.crop(np.s_[:, :, 30:]) for volume in (discs.ct, discs.bone))
    assert any("field of view" in note for note in as_water(discs, ct=ct, bone=bone).notes)


def test_bone_outside_a_narrow_pet_still_attenuates(discs):
    result = as_water(discs, discs.pet.crop(np.s_[:, :45, :]))
    assert result.images["pet_change_percent"].array[:, 44, 42].max() < -0.5


@pytest.mark.parametrize(
    ("shift", "message"), [((0, 0, 500), "do not overlap"), ((200, 0, 0), "not aligned")]
)
def test_a_pet_of_another_place_is_refused(discs, shift, message):
    with pytest.raises(InputError, match=message):
        as_water(discs, moved(discs.pet, shift))


def test_an_uncorrected_image_given_as_corrected_is_pointed_out(discs):
    assert any(
        "Check that it is corrected" in note for note in as_water(discs, discs.scan(corrected=False)).notes
    )
    assert not any("Check" in note for note in as_water(discs).notes)


@pytest.mark.parametrize(("factor", "message"), [(np.nan, "NaN"), (0, "no uptake"), (-1, "no uptake")])
def test_a_pet_without_uptake_is_refused(discs, factor, message):
    with pytest.raises(InputError, match=message):
        as_water(discs, discs.pet.with_array(discs.pet.array * factor))


def test_values_converted_since_loading_are_not_converted_again(study):
    ct, pet = study.ct.volume.crop(np.s_[60:66, ::4, ::4]), study.corrected
    options = {"bone": ct.with_array(ct.array > 200), "pet_files": [one.path for one in pet.series.slices]}
    suv = correct_attenuation(ct, pet.volume, **options).table[0]
    converted = correct_attenuation(ct, pet.volume.with_array(pet.volume.array / 2000), **options).table[0]
    assert (suv.unit, converted.unit) == ("SUVbw", "image units")
    assert 0.5 < suv.mean_before < 2


def test_a_cancelled_save_changes_no_file(discs, tmp_path):
    def cancel(stage, fraction):
        if fraction > 0.5:
            raise Cancelled

    (tmp_path / "bone.nii.gz").write_text("mine")
    with pytest.raises(Cancelled):
        as_water(discs).save(tmp_path, progress=cancel)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
