import re

import exports
import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from exports import save, slices
from PIL import Image
from vtkmodules.vtkFiltersCore import vtkFeatureEdges
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader

from ctcrf import InputError, Volume, io
from ctcrf.io.contours import outlines
from ctcrf.measure import measure
from ctcrf.structures import BONE_STRUCTURES, ORGAN_STRUCTURES, Structure

STORAGE = {
    "plain": slices,
    "rows reversed": lambda ct: slices(exports.reordered(ct, flips=(-1, -1, 1))),
    "sagittal": lambda ct: slices(exports.reordered(ct, (2, 0, 1))),
    "oblique": lambda ct: slices(exports.turned(ct)),
    "tilted": exports.tilted,
    "uneven": lambda ct: slices(ct)[:4] + slices(ct)[4::2],
    "enhanced": lambda ct: [exports.enhanced(slices(ct)[::-1])],
}


def by_threshold(values):
    return ((values > 200).astype("u1") + (values > 700)).astype("u1")


@pytest.fixture(params=STORAGE)
def study(request, ct, tmp_path):
    """A scan, labels on its grid, and the labels that each source image (UID, frame) should get."""
    datasets = STORAGE[request.param](ct.crop((slice(12, 24), slice(None), slice(None))))
    for dataset in datasets:
        dataset.SeriesInstanceUID = datasets[0].SeriesInstanceUID
    scan = io.read_scan(save(datasets, tmp_path / "ct"))
    expected = {}
    for dataset in datasets:
        frames = dataset.get("PerFrameFunctionalGroupsSequence")
        places = [frame.PlanePositionSequence[0] for frame in frames] if frames else [dataset]
        stored = dataset.pixel_array.reshape(len(places), dataset.Rows, dataset.Columns)
        for frame, (place, plane) in enumerate(zip(places, stored, strict=True), 1):
            expected[dataset.SOPInstanceUID, frame] = place.ImagePositionPatient, by_threshold(plane - 1024.0)
    return scan, scan.volume.with_array(by_threshold(scan.volume.array)), expected


def source_of(reference):
    return reference.ReferencedSOPInstanceUID, int(reference.get("ReferencedFrameNumber", 1))


def winding(polygon, shape):
    """How often a polygon of [row, column] points winds around each pixel centre."""
    rows, columns = np.indices(shape)
    total = np.zeros(shape, int)
    for (r0, c0), (r1, c1) in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
        if r0 != r1:
            crosses = ((r0 <= rows) != (r1 <= rows)) & (columns < c0 + (rows - r0) * (c1 - c0) / (r1 - r0))
            total += crosses * (1 if r1 > r0 else -1)
    return total


def test_seg_frames_hold_the_voxels_of_the_slices_that_they_refer_to(study, tmp_path):
    scan, labels, expected = study
    io.write_labels(labels, tmp_path / "seg.dcm", BONE_STRUCTURES, scan=scan)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    found = {key: np.zeros_like(plane) for key, (_, plane) in expected.items()}
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        key = source_of(frame.DerivationImageSequence[0].SourceImageSequence[0])
        assert np.allclose(frame.PlanePositionSequence[0].ImagePositionPatient, expected[key][0])
        found[key] += pixels * frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    assert all(np.array_equal(found[key], plane) for key, (_, plane) in expected.items())
    assert (seg.PatientName, seg.PatientID, seg.FrameOfReferenceUID) == (
        exports.NAME,
        exports.IDENTIFIER,
        exports.FRAME,
    )
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == scan.series.uid
    back, _ = io.read_labels(tmp_path / "seg.dcm", scan.volume, BONE_STRUCTURES)
    assert np.array_equal(scan.series.to_slices(back), scan.series.to_slices(labels))


