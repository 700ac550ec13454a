import shutil

import exports
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from exports import save, slices
from pydicom import uid
from pydicom.fileset import FileSet

from ctcrf import InputError, Volume, io
from ctcrf.io.series import choose_series, find_series

SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    *exports.ENCODERS,
]


@pytest.fixture
def ct(torso):
    return torso.ct.crop((slice(12, 24), slice(None), slice(None)))


def assert_reads_as(path, expected, **options):
    scan = io.read_scan(path, **options)
    assert scan.volume.array.size == expected.array.size
    assert np.array_equal(exports.values_at(scan.volume, expected), expected.array)
    assert np.allclose(np.sort(scan.volume.spacing), np.sort(expected.spacing), atol=1e-3)
    assert not scan.resampled


@pytest.mark.parametrize(
    "stored",
    [
        lambda ct: ct,
        lambda ct: exports.reordered(ct, flips=(-1, 1, -1)),
        lambda ct: exports.reordered(ct, flips=(1, -1, -1)),
        lambda ct: exports.reordered(ct, flips=(1, -1, 1)),
        lambda ct: exports.reordered(ct, (1, 0, 2), (1, -1, 1)),
        exports.turned,
    ],
    ids=["supine", "feet first", "prone", "rows reversed", "coronal", "oblique"],
)
def test_position_comes_from_the_headers_not_from_names_or_numbers(ct, tmp_path, stored):
    datasets = slices(volume := stored(ct), InstanceNumber=1)
    np.random.default_rng(0).shuffle(order := np.arange(len(datasets)))
    assert_reads_as(save([datasets[k] for k in order], tmp_path), volume)


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("signed", [False, True])
def test_every_lossless_codec(ct, tmp_path, syntax, signed):
    datasets = slices(ct, intercept=0, dtype="i2") if signed else slices(ct)
    assert_reads_as(save([exports.compress(dataset, syntax) for dataset in datasets], tmp_path), ct)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_enhanced_multi_frame(ct, tmp_path, syntax):
    save([exports.compress(exports.enhanced(slices(ct)[::-1]), syntax)], tmp_path)
    assert_reads_as(tmp_path, ct)
    assert_reads_as(tmp_path / "000.dcm", ct)


def test_each_slice_has_its_own_rescale(ct, tmp_path):
    first = slices(ct)
    second = slices(ct, slope=0.5, intercept=-2000, SeriesInstanceUID=first[0].SeriesInstanceUID)
    assert_reads_as(save(first[::2] + second[1::2], tmp_path), ct)


@pytest.mark.parametrize(("dtype", "stored"), [("i2", -2000), ("u2", 63536)])
def test_declared_padding_becomes_air(ct, tmp_path, dtype, stored):
    values = ct.array.astype(int)
    values[:, 3:9] = stored - 1024
    save(slices(ct.with_array(values), dtype=dtype, PixelPaddingValue=stored), tmp_path)
    values[:, 3:9] = -1024
    assert_reads_as(tmp_path, ct.with_array(values))


def test_a_hospital_export_with_all_its_clutter(ct, tmp_path):
    datasets, folder = slices(ct), tmp_path / "Prüfung 1"
    save(datasets[:5], folder / "a" / "b", "IM{}")
    save(datasets[5:], folder / "患者", "{}.DCM")
    save(datasets[2:7], folder / "copy")
    datasets[0].SOPInstanceUID = uid.generate_uid()
    save(datasets[:1], folder / "sent again")
    side = exports.reordered(ct, (2, 0, 1)).crop((slice(0, 2), slice(None), slice(None)))
    save(slices(side, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesNumber=1), folder, "scout{}")
    save(slices(side, SeriesInstanceUID=datasets[0].SeriesInstanceUID)[:1], folder / "a" / "b", "reference")
    save(slices(ct, Modality="PT", SOPClassUID=uid.PositronEmissionTomographyImageStorage), folder / "pet")
    (protocol,) = slices(side, SeriesNumber=501)[:1]
    del protocol.ImagePositionPatient
    save([protocol], folder / "a" / "b", "protocol")
    save([exports.report()], folder / "a" / "b", "dose")
    (folder / "a" / "b" / "README.TXT").write_text("Not for diagnosis")
    (folder / "a" / "b" / "LOCKFILE").touch()
    (folder / "患者" / "._0.DCM").write_bytes(b"\0\5\x16\7")
    assert_reads_as(folder, ct)


