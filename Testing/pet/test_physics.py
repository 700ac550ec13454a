import numpy as np
import pytest

from ctcrf import InputError, Volume, grid
from ctcrf.pet import resolution
from ctcrf.pet.bilinear import TABLE, Bilinear
from ctcrf.pet.projector import ANGLES_PER_SUBSET, projection_subsets
from ctcrf.pet.uptake import measure_uptake


@pytest.mark.parametrize(
    ("kvp", "dense"), [(80, 0.135), (100, 0.143), (120, 0.149), (140, 0.154), (150, 0.154)]
)
def test_the_bilinear_rule_gives_the_published_values(kvp, dense):
    mu = Bilinear.at(kvp).mu(np.array([-3024, -1000, -500, 0, 1000]))
    assert mu == pytest.approx([0, 0, 0.048, 0.096, dense], abs=5e-4)


@pytest.mark.parametrize("kvp", [*TABLE, 90, 135])
def test_the_two_lines_meet_and_generic_bone_is_on_the_upper_one(kvp):
    rule = Bilinear.at(kvp)
    assert np.abs(np.diff(rule.mu(np.arange(-100, 200)))).max() < 2e-4
    assert rule.mu(np.array(rule.generic_bone_hu)) == pytest.approx(0.13)


def test_an_impossible_voltage_is_refused():
    with pytest.raises(InputError, match="kVp"):
        Bilinear.at(120_000)


@pytest.mark.parametrize("spacing", [(4.0, 4.0), (3.0, 5.0)])
def test_a_disc_projects_to_its_diameter_at_every_angle(spacing):
    x, y = ((np.arange(101) - 50) * step for step in spacing)
    disc = np.clip((120 - np.hypot(x, y[:, None])) / 4 + 0.5, 0, 1).astype(np.float32)
    for subset in projection_subsets(np.ones(disc.shape, bool), np.array(spacing)):
        assert (subset @ disc.ravel()).reshape(ANGLES_PER_SUBSET, -1).max(axis=1) == pytest.approx(
            24, rel=0.01
        )


def test_the_map_on_the_pet_grid_has_the_resolution_and_keeps_its_place():
    line = np.zeros((4, 90, 90), np.float32)
    line[:, 30:60, :] = 1
    fine = Volume.from_array(line, (1, 1, 5))
    edge = resolution.sample(resolution.blur(grid.resample(fine, (4, 4, 5)), 8), fine)[2, :45, 45]
    spread, places = np.diff(edge), np.arange(44) + 0.5
    centre = np.average(places, weights=spread)
    assert centre == pytest.approx(29.5, abs=0.1)
    assert 2.355 * np.sqrt(np.average((places - centre) ** 2, weights=spread)) == pytest.approx(8, rel=0.08)


def test_uptake_on_the_pet_grid_is_that_of_the_masked_voxels():
    rng = np.random.default_rng(0)
    pet = Volume.from_array(rng.random((9, 10, 11), np.float32), (4, 4, 3), (5, -7, 2))
    mask = rng.random(pet.shape) < 0.2
    flipped = pet.with_array(mask).crop(np.s_[::-1, :, ::-1])
    row = measure_uptake("a", flipped, pet, pet.with_array(2 * pet.array), "u")
    assert row.volume_ml == pytest.approx(mask.sum() * 0.048)
    assert (row.mean_before, row.max_after) == pytest.approx(
        (pet.array[mask].mean(), 2 * pet.array[mask].max())
    )


def test_the_peak_spreads_a_hot_voxel_over_one_millilitre():
    pet = Volume.from_array(np.zeros((9, 9, 9), np.float32), (4, 4, 3))
    pet.array[4, 4, 4] = 100
    speck = Volume.from_array(np.ones((1, 1, 1), bool), (0.5, 0.5, 0.5), (16, 16, 12))
    row = measure_uptake("speck", speck, pet, pet, "u")
    assert row.max_before == 100
    assert row.peak_before == pytest.approx(100 * pet.voxel_ml, rel=0.02)
    assert (
        measure_uptake("far", Volume.from_array(speck.array, (1, 1, 1), (-9, 16, 12)), pet, pet, "u") is None
    )
