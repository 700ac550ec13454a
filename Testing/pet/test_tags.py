import pytest
from pydicom import Dataset

from ctcrf import InputError
from ctcrf.pet import tags
from ctcrf.pet.study import headers_of
from ctcrf.pet.suv import uptake_scale

DRUG = {"RadionuclideTotalDose": 2e8, "RadionuclideHalfLife": 3600, "RadiopharmaceuticalStartTime": "090000"}
SCAN = {
    "Units": "BQML",
    "CorrectedImage": ["ATTN", "SCAT", "DECY"],
    "DecayCorrection": "START",
    "PatientWeight": 80,
    "SeriesDate": "20200102",
    "SeriesTime": "100000",
    "AcquisitionTime": "100000",
    "ActualFrameDuration": 120_000,
}
ONE_HALF_LIFE = 80_000 / 1e8


def header(**changes):
    dataset, drug = Dataset(), Dataset()
    for keyword, value in (SCAN | DRUG | changes).items():
        if value is not None:
            setattr(drug if keyword.startswith("Radio") else dataset, keyword, value)
    dataset.RadiopharmaceuticalInformationSequence = [drug]
    return dataset


@pytest.mark.parametrize(
    ("changes", "factor"),
    [
        ({}, ONE_HALF_LIFE),
        ({"DecayCorrection": "ADMIN"}, ONE_HALF_LIFE / 2),
        ({"DecayCorrection": "NONE"}, ONE_HALF_LIFE * 2 ** (60 / 3600)),
        ({"Units": "GML"}, 1),
        (
            {"RadiopharmaceuticalStartTime": "233000", "SeriesTime": "0030", "AcquisitionTime": "0030"},
            ONE_HALF_LIFE,
        ),
        ({"RadiopharmaceuticalStartDateTime": "20200102080000"}, ONE_HALF_LIFE * 2),
        ({"RadiopharmaceuticalStartDateTime": "20230607090000"}, ONE_HALF_LIFE),
        (
            {"RadiopharmaceuticalStartDateTime": "20191230100000", "RadionuclideHalfLife": 259200},
            ONE_HALF_LIFE,
        ),
        ({"SeriesTime": "150000"}, ONE_HALF_LIFE),
        ({"SeriesTime": "150000", "AcquisitionTime": "100400", "FrameReferenceTime": 300_000}, ONE_HALF_LIFE),
    ],
)
def test_suv_follows_dose_decay_and_units(changes, factor):
    scale = uptake_scale([header(**changes)])
    assert (scale.unit, scale.factor) == ("SUVbw", pytest.approx(factor, rel=1e-4))


def test_vendors_private_tags_are_used():
    philips, ge = header(Units="CNTS"), header(SeriesTime="150000", AcquisitionTime="101000")
    philips.private_block(0x7053, "Philips PET Private Group", create=True).add_new(0x00, "UN", b"0.002 ")
    ge.private_block(0x0009, "GEMS_PETD_01", create=True).add_new(0x0D, "DT", "20200102100000")
    assert [uptake_scale([one]).factor for one in (philips, ge)] == pytest.approx([0.002, ONE_HALF_LIFE])


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"PatientWeight": None}, "Patient's Weight (0010,1030) is missing"),
        ({"PatientWeight": 0}, "Patient's Weight"),
        ({"RadionuclideTotalDose": 370}, "Radionuclide Total Dose"),
        ({"RadionuclideHalfLife": None}, "Half Life"),
        ({"RadionuclideHalfLife": 259200}, "Start DateTime"),
        ({"RadiopharmaceuticalStartTime": None}, "Start Time"),
        ({"RadiopharmaceuticalStartTime": "110000"}, "injection time 11:00"),
        ({"DecayCorrection": None}, "Decay Correction"),
    ],
)
def test_a_missing_or_impossible_tag_is_named_and_becquerels_are_kept(changes, named):
    unit, factor, note = uptake_scale([header(**changes)])
    assert (unit, factor) == ("Bq/ml", 1)
    assert named in note


def test_suv_by_lean_mass_is_not_called_suv_by_weight():
    assert uptake_scale([header(Units="GML", SUVType="LBM")]).unit == "image units"


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({}, "corrected"),
        ({"SeriesDescription": "PET AC pinnacle"}, "corrected"),
        ({"CorrectedImage": "DECY"}, "uncorrected"),
        ({"CorrectedImage": ["ATTN", "DECY"], "Units": "PROPCNTS"}, "uncorrected"),
        ({"CorrectedImage": ["ATTN", "DECY"], "Units": "CNTS"}, None),
        ({"SeriesDescription": "WB_NAC"}, None),
        ({"CorrectedImage": None}, None),
    ],
)
def test_the_state_is_read_from_several_tags(changes, state):
    assert tags.tagged_state(header(**changes)) == state


def test_the_state_is_never_guessed_or_overruled():
    with pytest.raises(InputError, match="say which"):
        tags.settle_state([], None)
    with pytest.raises(InputError, match="show that it is corrected"):
        tags.settle_state([header()], "uncorrected")


def test_another_frame_of_reference_is_refused():
    with pytest.raises(InputError, match="frames of reference"):
        tags.check_same_frame([header(FrameOfReferenceUID="1.2")], [header(FrameOfReferenceUID="1.3")])


def test_mixed_tube_voltages_are_refused():
    with pytest.raises(InputError, match="80 and 140 kVp"):
        tags.tube_voltage([header(KVP=140), header(KVP=80)])


def test_the_real_series_are_told_apart_and_give_suv(study):
    assert tags.tagged_state(study.corrected.series.header) == "corrected"
    assert tags.tagged_state(study.uncorrected.series.header) == "uncorrected"
    by_hand = 91_000 / (588_802_304 * 2 ** (-(2 * 3600 + 38 * 60 + 47) / 6588))
    assert uptake_scale(headers_of(study.corrected.series)).factor == pytest.approx(by_hand)