def test_files_without_a_preamble(ct, tmp_path):
    for number, dataset in enumerate(slices(ct)):
        del dataset.file_meta
        dataset.save_as(tmp_path / f"I{number}", implicit_vr=True)
    assert_reads_as(tmp_path, ct)


def test_dicomdir_is_followed_and_reveals_a_missing_last_slice(ct, tmp_path):
    disc = FileSet()
    for dataset in slices(ct, StudyDate="20200101", StudyTime="1200", StudyID="1"):
        disc.add(dataset)
    disc.write(tmp_path)
    assert_reads_as(tmp_path / "DICOMDIR", ct)
    assert_reads_as(tmp_path, ct)
    max(tmp_path.rglob("IM*")).unlink()
    with pytest.raises(InputError, match="missing, though DICOMDIR lists it"):
        io.read_volume(tmp_path)


def test_several_series_are_listed_and_one_can_be_chosen(ct, tmp_path):
    other = ct.with_array(ct.array + 7)
    save(slices(ct, SeriesDescription="Plain"), tmp_path)
    save(venous := slices(other, SeriesNumber=5, SeriesDescription="Venous"), tmp_path, "v{}")
    with pytest.raises(
        InputError, match=r'--series: 2 \(CT "Plain", 12 slices\); 5 \(CT "Venous", 12 slices\)'
    ):
        io.read_volume(tmp_path)
    for choice in ("5", "venous", venous[0].SeriesInstanceUID):
        assert_reads_as(tmp_path, other, series=choice)
    assert_reads_as(tmp_path / "v3", other)
    with pytest.raises(InputError, match='no CT series "9"'):
        io.read_volume(tmp_path, series="9")


def test_phases_in_one_series_are_offered_separately(ct, tmp_path):
    first, other = slices(ct, AcquisitionNumber=1), ct.with_array(ct.array + 7)
    save(first + slices(other, AcquisitionNumber=2, SeriesInstanceUID=first[0].SeriesInstanceUID), tmp_path)
    with pytest.raises(InputError, match=r"--series: 2\.1 .*; 2\.2 "):
        io.read_volume(tmp_path)
    assert_reads_as(tmp_path, other, series="2.2")


def test_phases_that_cannot_be_told_apart_are_refused(ct, tmp_path):
    first = slices(ct)
    save(first + slices(ct.with_array(ct.array + 7), SeriesInstanceUID=first[0].SeriesInstanceUID), tmp_path)
    with pytest.raises(InputError, match="different slices at one position"):
        io.read_volume(tmp_path)


@pytest.mark.parametrize(("modality", "name"), [("MR", "MR"), ("PT", "PET")])
def test_another_modality_is_refused_by_name(ct, tmp_path, modality, name):
    with pytest.raises(InputError, match=rf"A CT is needed.*\({name} "):
        io.read_volume(save(slices(ct, Modality=modality), tmp_path))


@pytest.mark.parametrize("lost", [[1], [5], [10], [4, 5, 6], [3, 5, 7]])
def test_a_missing_slice_is_refused(ct, tmp_path, lost):
    save(slices(ct), tmp_path)
    for k in lost:
        (tmp_path / f"{k:03}.dcm").unlink()
    with pytest.raises(InputError, match=f"missing between {lost[0] - 1:03}.dcm and"):
        io.read_volume(tmp_path)


def test_a_missing_slice_is_refused_even_after_renumbering(ct, tmp_path):
    datasets = slices(ct)
    del datasets[6]
    for number, dataset in enumerate(datasets):
        dataset.InstanceNumber = number
    with pytest.raises(InputError, match="slice missing"):
        io.read_volume(save(datasets, tmp_path))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, *exports.ENCODERS])
