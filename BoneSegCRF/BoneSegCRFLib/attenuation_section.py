"""The PET attenuation section of the panel."""

from functools import partial
from typing import TYPE_CHECKING

import qt
import slicer

from BoneSegCRFLib import attenuation
from BoneSegCRFLib.attenuation import AttenuationOptions, Corrected
from CTCRFSlicer import companions, controls, views

if TYPE_CHECKING:
    from CTCRFSlicer.panel import Panel

_STATES = {"": "As its DICOM files say", "corrected": "Already corrected", "uncorrected": "Not corrected"}
_BONE_VALUES = {"patient": "This patient's mean", "generic": "Generic", "given": "Given"}


class AttenuationSection:
    """Collects the options, starts the job, and shows its table and notes."""

    def __init__(self, panel: "Panel") -> None:
        self._panel = panel
        form = controls.section(panel.layout, "PET attenuation", collapsed=True)
        self._buildPet(form)
        self._buildMap(form)
        self.button = controls.button(
            "Correct attenuation",
            "Add the altered CT and its maps to the scene.",
            panel.guarded(self._start, ""),
        )
        self.saveButton = controls.button(
            "Correct and save...",
            "The same, and write the files to an empty folder.",
            panel.guarded(self._save),
        )
        form.addRow(controls.row(self.button, self.saveButton))
        self.notes = controls.note()
        self.table = controls.tableView()
        form.addRow(self.notes)
        form.addRow(self.table)

    def _buildPet(self, form: controls.Widget) -> None:
        settings = self._panel.settings
        self.pet = settings.selector(
            "pet", "vtkMRMLScalarVolumeNode", "The PET of the same study.", none="None: make the maps only"
        )
        self.petState = settings.choice("petState", _STATES, "Whether the PET is corrected for attenuation.")
        self.registered = settings.checkBox(
            "registered",
            "Registered: I have aligned it with the CT",
            "Accept a PET from another frame of reference.",
        )
        self.lesions = settings.selector(
            "lesions", "vtkMRMLSegmentationNode", "Each segment gets a row in the table.", none="None"
        )
        form.addRow("PET:", self.pet)
        form.addRow("PET state:", self.petState)
        form.addRow("", self.registered)
        form.addRow("Lesions:", self.lesions)
        self.pet.connect("currentNodeChanged(vtkMRMLNode*)", self._panel.refreshSoon)

    def _buildMap(self, form: controls.Widget) -> None:
        settings = self._panel.settings
        self.bone = settings.selector(
            "bone", "vtkMRMLSegmentationNode", "Every segment counts as bone.", none="This module's result"
        )
        self.boneValue = settings.choice("boneValue", _BONE_VALUES, "The one value that all bone is set to.")
        self.boneHu = settings.number("boneHu", (0, 3000), 400, " HU", "The value for all bone.")
        self.kvp = settings.choice(
            "kvp",
            {"": "As its DICOM files say"} | {str(kvp): f"{kvp} kV" for kvp in (80, 100, 110, 120, 130, 140)},
            "The CT's tube voltage, which sets the conversion to 511 keV.",
        )
        self.dicom = settings.checkBox(
            "dicom", "Save the altered CT as DICOM too", "A derived series, for a reconstruction console."
        )
        form.addRow("Bone mask:", self.bone)
        form.addRow("Bone value:", controls.row(self.boneValue, self.boneHu))
        form.addRow("CT kVp:", self.kvp)
        form.addRow("", self.dicom)
        self.boneValue.connect("currentIndexChanged(int)", self._panel.refreshSoon)

    def refresh(self) -> None:
        """Enable what applies, and show the last result for the chosen CT."""
        volume = self._panel.volume
        self.button.enabled = self.saveButton.enabled = volume is not None and not self._panel.busy
        hasPet = self.pet.currentNode() is not None
        self.petState.enabled = self.registered.enabled = self.lesions.enabled = hasPet
        self.boneHu.visible = self.boneValue.currentData == "given"
        table = companions.find(volume, attenuation.UPTAKE)
        controls.showTable(self.table, table)
        self.notes.text = attenuation.notes(table)

    def _save(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), "Choose an empty folder"):
            self._start(folder)

    def _start(self, folder: str) -> None:
        options = AttenuationOptions(
            pet=self.pet.currentNode(),
            petState=self.petState.currentData or None,
            bone=self.bone.currentNode(),
            boneHu=self.boneHu.value if self.boneValue.currentData == "given" else self.boneValue.currentData,
            kvp=float(self.kvp.currentData) if self.kvp.currentData else None,
            lesions=self.lesions.currentNode(),
            registered=self.registered.checked,
            folder=folder,
            dicom=bool(folder) and self.dicom.checked,
        )
        start = partial(self._panel.logic.correctAttenuation, self._panel.volume, options)
        self._panel.run(start, partial(self._show, folder))

    def _show(self, folder: str, corrected: Corrected) -> None:
        stem = next(
            stem for stem in ("pet_estimate", "pet_corrected_relative", "mu_map") if stem in corrected.volumes
        )
        shown = corrected.volumes[stem]
        views.showOverlay(shown, 1 if stem == "mu_map" else 0.6)
        saved = f" The files are in {folder}." if folder else ""
        self._panel.say(f"Showing {shown.GetName()}. The Data module lists the other new volumes.{saved}")
