"""Tasks of BoneSegCRF."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import ctcrf
from ctcrf.boxes import Box, whole
from ctcrf.pet.names import DERIVED_FOLDER
from ctcrf.phantom import Phantom
from ctcrf.progress import Progress, part, silent
from ctcrf.structures import BONE, BONE_STRUCTURES, CORTEX_STRUCTURES
from ctcrf.volume import Volume
from CTCRFSlicer.worker.layers import Layer, compose
from CTCRFSlicer.worker.marks import strokes
from CTCRFSlicer.worker.messages import BoneSettings, Marks, Result, Uptakes
from CTCRFSlicer.worker.results import model_version, pack


def _session(state: SimpleNamespace, progress: Progress, settings: BoneSettings, marks: Marks) -> Any:
    """Return the session for these settings, under exactly these marks."""
    key = settings.method, model_version(settings.model), settings.neck, settings.box
    if state.settings != key:
        state.session = None  # Frees the old session before the new one needs the memory.
        state.session = ctcrf.BoneSession(
            state.scan.crop(_box(state, settings)),
            method=settings.method,
            model=ctcrf.BoneModel.load(settings.model) if settings.model else None,
            neck=settings.neck,
            progress=progress,
        )
        state.settings = key
    made, state.history = strokes(marks)
    if made or state.session.corrections:
        low, high = np.array([(span.start, span.stop) for span in _box(state, settings)]).T
        inside = [(voxels[((voxels >= low) & (voxels < high)).all(axis=1)], label) for voxels, label in made]
        state.session.set_corrections(
            (state.scan.to_world(voxels), label == BONE.label) for voxels, label in inside if len(voxels)
        )
    return state.session


def _box(state: SimpleNamespace, settings: BoneSettings) -> Box:
    return settings.box or whole(state.scan.shape)


def segment(
    state: SimpleNamespace, progress: Progress, *, settings: BoneSettings, marks: Marks
) -> tuple[Result, list[str]]:
    """Segment the scan, or solve it again under new marks. Also return the marks' history."""
    labels = _session(state, part(progress, 0, 0.9), settings, marks).labels()
    box = _box(state, settings)
    ct = state.scan.crop(box)
    progress("Measuring", 0.9)
    if settings.cortex:
        labels = ctcrf.split_cortex(ct, labels)
    structures = CORTEX_STRUCTURES if settings.cortex else BONE_STRUCTURES
    return pack(ct, labels, structures, tuple(span.start for span in box)), state.history


def evidence(
    state: SimpleNamespace, progress: Progress, *, settings: BoneSettings, marks: Marks, kind: str
) -> Volume:
    """Return the "probability" of bone, or the "supervoxels" as numbers 1 to 255 for a colour table."""
    session = _session(state, progress, settings, marks)
    if kind == "probability":
        return session.probability()
    regions = session.supervoxels()
    shades = np.random.default_rng(0).integers(1, 256, regions.array.max() + 1, dtype=np.uint8)
    shades[0] = 0
    return regions.with_array(shades[regions.array])


def learn(
    state: SimpleNamespace, progress: Progress, *, settings: BoneSettings, marks: Marks, path: str
) -> None:
    """Save the model with the marks folded in."""
    session = _session(state, part(progress, 0, 0.5), settings, marks)
    progress("Learning from the marks", 0.5)
    session.learn().save(path)


def attenuation(
    state: SimpleNamespace,
    progress: Progress,
    *,
    bone: list[Layer] | None,
    lesions: Mapping[str, Volume],
    folder: str,
    dicom: bool,
    **options: Any,
) -> Iterator[Uptakes | tuple[str, Volume]]:
    """Run `correct_attenuation`, saving to any folder. Yield its table, then each (file stem, image)."""
    from ctcrf.pet.correction import correct_attenuation

    mask = None if bone is None else state.scan.with_array(compose(bone, whole(state.scan.shape)))
    result = correct_attenuation(state.scan, bone=mask, lesions=lesions, progress=progress, **options)
    if folder:
        progress("Saving", 1)
        result.save(folder)
    if dicom:
        from ctcrf.pet.derived import write_derived_ct

        write_derived_ct(options["ct_files"], result, Path(folder, DERIVED_FOLDER))
    yield Uptakes([SimpleNamespace(**row._asdict()) for row in result.table], list(result.notes))
    yield from ((stem, result.images[stem]) for stem in result.images if stem != "bone")


def rehearse(state: SimpleNamespace, phantom: Phantom, everything: bool) -> None:
    """Run the tasks on the phantom."""
    voxel = tuple(np.argwhere(phantom.bone.array)[0])
    marks = Marks([Layer(np.ones((1, 1, 1), np.uint8), voxel, {1: BONE.label})], [])
    segment(state, silent, settings=BoneSettings(cortex=everything), marks=marks)
    if everything:
        evidence(state, silent, settings=BoneSettings(), marks=marks, kind="probability")
        segment(state, silent, settings=BoneSettings(method="full"), marks=Marks([], []))
        pet = phantom.ct.with_array((phantom.ct.array > -500).astype(np.float32))
        list(ctcrf.correct_attenuation(state.scan, pet, pet_state="corrected").images.values())
