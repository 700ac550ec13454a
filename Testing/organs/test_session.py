"""Annotation sessions, and the files that users keep."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from ctcrf import Cancelled, InputError, OrganModel, OrganSession, Volume, segment_organs
from ctcrf.archive import save_archive
from ctcrf.metrics import dice
from ctcrf.organs.protocol import copy_slices, even_indices
from ctcrf.phantom import make_phantom

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def session(phantom):
    return OrganSession(phantom.ct)


def draw(session, labels, indices):
    for index in indices:
        session.set_slice("axial", index, labels[index])


def test_the_result_depends_on_the_labels_and_not_on_their_history(session, phantom):
    truth = phantom.organs.array
    for labels, indices in [(np.roll(truth, 5, 2), [22, 40]), (truth, [40, 47]), (7 * (truth == 5), [50])]:
        draw(session, labels, indices)
        session.update()
    session.remove_slice("axial", 22)
    session.remove_slice("axial", 50)
    fresh = segment_organs(phantom.ct, slices=copy_slices(phantom.organs, [40, 47]))
    assert np.array_equal(session.update().array, fresh.array)


def test_erasing_everything_gives_the_automatic_result_again(session, phantom, automatic):
    draw(session, np.roll(phantom.organs.array, 4, 1), [45])
    corrected = session.update().array
    session.set_labels(None)
    assert np.array_equal(session.update().array, automatic.array)
    assert session.changed_ml == pytest.approx((corrected != automatic.array).sum() * automatic.voxel_ml)
    assert session.changed_ml > 10


def test_a_correction_carries_to_the_slices_around_it(session, phantom, automatic):
    style = phantom.organs.array.copy()
    style[:, :, 32:][style[:, :, 32:] == 1] = 0  # This annotator leaves out the left lobe.
    draw(session, style, [46, 52])
    between = np.s_[47:52]
    before, after = (
        dice(labels.array[between] == 1, style[between] == 1) for labels in (automatic, session.update())
    )
    assert before < 0.8 < 0.97 < after


def test_a_dab_of_background_acts_locally(session, automatic):
    liver, dab = automatic.array == 1, np.zeros_like(automatic.array)
    k, j, i = np.rint(ndimage.center_of_mass(liver)).astype(int)
    dab[k, j - 1 : j + 2, i - 1 : i + 2] = 255
    session.set_labels(automatic.with_array(dab))
    assert dice(session.update().array == 1, liver) > 0.97


def test_an_accepted_empty_slice_is_background(session, phantom, automatic):
    session.set_labels(None, [("axial", 45)])
    assert automatic.array[45].any()
    assert not session.update().array[45].any()


def test_where_planes_cross_the_latest_edit_wins_and_outlives_the_other(session, phantom):
    session.set_slice("axial", 30, np.full(phantom.ct.shape[1:], 6))
    session.set_slice("coronal", 20, np.full(phantom.ct.shape[::2], 7))
    assert (session.labels.array[30, 20] == 7).all()
    session.remove_slice("axial", 30)
    assert session.slices == [("coronal", 20)]
    assert np.array_equal(np.argwhere(session.labels.array.any((0, 2))), [[20]])
    assert (session.labels.array[:, 20] == 7).all()


def test_uncertainty_lies_on_outlines_and_never_on_labels(session, phantom):
    draw(session, phantom.organs.array, [45])
    doubt, organs = session.uncertainty().array, phantom.organs.array > 0
    assert 50 < doubt.max() <= 100
    assert not doubt[45].any()
    outline = ndimage.binary_dilation(organs, iterations=2) & ~ndimage.binary_erosion(organs, iterations=2)
    assert doubt[outline].mean() > 20 * doubt[~outline].mean()


def test_suggestions_are_new_slices_through_organs_in_the_inputs_numbering(session, phantom):
    flipped, count = OrganSession(phantom.ct.crop(np.s_[::-1, :, :])), len(phantom.ct.array)
    for _ in range(3):
        index = session.suggest_slice()
        assert flipped.suggest_slice() == count - 1 - index
        assert ("axial", index) not in session.slices
        assert phantom.organs.array[index - 1 : index + 2].any()
        session.set_slice("axial", index, phantom.organs.array[index])
        flipped.set_slice("axial", count - 1 - index, phantom.organs.array[index])


def test_nothing_is_suggested_when_all_is_labelled(session, phantom):
    session.set_labels(phantom.organs, [("axial", index) for index in range(len(phantom.ct.array))])
    assert session.suggest_slice() is None
    assert np.array_equal(session.update().array, phantom.organs.array)


def test_a_cancelled_update_loses_nothing(session, phantom):
    def cancel(stage, fraction):
        if fraction > 0.5:
            raise Cancelled

    draw(session, phantom.organs.array, [30])
    with pytest.raises(Cancelled):
        session.update(cancel)
    expected = segment_organs(phantom.ct, slices=copy_slices(phantom.organs, [30]))
    assert np.array_equal(session.update().array, expected.array)


def test_refused_edits_change_nothing(session, phantom):
    draw(session, phantom.organs.array, [30])
    for index, labels, message in [
        (72, phantom.organs.array[0], "slices 0 to 71"),
        (3, np.ones((2, 2)), "has shape"),
    ]:
        with pytest.raises(InputError, match=message):
            session.set_slice("axial", index, labels)
    assert session.slices == [("axial", 30)]


def test_a_saved_session_reopens_on_the_same_scan_in_another_axis_order(session, phantom, tmp_path):
    draw(session, phantom.organs.array, [20, 45])
    expected = session.update().array
    session.save(tmp_path / "work.session")
    reopened = OrganSession.load(tmp_path / "work.session", phantom.ct.crop(np.s_[::-1, :, :]))
    assert reopened.slices == [("axial", 26), ("axial", 51)]
    assert np.array_equal(reopened.labels.array[::-1], session.labels.array)
    assert np.array_equal(reopened.update().array[::-1], expected)
    with pytest.raises(InputError, match="made for another scan"):
        OrganSession.load(tmp_path / "work.session", make_phantom(1, 4).ct)


def test_a_learnt_model_leans_to_the_annotators_style_and_travels_with_its_session(
    session, phantom, tmp_path
):
    generous = ndimage.grey_dilation(phantom.organs.array, footprint=ndimage.generate_binary_structure(3, 1))
    session.set_labels(phantom.ct.with_array(generous), [("axial", k) for k in range(len(generous))])
    session.learn().save(tmp_path / "mine.ctcrf")
    patient = make_phantom(5, 4).ct
    following = OrganSession(patient, model=OrganModel.load(tmp_path / "mine.ctcrf"))
    result = following.update().array
    assert np.count_nonzero(result) > 1.005 * np.count_nonzero(segment_organs(patient).array)
    following.save(tmp_path / "next.session")
    assert np.array_equal(OrganSession.load(tmp_path / "next.session", patient).update().array, result)


def test_the_stored_session_of_format_1_opens(phantom):
    session = OrganSession.load(STORED / "format-1.session", phantom.ct)
    indices = even_indices(phantom.organs, 3)
    assert session.slices == [("axial", index) for index in indices]
    assert np.array_equal(session.update().array[indices], phantom.organs.array[indices])


def test_the_stored_model_of_format_1_opens(phantom):
    model = OrganModel.load(STORED / "format-1.ctcrf")
    drawn = copy_slices(phantom.organs, even_indices(phantom.organs, 10))
    assert (
        dice(segment_organs(phantom.ct, slices=drawn, model=model).array == 1, phantom.organs.array == 1)
        > 0.9
    )


def test_wrong_and_damaged_models_are_named(model, tmp_path):
    path, arrays = tmp_path / "model.ctcrf", model.to_arrays()
    for kind, version, changes, message in [
        ("bone model", 1, {}, "bone model, not organ model"),
        ("organ model", 2, {}, "newer format"),
        ("organ model", 1, {"default/layer1": np.zeros((3, 3))}, "damaged"),
        ("organ model", 1, {"paper/table/crf-IL": np.zeros(5)}, "damaged"),
        ("organ model", 1, {"default/table": arrays["default/table"] * np.nan}, "damaged"),
    ]:
        save_archive(path, kind, version, {}, arrays | changes)
        with pytest.raises(InputError, match=message):
            OrganModel.load(path)


def test_an_array_without_geometry_is_refused(session, phantom):
    with pytest.raises(InputError, match=Volume.from_array.__name__):
        session.set_labels(phantom.organs.array)