def test_rtstruct_contours_enclose_the_voxels_of_the_slices_that_they_refer_to(study, tmp_path):
    scan, labels, expected = study
    io.write_labels(labels, tmp_path / "a.rtstruct.dcm", BONE_STRUCTURES, scan=scan)
    result = pydicom.dcmread(tmp_path / "a.rtstruct.dcm")
    to_pixels = np.linalg.pinv(scan.volume.affine[:3, 1::-1].T)
    found = {key: np.zeros(plane.shape, int) for key, (_, plane) in expected.items()}
    for region in result.ROIContourSequence:
        for contour in region.get("ContourSequence", []):
            key = source_of(contour.ContourImageSequence[0])
            points = np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3)) - expected[key][0]
            assert np.abs(points @ scan.volume.direction[:, 2]).max() < 0.01
            found[key] += region.ReferencedROINumber * (winding(points @ to_pixels, found[key].shape) != 0)
    assert all(np.array_equal(found[key], plane) for key, (_, plane) in expected.items())
    assert (result.Modality, result.PatientName) == ("RTSTRUCT", exports.NAME)
    assert [region.ROIName for region in result.StructureSetROISequence] == ["Bone", "Metal"]


@pytest.mark.parametrize("density", [0, 0.3, 0.6, 0.75, 0.9, 1])
def test_outlines_of_any_mask_cover_each_of_its_pixels_once_and_no_hole(density):
    for seed in range(15):
        mask = np.random.default_rng(seed).random((14, 17)) < density
        covered = sum((winding(polygon, mask.shape) for polygon in outlines(mask)), np.zeros(mask.shape))
        assert np.array_equal(covered, mask)
        for polygon in outlines(mask):
            assert winding(polygon, mask.shape).min() >= 0
            assert mask[tuple(np.rint(polygon).astype(int).T)].all()  # Some readers round before they fill.


def test_seg_carries_codes_sides_and_any_name(torso, tmp_path):
    scan = io.read_scan(save(slices(torso.ct), tmp_path / "ct"))
    own = Structure(9, "Läsion 肝\\" + "x" * 80, (1, 2, 3))
    io.write_labels(torso.organs, tmp_path / "seg.dcm", (*ORGAN_STRUCTURES[1:], own), scan=scan)
    items = highdicom.seg.segread(tmp_path / "seg.dcm").SegmentSequence
    kidney = items[1].SegmentedPropertyTypeCodeSequence[0]
    assert (kidney.CodeValue, kidney.SegmentedPropertyTypeModifierCodeSequence[0].CodeValue) == (
        "64033007",
        "7771000",
    )
    assert items[4].SegmentLabel.startswith("Läsion 肝/x")
    back, _ = io.read_labels(tmp_path / "seg.dcm", scan.volume, ORGAN_STRUCTURES)
    assert np.array_equal(back.array, np.where(torso.organs.array == 1, 0, torso.organs.array))


@pytest.mark.parametrize("kind", [".seg.nrrd", ".nii.gz", ".dcm", ".rtstruct.dcm", ".stl", ".obj"])
def test_an_empty_result_can_be_written(ct, tmp_path, kind):
    scan = io.read_scan(save(slices(ct)[:3], tmp_path / "ct"))
    empty = scan.volume.with_array(np.zeros(scan.volume.shape, "u1"))
    io.write_labels(empty, tmp_path / f"none{kind}", BONE_STRUCTURES, scan=scan)
    assert (tmp_path / f"none{kind}").stat().st_size


def test_dicom_results_need_a_dicom_source(torso, tmp_path):
    with pytest.raises(InputError, match="must refer to a DICOM series"):
        io.write_labels(torso.bone, tmp_path / "seg.dcm", BONE_STRUCTURES)
    assert not list(tmp_path.iterdir())


def test_seg_nrrd_has_names_colours_and_codes(torso, tmp_path):
    odd = Structure(6, "Zyste ü\nsizes: 1 1 1", (0, 0, 255))
    io.write_labels(torso.organs, tmp_path / "a.seg.nrrd", (*ORGAN_STRUCTURES, odd))
    image = sitk.ReadImage(tmp_path / "a.seg.nrrd")
    assert np.array_equal(sitk.GetArrayFromImage(image), torso.organs.array)
    assert Volume.from_sitk(image).same_grid(torso.ct)
    assert (image.GetMetaData("Segment2_Name"), image.GetMetaData("Segment2_LabelValue")) == (
        "Left kidney",
        "3",
    )
    assert "SCT^64033007^Kidney~SCT^7771000^Left" in image.GetMetaData("Segment2_Tags")
    assert image.GetMetaData("Segment5_Color") == "0.000000 0.000000 1.000000"
    assert image.GetMetaData("Segment5_Name") == "Zyste ü sizes: 1 1 1"


