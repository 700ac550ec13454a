"""The paper's alignment, features and models."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from ctcrf import InputError, OrganSession, segment_organs
from ctcrf.metrics import dice
from ctcrf.organs.evaluation import tables
from ctcrf.organs.evaluation.experiments import choose_slices
from ctcrf.organs.field import Field
from ctcrf.organs.methods import METHODS
from ctcrf.organs.paper import alignment, features
from ctcrf.organs.paper.learning import beliefs, fit_logistic
from ctcrf.organs.paper.mixture import Mixture, choose_mixture, monomials
from ctcrf.organs.paper.population import align_patient
from ctcrf.organs.protocol import even_slices
from ctcrf.phantom import make_phantom


def test_landmarks_are_found_on_the_organs_and_the_body_wall(phantom):
    top, bottom, right, left, front, back = alignment.find_landmarks(phantom.ct, phantom.organs)
    heights = phantom.ct.to_world(np.argwhere(phantom.organs.array))[:, 2]
    np.testing.assert_allclose([top[2], bottom[2]], [heights.max(), heights.min()], atol=3)
    kidney = phantom.ct.to_world(np.argwhere(phantom.organs.array == 2))[:, 2].max()
    assert right[2] == left[2] == front[2] == back[2] == kidney
    np.testing.assert_allclose([right[0], left[0], front[1], back[1]], [-156, 156, -106, 106], atol=12)


def test_alignment_undoes_build_and_position(phantom):
    other = make_phantom(2, 3)
    moved = type(other.ct)(
        other.ct.array, np.diag([1.15, 0.9, 1.2, 1]) @ other.ct.affine + 40 * np.eye(4, k=3)
    )
    (_, first), (hu, second) = (
        align_patient(ct, p.organs.array, (-180, 1200)) for ct, p in [(phantom.ct, phantom), (moved, other)]
    )
    assert hu.shape == (75, 200, 150)
    assert hu.min() == pytest.approx(-180, abs=0.01)
    assert min(dice(first == n, second == n) for n in (1, 2, 3, 5)) > 0.85


def test_hog_matches_a_plain_loop():
    hu = np.random.default_rng(0).normal(0, 50, (41, 38)).astype("f4")
    down, across = np.gradient(hu)
    expected = np.zeros((3, 3, 10))
    for j, i in np.ndindex(24, 24):  # The block around the pixels 16..19 of row and 4..7 of column.
        if (column := i - 6) >= 0:
            dy, dx = down[j + 6, column], across[j + 6, column]
            expected[j // 8, i // 8, round(np.degrees(np.arctan2(dy, dx)) / 36) % 10] += np.hypot(dy, dx)
    found = features.hog(hu)[4, 1]
    np.testing.assert_allclose(
        found / np.linalg.norm(found), expected.ravel() / np.linalg.norm(expected), atol=1e-5
    )


def test_a_patch_gets_its_nearest_word():
    rng = np.random.default_rng(0)
    hu, words = rng.normal(size=(8, 9)), rng.normal(size=(30, 25))
    codes = features.nearest_words(features.patches(hu).reshape(-1, 25), words).reshape(hu.shape)
    assert codes[3, 5] == np.linalg.norm(words - hu[1:6, 3:8].ravel(), axis=1).argmin()


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_weight_counts_as_that_many_points(diagonal):
    rng = np.random.default_rng(0)
    points, weights = rng.random((40, 3)) @ rng.random((3, 3)), rng.integers(1, 9, 40)
    repeated = points.repeat(weights, 0)
    covariance = np.cov(repeated.T, bias=True) * (np.eye(3) if diagonal else 1) + 2e-4 * np.eye(3)
    expected = multivariate_normal(repeated.mean(0), covariance).logpdf(points)
    np.testing.assert_allclose(
        Mixture.fit(points, weights, 1, diagonal=diagonal).log_density(monomials(points)), expected, atol=1e-4
    )


def test_validation_chooses_the_number_of_gaussians():
    rng = np.random.default_rng(0)
    centres = np.array([[0.2, 0.2, 0.5], [0.8, 0.3, 0.5], [0.5, 0.8, 0.5]])
    maps = [np.histogramdd(rng.normal(centres.repeat(50, 0), 0.05), 25, [(0, 1)] * 3)[0] for _ in range(2)]
    assert len(choose_mixture(*maps, (1, 3, 25), diagonal=False).coefficients) == 3


@pytest.mark.parametrize("balanced", [False, True])
def test_logistic_regression_matches_scikit_learn(balanced):
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 600, p=[0.85, 0.1, 0.05])
    design = np.hstack(
        [np.eye(5)[(classes + rng.binomial(2, 0.3, 600)) % 5], np.eye(4)[rng.integers(4, size=600)]]
    )
    oracle = LogisticRegression(fit_intercept=False, class_weight="balanced" if balanced else None, tol=1e-8)
    found = fit_logistic(
        sparse.csr_array(design, dtype="f4"),
        np.eye(3, dtype="f4")[classes],
        balanced=balanced,
        start=np.zeros((9, 3)),
    )
    np.testing.assert_allclose(found, oracle.fit(design, classes).coef_.T, atol=0.05)


def test_the_shipped_model_has_every_method(model):
    assert {"default", *model.population.methods} == set(METHODS)


def test_the_field_improves_on_logistic_regression_across_patients(phantom):
    plain, field = (segment_organs(phantom.ct, method=name).array for name in ("logreg-ILH", "crf-ILH"))
    accuracy = [(result == phantom.organs.array).mean() for result in (plain, field)]
    assert accuracy[0] < accuracy[1]
    assert dice(field == 1, phantom.organs.array == 1) > 0.7


@pytest.mark.parametrize("method", ["logreg-ILA", "crf-IL", "crf-mrf"])
def test_the_papers_models_learn_from_slices_and_reopen(phantom, method, tmp_path):
    truth = phantom.organs.with_array(np.where(phantom.organs.array == 5, 9, phantom.organs.array))
    drawn = even_slices(truth, 5)
    session = OrganSession(
        phantom.ct, method=method, landmarks=alignment.find_landmarks(phantom.ct, phantom.organs)
    )
    session.set_labels(drawn)
    result = session.update().array
    assert np.array_equal(result[drawn.array > 0], truth.array[drawn.array > 0])
    assert dice(result == 1, truth.array == 1) > 0.8
    assert dice(result == 9, truth.array == 9) > 0.5
    session.save(tmp_path / "work.session")
    reopened = OrganSession.load(tmp_path / "work.session", phantom.ct)
    assert reopened.method == method
    assert np.array_equal(reopened.landmarks, session.landmarks)


def test_a_scan_without_organs_cannot_be_aligned(phantom):
    with pytest.raises(InputError, match="Give the six landmarks"):
        segment_organs(phantom.ct.crop(np.s_[:5, :, :]), method="crf")


def test_training_and_test_slices_never_meet(phantom):
    _, truth = align_patient(phantom.ct, phantom.organs.array, (-125, 240))
    pair, groups = choose_slices(truth)
    assert groups.shape == (4, 4)
    assert len({*pair, *groups.ravel()}) == 18


def test_the_papers_measures_on_a_known_confusion():
    counts = tables.confusion(np.array([0, 0, 0, 0, 1, 1, 5, 9]), np.array([0, 0, 0, 1, 1, 0, 5, 4]))
    np.testing.assert_allclose(tables.accuracies(counts), [60, 50, np.nan, np.nan, np.nan, 100, 70, 62.5])
    np.testing.assert_allclose(tables.dice_by_organ(counts), [0.5, np.nan, np.nan, np.nan, 1])


def test_max_product_in_strips_agrees_with_the_whole_field(model):
    rng, population = np.random.default_rng(0), model.population
    hu, table = rng.uniform(0, 60, (4, 120, 20)), population.methods["crf-IL"].table
    scores = rng.normal(0, 2, (hu.size, 6)).astype(np.float32)
    field = Field.build(hu, population.vocabulary.span_hu, np.arange(hu.size), np.arange(6))
    whole = field.max_product(scores, table, 8).argmax(1)
    assert (whole != scores.argmax(1)).mean() > 0.1
    assert (beliefs(hu, population.vocabulary, scores, table).argmax(1) == whole).mean() > 0.995


def test_a_papers_model_learns_from_one_dab_alike_on_any_number_of_threads(phantom, monkeypatch):
    voxel = tuple(np.argwhere(phantom.organs.array == 5)[500])
    dab = phantom.ct.with_array(np.zeros(phantom.ct.shape, np.uint8))
    dab.array[voxel] = 5
    results = []
    for threads in "15":
        monkeypatch.setenv("CTCRF_THREADS", threads)
        results.append(segment_organs(phantom.ct, strokes=dab, method="crf-IL").array)
    assert results[0][voxel] == 5
    assert np.array_equal(*results)
