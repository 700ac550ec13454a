import itertools

import exports
import numpy as np
import pytest

from ctcrf import InputError, Volume, io
from ctcrf.hounsfield import prepare_ct


def test_every_axis_order_and_flip_gives_the_same_prepared_scan(ct):
    expected = prepare_ct(ct)
    for order in itertools.permutations(range(3)):
        for flips in itertools.product((1, -1), repeat=3):
            prepared = prepare_ct(exports.reordered(ct, order, flips))
            assert np.array_equal(prepared.array, expected.array)
            assert prepared.same_grid(expected)
            assert prepared.array.flags.c_contiguous


@pytest.mark.parametrize("dtype", ["i2", ">i2", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("padding", [-1024, -2000, -3024, -32768, 32767])
def test_padding_becomes_air_in_every_voxel_type(ct, dtype, padding):
    stored, expected = ct.array.astype(dtype), ct.array.copy()
    stored[:, [0, 1, -1]], expected[:, [0, 1, -1]] = padding, -1024
    before = stored.copy()
    prepared = prepare_ct(ct.with_array(stored))
    assert prepared.array.dtype == np.int16
    assert np.array_equal(prepared.array, expected)
    assert np.array_equal(stored, before)


def test_fractions_are_rounded_and_huge_values_do_not_wrap(ct):
    stored = ct.array - np.float32(0.3)
    stored[5, 5, 5] = 70000
    expected = ct.array.copy()
    expected[5, 5, 5] = 32767
    assert np.array_equal(prepare_ct(ct.with_array(stored)).array, expected)


def test_a_prepared_scan_is_not_copied_again(ct):
    prepared = prepare_ct(ct)
    assert np.shares_memory(prepare_ct(prepared).array, prepared.array)


def padded(values, padding):
    values[:, :3] = padding
    return values


def magnitude_image(values):
    noise = np.random.default_rng(0).normal(0, 15, (2, *values.shape))
    return np.hypot(noise[0] + 400 * (values > -500), noise[1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: (a - a.min()) / np.ptp(a), r"scaled to 0\.\.1"),
        (lambda a: ((a.clip(-160, 240) + 160) * 255 / 400).astype("u1"), r"scaled to 0\.\.255"),
        (lambda a: (a - a.mean()) / a.std(), "scaled to a small range"),
        (lambda a: a + 1024, "--hu-shift 1024"),
        (lambda a: a + 1000, "--hu-shift 1024"),
        (lambda a: padded(a + 1024, -2000), "--hu-shift 1024"),
        (lambda a: a.clip(-125, 275) + 1024, "--hu-shift 1024"),
        (lambda a: a - 1024, "--hu-shift -1024"),
        (lambda a: a + 500, "no soft tissue near 0"),
        (lambda a: a + 32768, "rescaled CT"),
        (magnitude_image, "MR"),
        (lambda a: (a > -500) * np.abs(a) * 97.0, "PET"),
        (lambda a: padded(a, np.nan), "NaN"),
        (lambda a: padded(a, -np.inf), "infinite"),
        (lambda a: a > 0, "type bool"),
    ],
)
def test_values_that_are_not_hounsfield_units_are_refused_by_name(ct, change, cause):
    with pytest.raises(InputError, match=cause):
        prepare_ct(ct.with_array(change(ct.array.astype("f4"))), allow_windowed=True)


@pytest.mark.parametrize("window", [(-125, 275), (-160, 240), (-1000, 300)])
def test_a_soft_tissue_window_is_refused_unless_allowed(ct, window):
    clipped = ct.with_array(ct.array.clip(*window))
    with pytest.raises(InputError, match="soft-tissue window"):
        prepare_ct(clipped)
    assert prepare_ct(clipped, allow_windowed=True).array.max() == window[1]


def muscle_and_bone(values):
    block = np.random.default_rng(0).normal(50, 12, values.shape)
    block[:, :10] += np.linspace(100, 1200, values.shape[2])
    return block


@pytest.mark.parametrize(
    "change",
    [
        lambda a: (a * np.where(a > 100, 3, 1)).clip(-1024, 1023),
        lambda a: a.clip(-450, 1050),
        lambda a: np.where(a > 120, 40, a),
        lambda a: np.full_like(a, -1000),
        lambda a: np.where(a > -500, 0, -1000),
        lambda a: np.select([a > 200, a > -500], [1000, 40], -1000),
        muscle_and_bone,
    ],
)
def test_unusual_scans_in_hounsfield_units_pass(ct, change):
    values = np.rint(change(ct.array))
    assert np.array_equal(prepare_ct(ct.with_array(values)).array, values)


@pytest.mark.parametrize("spacing", [(0.001, 0.001, 0.003), (700, 700, 3000), (1, 1, 80), (15, 15, 15)])
def test_absurd_spacing_is_refused(ct, spacing):
    with pytest.raises(InputError, match=r"spacing.*millimetres"):
        prepare_ct(Volume.from_array(ct.array, spacing))


def test_one_slice_is_not_a_scan(ct):
    with pytest.raises(InputError, match="3D"):
        prepare_ct(ct.crop((slice(9, 10), slice(None), slice(None))))


def test_real_scans_pass_and_windowed_ones_only_for_organs(data):
    paths = sorted(data.glob("*/*/ct.nii.gz"))
    assert paths
    for path in paths:
        scan = io.read_volume(path)
        prepare_ct(scan, allow_windowed=True)
        with pytest.raises(InputError, match="--hu-shift 1024"):
            prepare_ct(scan.with_array(scan.array + 1024), allow_windowed=True)
        if path.parts[-3] == "organs":
            with pytest.raises(InputError, match="soft-tissue window"):
                prepare_ct(scan)
        else:
            prepare_ct(scan)
            prepare_ct(scan.with_array(scan.array.clip(-1024, 1023)))
            with pytest.raises(InputError, match="--hu-shift -1024"):
                prepare_ct(scan.with_array(scan.array - 1024))


@pytest.mark.parametrize("name", ["CT_AVM", "CT_pitch"])
def test_real_rescaled_scans_are_refused(data, name):
    with pytest.raises(InputError, match="not Hounsfield units"):
        prepare_ct(io.read_volume(data / f"formats/nifti_scl_slope/files/{name}.nii.gz"), allow_windowed=True)
