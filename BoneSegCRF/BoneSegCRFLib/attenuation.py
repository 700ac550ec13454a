"""The nodes that attenuation correction reads and writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import slicer

from ctcrf.errors import InputError
from ctcrf.pet.names import TITLES
from ctcrf.structures import BONE, CORTEX_STRUCTURES
from ctcrf.volume import Volume
from CTCRFSlicer import companions, segments, tables, views, volumes
from CTCRFSlicer.volumes import Node
from CTCRFSlicer.worker.layers import Layer
from CTCRFSlicer.worker.messages import Uptakes

UPTAKE = "uptake"
_NOTES = "CTCRF.Notes"
_COLUMNS = ("Region", "Uptake", "Before", "After (estimate)")


@dataclass(frozen=True)
class AttenuationOptions:
    """What to correct, and how.

    Attributes:
        pet: A PET volume. Without one, only the altered CT and the maps are made.
        petState: "corrected" or "uncorrected"; None reads it from the DICOM files.
        bone: A segmentation whose segments are all bone. By default the module's result, with your edits.
        boneHu: The value for all bone: "patient" for this patient's mean, "generic", or a number.
        kvp: The tube voltage; None reads it from the DICOM files.
        lesions: A segmentation whose segments each get a row in the table.
        registered: The PET is known to be aligned with the CT, whatever their frames of reference.
        folder: An empty or new folder in which to save the results as files too.
        dicom: Also save the altered CT there as a DICOM series.
    """

    pet: Node = None
    petState: str | None = None
    bone: Node = None
    boneHu: str | float = "patient"
    kvp: float | None = None
    lesions: Node = None
    registered: bool = False
    folder: str = ""
    dicom: bool = False


class Corrected(NamedTuple):
    """The volume nodes by file stem, the table of uptake or None, and what the user must know about them."""

    volumes: dict[str, Node]
    table: Node
    notes: list[str]


def request(ct: Node, options: AttenuationOptions) -> dict[str, Any]:
    """Check the options, and return them as the worker's arguments."""
    volumes.toVolume(ct)
    pet, ctFiles = options.pet, volumes.dicomFiles(ct)
    if pet is ct:
        raise InputError(
            "The PET and the CT are the same volume. Choose the CT at the top, and the PET here."
        )
    for node in (ct, pet) if pet else ():
        if volumes.isWarped(node):
            raise InputError(f"{node.GetName()} is under a warping transform. Harden it in the Data module.")
    if options.dicom and not (ctFiles and options.folder):
        raise InputError("A DICOM series needs a folder to go in, and a CT loaded with the DICOM module.")
    if options.folder and Path(options.folder).is_dir() and any(Path(options.folder).iterdir()):
        raise InputError(f"{options.folder} already holds files. Choose an empty folder.")
    if pet and options.petState is None and not volumes.dicomFiles(pet):
        raise InputError(
            f"{pet.GetName()} has no DICOM files to tell whether it is corrected. Choose its state."
        )
    return {
        "pet": volumes.toVolume(pet) if pet else None,
        "pet_state": options.petState if pet else None,
        "pet_files": volumes.dicomFiles(pet) if pet else [],
        "ct_files": ctFiles,
        "bone_hu": options.boneHu,
        "kvp": options.kvp,
        "registered": options.registered,
        "lesions": _lesions(options.lesions, ct) if pet and options.lesions else {},
        "folder": options.folder,
        "dicom": options.dicom,
    }


def _masks(node: Node, ct: Node, labels: dict[str, int]) -> list[Layer]:
    """Copy segments onto the CT's grid, wherever transforms put the two nodes."""
    if node.GetParentTransformNode() is ct.GetParentTransformNode():
        return [layer.copy() for layer in segments.readLayers(node, ct, labels)]
    return [segments.resampled(node, identifier, ct, label) for identifier, label in labels.items()]


def boneLayers(node: Node, ct: Node) -> list[Layer]:
    """Read a bone mask. Our own metal and marrow keep their labels; any other segment is bone."""
    known = {segments.segmentId(each.label): each.label for each in CORTEX_STRUCTURES}
    return _masks(
        node, ct, {each: known.get(each, BONE.label) for each in node.GetSegmentation().GetSegmentIDs()}
    )


def _lesions(node: Node, ct: Node) -> dict[str, Volume]:
    lesions: dict[str, Volume] = {}
    affine = volumes.toVolume(ct).affine
    for number, identifier in enumerate(node.GetSegmentation().GetSegmentIDs(), 1):
        name = node.GetSegmentation().GetSegment(identifier).GetName()
        for layer in _masks(node, ct, {identifier: 1}):
            mask = Layer(layer.array == next(iter(layer.labels)), layer.start, {}).trimmed()
            if mask.array.any():
                lesions[f"{name} ({number})" if name in lesions else name] = mask.placed(affine)
    return lesions


def addToScene(result: Uptakes, images: dict[str, Volume], ct: Node, pet: Node) -> Corrected:
    """Put a correction in the scene, in place of the last one for this CT."""
    nodes = {}
    for stem, title in TITLES.items():
        if stem in images:
            image = images[stem]
            node = nodes[stem] = companions.obtain(ct, title, "vtkMRMLScalarVolumeNode")
            _display(stem, node, image)  # First, or Slicer would scan the voxels for a window of its own.
            volumes.fillVolumeNode(node, image, beside=ct if image.same_grid(volumes.toVolume(ct)) else pet)
            node.SetDescription(" ".join(result.notes))
        elif stale := companions.find(ct, title):
            slicer.mrmlScene.RemoveNode(stale)
    rows: list[tuple[str | float, ...]] = [
        (
            row.region,
            f"{kind.capitalize()}, {row.unit}",
            *(_rounded(row, f"{kind}_{when}") for when in ("before", "after")),
        )
        for row in result.table
        for kind in ("mean", "max", "peak")
    ]
    table = tables.writeTable(ct, UPTAKE, _COLUMNS, rows)
    table.SetAttribute(_NOTES, " ".join(result.notes))
    return Corrected(nodes, table, result.notes)


def _rounded(row: Any, field: str) -> float:
    return float(f"{getattr(row, field):.4g}")


def notes(table: Node) -> str:
    """Return what the user must know about the correction that made a table."""
    return (table.GetAttribute(_NOTES) if table else "") or ""


def _display(stem: str, node: Node, image: Volume) -> None:
    if stem == "ct_uniform_bone":
        views.colourMap(node, views.GREY, -500, 1000)
    elif stem.startswith("mu_map"):
        views.colourMap(node, views.GREY, 0, 0.2)
    elif stem == "pet_change_percent":
        views.colourMap(node, "vtkMRMLColorTableNodeFileDivergingBlueRed.txt", -10, 10)
    else:
        top = float(np.percentile(image.array[::2, ::2, ::2], 99.9))
        views.colourMap(node, views.HEAT, 0, top)
