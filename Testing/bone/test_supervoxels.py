from collections import Counter

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, stats

from ctcrf import Volume
from ctcrf.bone.features import PAPER_FEATURES, paper_features
from ctcrf.bone.gradient import HU_PER_MM, close_gaps, gradient_magnitude
from ctcrf.bone.merging import dissimilarities, merge
from ctcrf.bone.regions import Regions
from ctcrf.bone.supervoxels import SupervoxelSettings, prune_and_merge
from ctcrf.bone.watershed import watershed
from ctcrf.bone.working import network_grid, paper_grid
from ctcrf.masks import enclosed, grow

SPACING = np.array([3.0, 2.0, 1.5])  # k, j, i


def relief(seed, shape=(14, 18, 22)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)
    return np.uint8(255 * (field - field.min()) / np.ptp(field))


def regions_of(labels, hu):
    grid = Volume.from_array(np.pad(hu, 1, mode="edge").astype(np.float32), SPACING[::-1])
    labels = np.pad(labels, 1).ravel()
    return Regions(grid, np.flatnonzero(labels), labels[labels > 0].astype(np.int64) - 1)


def eq1(a, b):
    return -min(a.sum(), b.sum()) * np.log(np.sqrt(a / a.sum() * b / b.sum()).sum())


@pytest.mark.parametrize(("slice_mm", "paper", "network"), [(1, 2, 2), (3, 3, 3), (5, 5, 2.5)])
def test_working_grids(slice_mm, paper, network):
    ct = Volume.from_array(np.zeros((30, 40, 40), np.int16), (0.8, 0.8, slice_mm))
    assert paper_grid(ct).spacing == pytest.approx([2, 2, paper])
    assert network_grid(ct).spacing == pytest.approx([2, 2, network])


def test_quick_morphology_is_scipys():
    mask = relief(0) > 130
    assert np.array_equal(grow(mask, 2), ndimage.binary_dilation(mask, np.ones((5, 5, 5))))
    assert np.array_equal(enclosed(mask), [ndimage.binary_fill_holes(plane) & ~plane for plane in mask])


def test_gradient_is_numpys():
    image = relief(1).astype(np.float32) * 12
    expected = np.minimum(np.linalg.norm(np.gradient(image, *SPACING), axis=0) / HU_PER_MM, 255)
    inner = (slice(1, -1),) * 3
    assert gradient_magnitude(image, SPACING)[inner] == pytest.approx(expected[inner] - 0.5, abs=0.501)


@pytest.mark.parametrize("percentile", [0, 30, 85, 100])
def test_percentile_filter_is_scipys(percentile):
    gradient = np.random.default_rng(percentile).integers(0, 256, (19, 9, 11), np.uint8)
    expected = np.maximum(gradient, ndimage.percentile_filter(gradient, percentile, 5))
    assert np.array_equal(close_gaps(gradient, percentile), expected)


@pytest.mark.parametrize("level", [0, 3, 12, 30])
@pytest.mark.parametrize("seed", range(3))
def test_watershed_finds_the_basins_that_itk_finds(seed, level):
    heights = relief(seed)
    ours = watershed(np.pad(heights, 1), np.pad(np.ones_like(heights), 1), level)[1:-1, 1:-1, 1:-1]
    image = sitk.GetImageFromArray(heights.astype(np.int16))
    theirs = sitk.GetArrayFromImage(sitk.MorphologicalWatershed(image, level, markWatershedLine=False))
    assert ours.max() == theirs.max()
    agreeing = sum(np.bincount(theirs[ours == basin]).max() for basin in range(1, ours.max() + 1))
    assert agreeing > 0.95 * heights.size  # Voxels on a ridge may go either way.


def test_no_basin_spans_two_zones():
    zones = np.pad(np.digitize(relief(4), [70, 140]).astype(np.uint8), 1)
    basins = watershed(np.pad(relief(5), 1), zones, 255)
    assert np.array_equal(basins > 0, zones > 0)
    assert basins.max() == ndimage.label(zones == 1)[1] + ndimage.label(zones == 2)[1]
    assert not set(basins[zones == 1]) & set(basins[zones == 2])


