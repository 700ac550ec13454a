import numpy as np
import pytest
from scipy import ndimage

from ctcrf import BoneModel, BoneSession, InputError
from ctcrf.metrics import dice


@pytest.fixture(scope="module")
def stone(phantom):
    """A dense ball in the liver, which is not bone until the user says so."""
    centre = np.unravel_index(
        ndimage.distance_transform_edt(phantom.organs.array == 1).argmax(), phantom.ct.shape
    )
    points = phantom.ct.to_world(np.indices(phantom.ct.shape).transpose(1, 2, 3, 0))
    ball = np.linalg.norm(points - points[centre], axis=-1) < 12
    return phantom.ct.with_array(phantom.ct.array + np.int16(250) * ball), ball, points[centre]


@pytest.fixture
def session(stone):
    return BoneSession(stone[0])


def test_one_click_flips_a_region_and_undo_restores_it(session, stone):
    _, ball, centre = stone
    before = session.labels().array
    assert not before[ball].any()
    after = session.correct(centre, bone=True).array
    assert dice(after != before, ball) > 0.8
    assert np.array_equal(session.undo().array, before)
    assert np.array_equal(session.undo().array, before)


def test_the_later_of_two_marks_wins(session, stone):
    _, ball, centre = stone
    session.correct(centre, bone=True)
    assert not session.correct(centre, bone=False).array[ball].any()


@pytest.mark.parametrize("method", ["default", "unary-1", "full"])
def test_every_marked_voxel_obeys_on_any_storage_order(phantom, method):
    ct = phantom.ct.crop((slice(None, None, -1), slice(None), slice(None, None, -1)))
    session, rng = BoneSession(ct, method=method), np.random.default_rng(0)
    labels = session.labels().array
    remove, add = (rng.choice(np.argwhere(labels == value), 30, replace=False) for value in (1, 0))
    session.set_corrections([(ct.to_world(remove), False), (ct.to_world(add), True)])
    assert not session.labels().array[tuple(remove.T)].any()
    assert session.labels().array[tuple(add.T)].all()


def test_a_refused_mark_loses_nothing(session, stone):
    with pytest.raises(InputError, match="nothing to learn"):
        session.learn()
    after = session.correct(stone[2], bone=True).array
    for points in ([1e4, 0, 0], [np.nan, 0, 0], []):
        with pytest.raises(InputError, match="mark"):
            session.correct(points, bone=False)
    assert len(session.corrections) == 1
    assert np.array_equal(session.labels().array, after)


def test_a_model_that_has_learnt_repeats_the_correction_and_nothing_else(session, stone, tmp_path):
    ct, ball, centre = stone
    corrected = session.correct(centre, bone=True).array
    session.learn().save(tmp_path / "mine.ctcrf")
    again = BoneModel.load(tmp_path / "mine.ctcrf").predict(ct).array
    assert again[ball].mean() > 0.8
    assert dice(again, corrected) > 0.99
    assert not BoneModel.load().predict(ct).array[ball].any()


def test_supervoxels_and_probability_lie_on_the_input_grid(session, phantom):
    bone = phantom.bone.array > 0
    assert session.supervoxels().same_grid(phantom.ct)
    assert (session.supervoxels().array[bone] > 0).mean() > 0.9
    assert session.probability().array[bone].mean() > 0.7 > 0.05 > session.probability().array[~bone].mean()