@pytest.mark.parametrize(("kind", "reader"), [(".stl", vtkSTLReader), (".obj", vtkOBJReader)])
@pytest.mark.parametrize("flip", [1, -1])
def test_a_ball_gives_a_smooth_closed_surface_in_the_right_place(tmp_path, kind, reader, flip):
    from vtkmodules.util.numpy_support import vtk_to_numpy

    grid = exports.turned(Volume.from_array(np.zeros((24, 44, 44)), (flip, 1, 2), (40, -70, 300)))
    centre = grid.to_world([11.5, 21.5, 21.5])
    distance = np.linalg.norm(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre, axis=-1)
    io.write_labels(grid.with_array((distance < 18).astype("u1")), tmp_path / f"a{kind}", BONE_STRUCTURES)
    source = reader(file_name=str(tmp_path / f"a{kind}"))
    source.Update()
    points = vtk_to_numpy(source.GetOutput().GetPoints().GetData()) - centre
    a, b, c = points[vtk_to_numpy(source.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3).T]
    assert np.sum(a * np.cross(b, c)) / 6 == pytest.approx(4 / 3 * np.pi * 18**3, rel=0.02)
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(
        4 * np.pi * 18**2, rel=0.02
    )
    assert np.abs(np.linalg.norm(points, axis=1) - 18).max() < 1
    edges = vtkFeatureEdges(feature_edges=False, input_data=source.GetOutput())
    edges.Update()
    assert edges.GetOutput().GetNumberOfCells() == 0


def test_obj_names_each_structure(torso, tmp_path):
    io.write_labels(torso.organs, tmp_path / "a.obj", ORGAN_STRUCTURES)
    text = (tmp_path / "a.obj").read_text()
    assert re.findall("^o (.*)", text, re.MULTILINE)[:3] == ["Liver", "Right_kidney", "Left_kidney"]
    assert max(map(int, re.findall(r"^f (\d+)", text, re.MULTILINE))) > text.count("\nv ") - 10


def test_measurements_of_known_blocks():
    values, labels = np.zeros((6, 6, 6), "i2"), np.zeros((6, 6, 6), "u1")
    labels[1:3, 1:3, 1:3], labels[4, 4, 4:] = 1, 2
    values[1, 1:3, 1:3], values[4, 4, 4:] = 30000, -50
    ct = Volume.from_array(values, (5, 10, 20))
    liver, right, left, *_ = measure(ct, ct.with_array(labels), ORGAN_STRUCTURES)
    assert liver == ("Liver", pytest.approx(8), 15000, False)
    assert right == ("Right kidney", pytest.approx(2), -50, True)
    assert left == ("Left kidney", 0, None, False)


def test_the_preview_has_true_aspect_and_sides_however_the_scan_is_stored(tmp_path):
    grid = Volume.from_array(np.zeros((20, 60, 120), "i2"), (1, 2, 6))
    grid.array[0, 0, 0] = -1000
    labels = np.zeros(grid.shape, "u1")
    labels[12:17, 10:25, 10:40] = 1  # A cube of 30 mm: right, anterior and superior.
    red = [Structure(1, "Cube", (255, 0, 0))]
    io.write_preview(grid, grid.with_array(labels), tmp_path / "a.png", red)
    stored = [exports.reordered(volume, (2, 0, 1), (-1, 1, -1)) for volume in (grid, grid.with_array(labels))]
    io.write_preview(*stored, tmp_path / "b.png", red)
    picture = np.asarray(Image.open(tmp_path / "a.png")).astype(int)
    assert np.array_equal(picture, Image.open(tmp_path / "b.png"))
    from scipy import ndimage

    blobs = ndimage.find_objects(ndimage.label(picture[..., 0] > picture[..., 2] + 50)[0])
    squares = [(rows, columns) for rows, columns in blobs if rows.stop - rows.start > 40]
    assert len(squares) == 4
    for rows, columns in squares:
        assert rows.stop - rows.start == pytest.approx(columns.stop - columns.start, rel=0.1)
    half = np.array(picture.shape[:2]) / 2
    assert all(
        ((np.array([r.start + r.stop, c.start + c.stop]) / 2 % half) < half / 2).all() for r, c in squares
    )
