"""Scans stored as scanners, archives and converters store them. Nothing here uses ctcrf.io."""

import copy

import imagecodecs
import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from ctcrf.volume import Volume

NAME, IDENTIFIER = "Müller^Zoë", "ID4711X"
STUDY, FRAME = uid.generate_uid(), uid.generate_uid()
ENCODERS = {
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(a.view("u2"), lossless=True, bitspersample=16),
    uid.JPEGLSLossless: lambda a: imagecodecs.jpegls_encode(a.view("u2")),
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", reversible=True),
}


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def numbers(values):
    return [f"{value:.7g}" for value in np.ravel(values)]


def slices(volume, *, slope=1, intercept=-1024, dtype="u2", positions=None, **attributes):
    """One CT dataset for each plane of a volume."""
    series, datasets = uid.generate_uid(), []
    for k, plane in enumerate(volume.array):
        dataset = item(
            SpecificCharacterSet="ISO_IR 100",
            SOPClassUID=uid.CTImageStorage,
            SOPInstanceUID=uid.generate_uid(),
            StudyInstanceUID=STUDY,
            SeriesInstanceUID=series,
            FrameOfReferenceUID=FRAME,
            PatientName=NAME,
            PatientID=IDENTIFIER,
            Modality="CT",
            ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
            SeriesNumber=2,
            InstanceNumber=k + 1,
            ImagePositionPatient=numbers(volume.to_world([k, 0, 0]) if positions is None else positions[k]),
            ImageOrientationPatient=numbers(volume.direction[:, :2].T),
            PixelSpacing=numbers(volume.spacing[1::-1]),
            SliceThickness=numbers(volume.spacing[2])[0],
            RescaleSlope=slope,
            RescaleIntercept=intercept,
        )
        dataset.update(attributes)
        stored = np.rint((plane.astype(float) - intercept) / slope).astype(dtype)
        dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        datasets.append(dataset)
    return datasets


def compress(dataset, syntax):
    if syntax == uid.RLELossless:
        dataset.compress(syntax, encoding_plugin="pydicom")
    elif syntax in ENCODERS:
        frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames])
        dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def enhanced(datasets):
    """The same slices, in the order given, as one enhanced multi-frame dataset."""

    def group(dataset, sequence, *keywords):
        return {f"{sequence}Sequence": [item(**{keyword: dataset.get(keyword) for keyword in keywords})]}

    whole = copy.deepcopy(datasets[0])
    whole.SOPClassUID = uid.EnhancedCTImageStorage
    whole.InstanceNumber = 1
    whole.SharedFunctionalGroupsSequence = [
        item(
            **group(whole, "PlaneOrientation", "ImageOrientationPatient"),
            **group(whole, "PixelMeasures", "PixelSpacing", "SliceThickness"),
            **group(whole, "PixelValueTransformation", "RescaleSlope", "RescaleIntercept"),
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        item(**group(dataset, "PlanePosition", "ImagePositionPatient")) for dataset in datasets
    ]
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing, whole.SliceThickness
    del whole.RescaleSlope, whole.RescaleIntercept
    whole.set_pixel_data(np.stack([dataset.pixel_array for dataset in datasets]), "MONOCHROME2", 16)
    return whole


def report():
    dataset = item(
        SOPClassUID=uid.XRayRadiationDoseSRStorage, SOPInstanceUID=uid.generate_uid(), Modality="SR"
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def save(datasets, folder, name="{:03}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        dataset.save_as(folder / name.format(number), enforce_file_format=True)
    return folder


def nifti(volume, path, array=None):
    image = nibabel.Nifti1Image((volume.array if array is None else array).T, None)
    image.set_sform(np.diag([-1, -1, 1, 1]) @ volume.affine, 1)
    image.header["pixdim"][1:4] = volume.spacing
    image.to_filename(path)
    return path


def reordered(volume, order=(0, 1, 2), flips=(1, 1, 1)):
    """The same voxels at the same places, with the array's axes in another order and direction."""
    affine = volume.affine[:, [2 - axis for axis in order[::-1]] + [3]]
    return Volume(volume.array.transpose(order), affine).crop(
        tuple(slice(None, None, flip) for flip in flips)
    )


def turned(volume, degrees=12):
    from scipy.spatial.transform import Rotation

    affine = volume.affine.copy()
    affine[:3] = (
        Rotation.from_rotvec([degrees, -degrees / 2, degrees / 3], degrees=True).as_matrix() @ affine[:3]
    )
    return Volume(volume.array, affine)


def tilted(volume):
    """Slices of a tilted gantry: each starts one row further on than the last, and shows the same patient."""
    count, rows, _ = volume.shape
    padded = np.pad(volume.array, ((0, 0), (count, count), (0, 0)), constant_values=-1024)
    planes = np.stack([padded[k, k : k + rows + count] for k in range(count)])
    return slices(
        Volume(planes, volume.affine), positions=volume.to_world([[k, k - count, 0] for k in range(count)])
    )


def values_at(volume, like):
    """The voxels of `volume` that are nearest to those of `like`."""
    index = np.rint(volume.to_index(like.to_world(np.moveaxis(np.indices(like.shape), 0, -1)))).astype(int)
    return volume.array[tuple(np.moveaxis(index, -1, 0))]
