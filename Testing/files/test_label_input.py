import exports
import highdicom
import numpy as np
import pytest
import SimpleITK as sitk

from ctcrf import InputError, Volume, io
from ctcrf.io.naming import match_structure
from ctcrf.structures import BONE_STRUCTURES, ORGAN_STRUCTURES, Code


def slicer_file(path, grid, segments):
    """Write (name, mask, terminology) segments as Slicer does when each needs a layer of its own."""
    image = sitk.Compose([grid.with_array(7 * mask.astype("u1")).to_sitk() for _, mask, _ in segments])
    for layer, (name, _, terminology) in enumerate(segments):
        fields = {"ID": f"S{layer}", "Name": name, "Layer": layer, "LabelValue": 7, "Color": "1 0 0.2"}
        for key, value in {**fields, "Tags": f"Status:done|TerminologyEntry:{terminology}|"}.items():
            image.SetMetaData(f"Segment{layer}_{key}", str(value))
    sitk.WriteImage(image, path, True)
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("LIVER", "Liver"),
        ("kidney_left", "Left kidney"),
        ("Kidney (R)", "Right kidney"),
        ("Gall-bladder", "Gallbladder"),
        ("rib_left_4", "Bone"),
        ("vertebrae_L5", "Bone"),
        ("hip_implant", "Metal"),
        ("kidney", None),
        ("liver tumour", None),
        ("bone lesion", None),
        ("spinal_cord", None),
        ("costal_cartilages", None),
        ("left", None),
        ("", None),
    ],
)
def test_names_are_recognised_however_they_are_spelt(name, expected):
    match = match_structure(name, (), (*ORGAN_STRUCTURES, *BONE_STRUCTURES))
    assert (match and match.name) == expected


def test_codes_decide_where_the_name_says_nothing():
    kidney, left = Code("64033007", "Niere"), Code("7771000", "Links")
    assert match_structure("Segment_1", (kidney, left), ORGAN_STRUCTURES).label == 3
    assert match_structure("Segment_1", (Code("T-62000", "Liver"),), ORGAN_STRUCTURES).label == 1
    assert match_structure("Segment_1", (kidney,), ORGAN_STRUCTURES) is None


@pytest.mark.parametrize("order", [1, -1])
def test_layers_are_matched_by_name_or_code_and_the_smaller_wins_an_overlap(torso, tmp_path, order):
    organs = torso.organs.array
    cyst = (organs == 1) & (np.arange(organs.shape[2]) % 9 == 0)
    segments = [
        ("spleen", organs == 5, ""),
        ("Leber", organs == 1, ORGAN_STRUCTURES[0].terminology),
        ("Unused", organs == 99, ""),
        ("Zyste ü", cyst, ""),
        ("Background", organs != 3, ""),
    ]
    path = slicer_file(tmp_path / "a.seg.nrrd", torso.ct, segments[::order])
    labels, structures = io.read_labels(path, torso.ct, ORGAN_STRUCTURES)
    assert np.array_equal(
        labels.array, np.select([cyst, organs == 1, organs == 5, organs != 3], [6, 1, 5, 255])
    )
    assert [(s.label, s.name, s.color) for s in structures[5:]] == [(6, "Zyste ü", (255, 0, 51))]


def test_labels_on_another_grid_are_placed_by_their_geometry(torso, tmp_path):
    fine = torso.organs.array.repeat(3, axis=2)
    affine = torso.ct.affine @ np.array([[1 / 3, 0, 0, -1 / 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    stored = exports.reordered(Volume(fine.astype("f4"), affine), (2, 0, 1), (-1, 1, -1))
    box = (slice(15, None), slice(3, -3), slice(0, 40))
    labels, _ = io.read_labels(
        exports.nifti(stored, tmp_path / "a.nii"), torso.ct.crop(box), ORGAN_STRUCTURES
    )
    assert np.array_equal(labels.array, torso.organs.array[box])
    assert labels.array.dtype == np.uint8


def test_a_plain_map_keeps_its_numbers(torso, tmp_path):
    values = np.array([255, 1, 2, 40, 4, 5], "i2")[torso.organs.array]
    labels, structures = io.read_labels(
        exports.nifti(torso.ct, tmp_path / "a.nii", values), torso.ct, ORGAN_STRUCTURES
    )
    assert np.array_equal(labels.array, values)
    assert [(s.label, s.name) for s in structures[5:]] == [(40, "Label 40")]


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_kind_of_dicom_seg_with_frames_left_out(torso, tmp_path, kind):
    empty = dict.fromkeys(
        ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime")
    )
    organs = torso.organs.array * (np.arange(len(torso.ct.array)) % 3 == 0)[:, None, None]
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    described = [
        highdicom.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL")
        for n, name in ((1, "Spleen"), (2, "Liver"))
    ]
    frames = np.select([organs == 5, organs == 1], [1, 2]).astype("u1")
    identity = highdicom.UID(), 3, highdicom.UID(), 1, "a", "b", "c", "d"
    highdicom.seg.Segmentation(exports.slices(torso.ct, **empty), frames, kind, described, *identity).save_as(
        tmp_path / "SEG1"
    )
    labels, _ = io.read_labels(tmp_path / "SEG1", torso.ct, ORGAN_STRUCTURES)
    assert np.array_equal(labels.array, organs * np.isin(organs, (1, 5)))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda t: t.organs.with_array(0 * t.organs.array), "is empty"),
        (lambda t: t.ct, "no label map"),
        (lambda t: t.organs.with_array(t.organs.array / 7), "no label map"),
        (lambda t: Volume.from_array(t.organs.array, t.ct.spacing, (900, 0, 0)), "outside the CT"),
    ],
)
def test_unusable_labels_are_refused_with_the_cause(torso, tmp_path, make, cause):
    with pytest.raises(InputError, match=cause):
        io.read_labels(exports.nifti(make(torso), tmp_path / "a.nii"), torso.ct, ORGAN_STRUCTURES)


def test_a_real_dicom_seg_equals_its_label_map(data):
    files = data / "formats/dicom_seg_3slice/files"
    ct = io.read_volume(files / "ct")
    labels, structures = io.read_labels(files / "seg/liver.dcm", ct, ORGAN_STRUCTURES)
    expected = Volume.from_sitk(sitk.ReadImage(files / "seg/liver_seg.nrrd"))
    assert np.array_equal(labels.array, exports.values_at(expected, ct))
    assert structures == ORGAN_STRUCTURES
    overlapping, structures = io.read_labels(files / "seg/partial_overlaps.dcm", ct, ORGAN_STRUCTURES)
    assert np.unique(overlapping.array).tolist() == [0] + [s.label for s in structures[5:]]


def test_a_real_layered_slicer_file(data):
    files = data / "formats/nrrd_and_overlapping_seg_nrrd/files"
    ct = io.read_volume(files / "CTChest4.nrrd")
    labels, structures = io.read_labels(files / "SegmentationOverlapping.seg.nrrd", ct, BONE_STRUCTURES)
    layers = sitk.GetArrayFromImage(sitk.ReadImage(files / "SegmentationOverlapping.seg.nrrd"))
    assert np.array_equal(labels.array == 1, np.isin(layers[..., 0], (1, 2, 3, 4)))
    assert (labels.array == 2).any()  # A sphere on the second layer, coded as a foreign body.
    assert [structure.name for structure in structures[2:]] == ["left lung", "right lung", "tissue"]
