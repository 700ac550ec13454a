"""Conversion between MRML nodes and the library's types, checked against Slicer's own functions."""

import numpy as np
import pytest
import slicer
import vtk
from AbdominalOrganCRFLib.labels import Labels
from scipy.spatial.transform import Rotation

from ctcrf.errors import InputError
from ctcrf.measure import Measurement
from ctcrf.structures import ORGAN_STRUCTURES
from ctcrf.volume import Volume
from CTCRFSlicer import companions, segments, tables, views, volumes
from CTCRFSlicer.selftest import labelsOf
from CTCRFSlicer.worker.layers import Layer, compose
from CTCRFSlicer.worker.meshes import surfaces

TILT = Rotation.from_euler("xyz", [12, -7, 20], degrees=True).as_matrix()


@pytest.fixture
def oblique(add_volume, add_transform):
    """A mirrored, oblique scan under a parent transform."""
    scan = Volume.from_array(np.zeros((9, 12, 15), np.int16), (1, 1.5, 3), (5, -8, 13), TILT * [1, -1, 1])
    return add_transform(add_volume(scan))


@pytest.fixture
def labelled(oblique):
    array = np.zeros((9, 12, 15), np.uint8)
    array[2:6, 3:9, 4:10], array[6:8, 1:4, 11:14] = 1, 5
    node = companions.create(oblique, "labels", "vtkMRMLSegmentationNode")
    segments.addSegments(node, ORGAN_STRUCTURES)
    segments.writeLayer(node, oblique, Layer(array, (0, 0, 0), {}).trimmed().copy())
    return node, array


def test_written_labels_are_where_slicer_finds_them(oblique, labelled):
    node, array = labelled
    for label in range(1, 6):
        found = slicer.util.arrayFromSegmentBinaryLabelmap(node, segments.segmentId(label), oblique)
        np.testing.assert_array_equal(found, array == label)
    assert "SCT^10200004^Liver" in node.GetSegmentation().GetNthSegment(0).GetTerminology()


def test_accepted_slices_stay_in_place_when_slicer_reverses_a_reopened_scan(oblique, reopen):
    Labels(oblique).accept("axial", 2)
    point = volumes.indexToWorld(oblique, (2, 0, 0))
    reopen()
    volume = slicer.util.getNode("CT")
    index = round(volumes.worldToIndex(volume, [point])[0, 0])
    assert Labels(volume).slices() == [("axial", index)]
    assert labelsOf(Labels(volume).node, volume)[index].all()


def test_labels_stay_in_place_when_only_the_scan_is_hardened(oblique, labelled):
    node, array = labelled
    oblique.HardenTransform()
    np.testing.assert_array_equal(labelsOf(node, oblique), array)


def test_surfaces_enclose_their_labels_and_face_outwards(oblique, labelled):
    node, array = labelled
    matrix = volumes.matrixFrom(oblique.GetIJKToRASMatrix)
    meshes = surfaces(None, lambda *_: None, layers=segments.readLayers(node, oblique), matrix=matrix)
    segments.writeSurfaces(node, meshes)
    assert set(meshes) == {1, 5}
    centre = (matrix @ [*np.argwhere(array == 1).mean(axis=0)[::-1], 1])[:3]
    np.testing.assert_allclose(meshes[1].points.mean(axis=0), centre, atol=0.2)
    assert (((meshes[1].points - centre) * meshes[1].normals).sum(axis=1) > 0).all()
    mass = vtk.vtkMassProperties()
    mass.SetInputData(node.GetClosedSurfaceInternalRepresentation(segments.segmentId(1)))
    assert mass.GetVolume() == pytest.approx((array == 1).sum() * 4.5, rel=0.25)


def test_a_volume_is_placed_as_the_user_sees_it(oblique):
    seen = volumes.toVolume(oblique)
    point = volumes.indexToWorld(oblique, (2, 3, 4))
    np.testing.assert_allclose(seen.to_world((2, 3, 4)), point * [-1, -1, 1], atol=1e-6)
    oblique.HardenTransform()
    assert volumes.toVolume(oblique).same_grid(seen)


@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
def test_views_are_turned_to_an_oblique_scan(oblique, plane):
    assert views.shownSlice(views.jumpToSlice(oblique, plane, 7), oblique) == (plane, 7)


def test_a_view_outside_or_across_the_scan_is_refused(oblique):
    view = views.jumpToSlice(oblique, "axial", 40)
    with pytest.raises(InputError, match="outside the scan"):
        views.shownSlice(view, oblique)
    view.SetOrientation("Axial")
    with pytest.raises(InputError, match="cut across"):
        views.shownSlice(view, oblique)


def test_added_segments_keep_their_numbers_when_others_go_or_hide(labelled):
    node, _ = labelled
    first, second = (node.GetSegmentation().AddEmptySegment() for _ in range(2))
    assert list(segments.segmentLabels(node).values()) == [1, 2, 3, 4, 5, 6, 7]
    node.GetSegmentation().RemoveSegment(first)
    node.GetDisplayNode().SetSegmentVisibility(segments.segmentId(1), False)
    third = node.GetSegmentation().AddEmptySegment()
    assert [segments.segmentLabels(node)[each] for each in (second, third)] == [7, 8]


@pytest.mark.parametrize("seed", range(20))
def test_composing_matches_pasting_voxel_by_voxel(seed):
    random = np.random.default_rng(seed)
    layers = [
        Layer(random.integers(0, 5, (3, 4, 5)), tuple(random.integers(-6, 9, 3)), {1: 9, 3: n})
        for n in (2, 255)
    ]
    expected = np.zeros((30, 30, 30), np.uint8)
    for layer in layers:
        for index, value in np.ndenumerate(layer.array):
            if value in layer.labels:
                expected[tuple(np.add(index, layer.start) + 10)] = layer.labels[value]
    np.testing.assert_array_equal(compose(layers, (slice(1, 7),) * 3), expected[(slice(11, 17),) * 3])


def test_tables_flag_cut_off_structures_and_keep_names_as_text(ct):
    rows = [Measurement("=1+1", 2.04, -3.2, True), Measurement("Absent", 0, None, False)]
    table = tables.writeMeasurements(ct, "volumes", rows)
    assert table.GetNumberOfRows() == 1
    assert [table.GetCellText(0, column) for column in range(4)] == ["'=1+1", "2", "-3", "cut off"]


def test_a_scene_from_a_newer_release_is_refused(oblique, labelled):
    labelled[0].SetAttribute("CTCRF.Format", "2")
    with pytest.raises(InputError, match="newer release"):
        companions.find(oblique, "labels")


def test_a_lone_view_is_turned_to_the_plane_of_the_slice(oblique):
    shown, *hidden = views.sliceNodes()
    for view in hidden:
        view.SetMappedInLayout(False)
    reached = [views.jumpToSlice(oblique, plane, 3) for plane in ("sagittal", "coronal")]
    for view in hidden:
        view.SetMappedInLayout(True)
    assert reached == [shown, shown]
    assert views.shownSlice(shown, oblique) == ("coronal", 3)