def test_adjacency_is_what_counting_faces_gives():
    labels = np.random.default_rng(0).integers(0, 6, (4, 5, 6))
    regions, padded = regions_of(labels, labels), np.pad(labels, 1)
    shared, surface = Counter(), Counter()
    for index in np.argwhere(padded):
        for axis in range(3):
            for step in (-1, 1):
                a, b = padded[tuple(index)], padded[tuple(index + step * np.eye(3, dtype=int)[axis])]
                surface[a - 1] += (a != b) * SPACING.prod() / SPACING[axis]
                if a < b:
                    shared[a - 1, b - 1] += SPACING.prod() / SPACING[axis]
    pairs, areas = regions.adjacency
    assert dict(zip(map(tuple, pairs), areas, strict=True)) == pytest.approx(dict(shared))
    assert regions.surfaces_mm2 == pytest.approx([surface[n] for n in range(5)])


def merge_by_brute_force(histograms, pairs, most, least):
    group = np.arange(len(histograms))
    while edges := {(group[a], group[b]) for a, b in pairs if group[a] != group[b]}:
        cost, a, b = min(
            (eq1(histograms[group == a].sum(0), histograms[group == b].sum(0)), a, b) for a, b in edges
        )
        if len(set(group)) <= most and cost > least:
            break
        group[group == a] = b
    return group


@pytest.mark.parametrize(("most", "least"), [(2000, 1.35), (6, 0.0), (15, 0.4)])
@pytest.mark.parametrize("seed", range(5))
def test_merging_follows_eq_1_and_its_stopping_rule(seed, most, least):
    rng = np.random.default_rng(seed)
    histograms = rng.random((30, 5)) * rng.uniform(1, 12, (30, 1))
    pairs = np.array(
        [(a, b) for a in range(30) for b in range(a + 1, 30) if b == a + 1 or rng.random() < 0.08]
    )
    assert dissimilarities(histograms, pairs) == pytest.approx([eq1(*histograms[pair]) for pair in pairs])
    exact, expected = (
        merge(histograms, pairs, most, least, slack=0),
        merge_by_brute_force(histograms, pairs, most, least),
    )
    assert np.array_equal(exact[:, None] == exact, expected[:, None] == expected)
    quick = merge(histograms, pairs, most, least, slack=0.5)
    left = [
        eq1(histograms[quick == a].sum(0), histograms[quick == b].sum(0)) for a, b in quick[pairs] if a != b
    ]
    assert len(set(quick)) <= most
    assert min(left, default=np.inf) > least


def test_lung_and_large_basins_are_pruned_and_alike_ones_merge():
    labels = np.repeat([1, 2, 2, 2, 2, 3, 4, 5], 100).reshape(8, 10, 10)
    hu = np.array([0, -800, 40, 400, 410, 1200])[labels]
    regions = prune_and_merge(regions_of(labels, hu), SupervoxelSettings(prune_above_ml=3))
    assert regions.mean(regions.at(regions.grid.array)) == pytest.approx([405, 1200])


def test_the_30_features_are_what_they_say():
    rng = np.random.default_rng(3)
    labels = np.zeros((12, 14, 16), int)
    labels[1:11, 2:5, 3:6], labels[5, 6:13, 5:15] = 1, 2
    hu = rng.integers(-300, 900, labels.shape)
    features, centroids = paper_features(regions_of(labels, hu))
    stick, plate = (dict(zip(PAPER_FEATURES, row, strict=True)) for row in features)
    assert features.shape == (2, 30)
    assert stick["stickness"] > max(stick["plateness"], stick["ballness"])
    assert plate["plateness"] > max(plate["stickness"], plate["ballness"])
    assert [plate["R1"], plate["R2"], plate["R3"]] == pytest.approx(np.array([15, 14, 3]) / np.sqrt(12))
    own = labels == 1
    assert features[0, :4] == pytest.approx(
        [hu[own].mean(), *np.percentile(hu[own], [50, 25, 75], method="lower")]
    )
    assert features[0, 4:9] == pytest.approx(
        np.histogram(hu[own] + 1024, [0, 450, 750, 1250, 1600, 4095])[0] / 90
    )
    shell = own & ~ndimage.binary_erosion(own)
    rays = (np.argwhere(shell) - (centroids[0] - 1)) * SPACING
    gradient = np.stack(np.gradient(hu, *SPACING), axis=-1)[shell]
    distance, steepness = np.linalg.norm(rays, axis=1), np.linalg.norm(gradient, axis=1)
    samples = distance / distance.max(), steepness / 1000, (rays * gradient).sum(1) / distance / steepness
    moments = [[v.mean(), v.std(), np.arcsinh(stats.skew(v)), np.log(stats.kurtosis(v) + 4)] for v in samples]
    assert features[0, 18:] == pytest.approx(np.ravel(moments), abs=1e-4)
