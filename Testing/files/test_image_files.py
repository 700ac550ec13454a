import gzip

import exports
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from ctcrf import InputError, Volume, io, limits

KINDS = [".nii.gz", ".nii", ".nrrd", ".mha"]


def assert_same(volume, expected):
    assert np.array_equal(volume.array, expected.array)
    assert np.allclose(volume.affine, expected.affine, atol=1e-4)


@pytest.fixture
def oblique(ct):
    return exports.turned(exports.reordered(ct, (1, 0, 2), (1, -1, -1)))


@pytest.mark.parametrize("kind", [*KINDS, ".nhdr", ".mhd"])
def test_reads_what_itk_writes(oblique, tmp_path, kind):
    sitk.WriteImage(oblique.to_sitk(), path := tmp_path / f"ct{kind}", True)
    assert_same(io.read_volume(path), oblique)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_itk_reads_what_is_written(oblique, tmp_path, kind, dtype):
    volume = oblique.with_array(oblique.array.astype(dtype))
    io.write_volume(volume, path := tmp_path / f"ct{kind}")
    back = Volume.from_sitk(sitk.ReadImage(path))
    assert_same(back, volume)
    assert back.array.dtype == dtype


@pytest.mark.parametrize("kind", KINDS)
def test_upper_case_extensions_spaces_and_other_alphabets(ct, tmp_path, kind):
    (folder := tmp_path / "Größe 患者 1").mkdir()
    io.write_volume(ct, path := folder / f"скан 1.5{kind.upper()}")
    assert list(folder.iterdir()) == [path]
    assert_same(io.read_volume(path), ct)


@pytest.mark.parametrize("kind", KINDS)
def test_slightly_skewed_directions_are_kept_and_itk_can_open_the_result(oblique, tmp_path, kind):
    affine = oblique.affine.copy()
    affine[0, 2] += 0.02
    skewed = Volume(oblique.array, affine)
    io.write_volume(
        io.read_volume(exports.nifti(skewed, tmp_path / "in.nii")), path := tmp_path / f"out{kind}"
    )
    assert_same(io.read_volume(path), skewed)
    assert np.allclose(Volume.from_sitk(sitk.ReadImage(path)).affine, affine, atol=0.03)


def test_nifti_scale_byte_order_units_and_version(ct, tmp_path):
    header = nibabel.Nifti2Header(endianness=">")
    header.set_data_dtype("u2")
    in_metres = np.diag([-0.001, -0.001, 0.001, 1]) @ ct.affine
    image = nibabel.Nifti2Image(((ct.array.T + 1024) * 2).astype("u2"), in_metres, header)
    image.header.set_slope_inter(0.5, -1024)
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "ct.nii")
    assert_same(io.read_volume(tmp_path / "ct.nii"), ct)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fourth_axis_is_dropped_if_of_length_one_and_otherwise_refused(ct, tmp_path, kind):
    path = tmp_path / f"ct{kind}"
    if "nii" in kind:
        exports.nifti(ct, path, ct.array[None])
    else:
        sitk.WriteImage(sitk.JoinSeries([ct.to_sitk()]), path)
    assert_same(io.read_volume(path), ct)
    for image in (
        sitk.JoinSeries([ct.to_sitk()] * 2),
        ct.to_sitk()[:, :, 0],
        sitk.Compose([ct.to_sitk()] * 3),
    ):
        sitk.WriteImage(image, path)
        with pytest.raises(InputError, match="3D image"):
            io.read_volume(path)


def test_nan_is_not_turned_into_water(ct, tmp_path):
    values = ct.array.astype("f4")
    values[3, 4, 5] = np.nan
    assert np.isnan(io.read_volume(exports.nifti(ct, tmp_path / "ct.nii", values)).array[3, 4, 5])


def test_nifti_without_an_orientation_is_refused(ct, tmp_path):
    nibabel.Nifti1Image(ct.array.T, None).to_filename(tmp_path / "ct.nii")
    with pytest.raises(InputError, match="left and right"):
        io.read_volume(tmp_path / "ct.nii")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kept", [0, 100, 0.5, 0.999])
def test_a_truncated_file_is_refused_in_one_line(ct, tmp_path, capfd, kind, packed, kept):
    sitk.WriteImage(ct.to_sitk(), path := tmp_path / f"ct{kind}", packed)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole)) if kept < 1 else kept])
    with pytest.raises(InputError, match="damaged or truncated") as error:
        io.read_volume(path)
    assert "\n" not in str(error.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", [".nii.gz", ".nrrd", ".mha"])
def test_a_changed_byte_in_compressed_voxels_is_noticed(ct, tmp_path, kind):
    sitk.WriteImage(ct.to_sitk(), path := tmp_path / f"ct{kind}", True)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x10
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        io.read_volume(path)


def test_gzip_is_recognised_whatever_the_name_says(ct, tmp_path):
    plain = exports.nifti(ct, tmp_path / "a.nii").read_bytes()
    for name, content in (("b.nii.gz", plain), ("b.nii", gzip.compress(plain))):
        (tmp_path / name).write_bytes(content)
        assert_same(io.read_volume(tmp_path / name), ct)


def header_alone(path, size):
    header = nibabel.Nifti1Header()
    header.set_data_shape(size)
    header.set_data_dtype("i2")
    header.set_sform(np.diag([0.5, 0.5, 0.5, 1]), 1)
    path.write_bytes(header.binaryblock)
    return path


def test_a_scan_past_the_limit_is_refused_from_its_header(tmp_path):
    with pytest.raises(InputError, match="2048 x 2048 x 2000 voxels, more than the limit"):
        io.read_volume(header_alone(tmp_path / "huge.nii", (2048, 2048, 2000)))
    limits.check_geometry((3000, 1024, 1024), (0.5, 0.5, 0.6))


def test_a_scan_that_will_not_fit_in_memory_is_refused_with_its_need(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "memory_available", lambda: 8 * 2**30)
    with pytest.raises(InputError, match=r"needs about \d\d\.\d GB of memory, but 8\.0 GB are free"):
        io.read_volume(header_alone(tmp_path / "large.nii", (1024, 1024, 3000)))