@pytest.mark.parametrize("victim", ["IM0", "IM6"])
def test_a_slice_cut_anywhere_is_refused_by_name(ct, tmp_path, syntax, victim):
    save([exports.compress(dataset, syntax) for dataset in slices(ct)], tmp_path, "IM{}")
    whole = (tmp_path / victim).read_bytes()
    for length in (0, 60, 140, *range(200, 1100, 97), len(whole) // 2, len(whole) - 20):
        (tmp_path / victim).write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{victim} is damaged"):
            io.read_volume(tmp_path)


def test_damage_to_another_series_does_not_matter(ct, tmp_path):
    save(slices(ct), tmp_path / "ct")
    save(slices(ct, Modality="PT"), tmp_path / "pet").joinpath("003.dcm").write_bytes(b"")
    assert_reads_as(tmp_path, ct)


def test_gantry_tilt_is_undone(ct, tmp_path):
    scan = io.read_scan(save(exports.tilted(ct), tmp_path))
    assert scan.resampled
    assert np.allclose(scan.volume.direction, ct.direction)
    assert np.array_equal(exports.values_at(scan.volume, ct), ct.array)


@pytest.mark.parametrize(
    "steps", [[2, 2, 2, 2, 4, 4, 4, 4], [2, 3, 2, 3, 2, 3], [4, 4, 4, 1, 7, 7, 7], [2, 4] * 4]
)
def test_tilted_and_uneven_slices_of_a_ramp_give_that_ramp(tmp_path, steps):
    def ramp(points):
        return points @ [3, 5, 7]

    first = Volume.from_array(
        np.zeros((1, 40, 30)), (1, 1.5, 1), direction=[1, 0, 0, 0, 0.96, 0.28, 0, -0.28, 0.96]
    )
    positions = np.outer(np.cumsum([0, *steps]), [0, 0, 1])
    plane = first.to_world(np.moveaxis(np.indices(first.shape), 0, -1))[0]
    volume = io.read_volume(
        save(
            slices(Volume(ramp(plane + positions[:, None, None]), first.affine), positions=positions),
            tmp_path,
        )
    )
    assert np.allclose(volume.direction.T @ volume.direction, np.eye(3))
    expected = ramp(volume.to_world(np.moveaxis(np.indices(volume.shape), 0, -1)))
    assert np.abs(volume.array - expected)[:, 10:-10].max() <= 1.5


def test_folders_without_slices_say_what_they_hold(tmp_path):
    with pytest.raises(InputError, match="no DICOM slices"):
        io.read_volume(tmp_path)
    (tmp_path / "001.jpg").write_bytes(b"\xff\xd8\xff\xe0" * 50)
    with pytest.raises(InputError, match="pictures, which have no Hounsfield units"):
        io.read_volume(tmp_path)


def test_the_real_study_agrees_with_itk(data):
    study = data / "dicom/chest_petct"
    expected = Volume.from_sitk(
        sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(study / "ct")))
    )
    found = find_series(study)
    volume = choose_series(found, "CT").read()
    assert sorted(series.modality for series in found) == ["CT", "PT", "PT"]
    assert volume.same_grid(expected)
    assert np.array_equal(volume.array.clip(-1024), expected.array.clip(-1024))


@pytest.mark.parametrize("codec", ["JPLL", "JLSL", "J2KR", "RLE"])
def test_real_codec_samples_agree_with_itk(data, tmp_path, codec):
    source = data / f"formats/wg04_padding_minus2000/files/CT1_{codec}"
    shutil.copy(source, tmp_path)
    dataset = pydicom.dcmread(source)
    dataset.ImagePositionPatient[2] += 5
    expected = sitk.GetArrayFromImage(sitk.ReadImage(source))[0]
    volume = io.read_volume(save([dataset], tmp_path))
    assert np.array_equal(volume.array[1], np.where(expected == -3024, -1024, expected))


def test_the_real_tilted_series_lies_where_its_slices_say(data):
    from scipy.ndimage import map_coordinates

    folder = data / "formats/tilt_uneven_spacing/files"
    volume = io.read_volume(folder)
    for path in sorted(folder.iterdir()):
        own = Volume.from_sitk(sitk.ReadImage(path)).crop((slice(None), slice(0, None, 4), slice(0, None, 4)))
        index = volume.to_index(own.to_world(np.moveaxis(np.indices(own.shape), 0, -1)))
        values = map_coordinates(volume.array, np.moveaxis(index, -1, 0), order=1, mode="nearest")
        assert np.corrcoef(values.ravel(), own.array.clip(-1024).ravel())[0, 1] > 0.98
