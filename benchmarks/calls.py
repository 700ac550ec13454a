"""The timed call of each case, with its untimed set-up."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import ctcrf
from benchmarks.plan import GROW, STOCK, Case
from benchmarks.scans import Scan, training_folder
from ctcrf import io
from ctcrf.boxes import bounding_box
from ctcrf.datasets import find_cases
from ctcrf.organs.annotation import labelled_slices
from ctcrf.structures import BONE_STRUCTURES

Call: TypeAlias = Callable[[], object]
_MODEL = "model.ctcrf"


def prepare(case: Case, scratch: Path) -> Call:
    """Load what the case needs, and return the call to time. Output goes to the folder `scratch`."""
    scan = Scan(case.size)
    if case.interface == "cli":
        command = [sys.executable, "-m", "ctcrf", *_arguments(case, scan, scratch)]
        return partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    if case.interface == "slicer":
        return _slicer(case, scan, scratch)
    jobs: dict[str, Callable[[Case, Scan], Call]] = {
        STOCK: _stock,
        GROW: _grow,
        "read": partial(_read, scratch=scratch),
        "write": partial(_write, scratch=scratch),
        "bone": partial(_bone, scratch=scratch),
        "organs": partial(_organs, scratch=scratch),
        "attenuation": _attenuation,
        "train": _train,
    }
    return next(job for name, job in jobs.items() if case.feature.startswith(name))(case, scan)


def _arguments(case: Case, scan: Scan, scratch: Path) -> list[str | Path]:
    job, _, detail = case.family.partition("-")
    if job == "help":
        return ["--help"]
    if job == "train":
        return ["train", detail, training_folder(detail), "-o", scratch / _MODEL]
    if job == "attenuation":
        pet = scan.file("pet_uncorrected" if detail else "pet")
        return [job, scan.file("ct"), "--pet", pet, "--pet-state", detail or "corrected", "-o", scratch]
    slices: list[str | Path] = ["--slices", scan.file("slices")] if _uses_slices(case) else []
    return [job, scan.file("ct"), "--method", case.variant, *slices, "-o", scratch / "labels.seg.nrrd"]


def _uses_slices(case: Case) -> bool:
    return case.feature.startswith(("organs-", "organs:"))


def _slicer(case: Case, scan: Scan, scratch: Path) -> Call:
    from benchmarks import slicer_cases

    extra: dict[str, Any] = {"method": case.variant, "model": str(scratch / _MODEL)}
    if _uses_slices(case):
        extra["slices"] = scan.read("slices")
    if case.feature == "organs-update":
        extra["more_slices"] = scan.read("more_slices")
    if case.feature == "attenuation":
        extra["pet"] = _pet(scan).volume
    return slicer_cases.prepare(case.family.removesuffix("-slices"), scan.ct, extra)


def _stock(case: Case, scan: Scan) -> Call:
    from benchmarks.stock import stock_supervoxels

    return partial(stock_supervoxels, scan.ct)


def _grow(case: Case, scan: Scan) -> Call:
    """Like Slicer's effect, work only in the box of the seeds, grown by a fifth."""
    from ctcrf.organs.peers import grow_from_seeds

    seeds = scan.read("slices")
    extent = seeds.array[bounding_box(seeds.array) or ()].shape
    box = bounding_box(seeds.array, np.divide(extent, 10)) or ()
    return partial(grow_from_seeds, scan.ct.crop(box), seeds.crop(box))


def _bone(case: Case, scan: Scan, scratch: Path) -> Call:
    if case.family == "bone":
        return partial(ctcrf.segment_bone, scan.ct, method=case.variant)
    session = ctcrf.BoneSession(scan.ct)
    voxels = np.flatnonzero(session.labels().array)
    point = scan.ct.to_world(np.unravel_index(voxels[len(voxels) // 2], scan.ct.shape))
    if case.feature == "bone-correct":
        return partial(session.correct, point, bone=False)
    session.correct(point, bone=False)
    return lambda: session.learn().save(scratch / _MODEL)


def _organs(case: Case, scan: Scan, scratch: Path) -> Call:
    slices = scan.read("slices") if _uses_slices(case) else None
    if case.feature not in ("organs-update", "organs-learn"):
        return partial(ctcrf.segment_organs, scan.ct, slices=slices, method=case.variant)
    assert slices
    session, more = ctcrf.OrganSession(scan.ct), scan.read("more_slices")
    before, after = labelled_slices(slices, "axial"), labelled_slices(more, "axial")
    session.set_labels(slices, before)
    session.update()
    if case.feature == "organs-learn":
        return lambda: session.learn().save(scratch / _MODEL)
    return lambda: (session.set_labels(more, after), session.update())


def _pet(scan: Scan, name: str = "pet") -> io.Scan:
    from ctcrf.pet.study import read_pet

    return read_pet(scan.file(name))


def _attenuation(case: Case, scan: Scan) -> Call:
    state = case.feature.partition("-")[2] or "corrected"
    ct, pet = scan.ct, _pet(scan, "pet" if state == "corrected" else "pet_uncorrected")

    def correct() -> list[tuple[int, ...]]:
        result = ctcrf.correct_attenuation(ct, pet.volume, pet_state=state, pet_files=pet.series)
        return [result.images[name].shape for name in result.images]  # Some are made only when asked for.

    return correct


def _train(case: Case, scan: Scan) -> Call:
    if case.feature == "train-bone":
        return partial(ctcrf.BoneModel.load().fit, find_cases(training_folder("bone"), "bone"))
    return partial(ctcrf.OrganModel.load().fit, find_cases(training_folder("organs"), "organs"))


def _read(case: Case, scan: Scan, scratch: Path) -> Call:
    path = scratch / f"out{case.variant}"
    if case.variant == "dicom-jpeg-ls":
        path = scan.file("ct")
    elif case.variant in (".seg.nrrd", ".dcm", "dicom"):
        _write(case, scan, scratch)()
    else:
        io.write_volume(Scan(scan.size).ct, path)
    if case.variant in (".seg.nrrd", ".dcm"):
        return partial(io.read_labels, path, scan.ct, BONE_STRUCTURES)
    return partial(io.read_volume, path)


def _write(case: Case, scan: Scan, scratch: Path) -> Call:
    path, labels, source = scratch / f"out{case.variant}", scan.read("bone"), io.read_scan(scan.file("ct"))
    if case.variant == "dicom":
        from ctcrf.pet.derived import write_derived_ct

        return partial(
            write_derived_ct, source.series, ctcrf.correct_attenuation(source.volume, bone=labels), path
        )
    if case.variant == ".png":
        return partial(io.write_preview, source.volume, labels, path, BONE_STRUCTURES)
    return partial(io.write_labels, labels, path, BONE_STRUCTURES, scan=source)
