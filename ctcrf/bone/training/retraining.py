"""Fitting a model's classifiers to labelled scans, in memory that does not grow with their number."""

import tempfile
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import overload

import numpy as np

from ctcrf.bone.methods import METHODS
from ctcrf.bone.model import BoneModel, Tier
from ctcrf.bone.narrow_band import BandSettings
from ctcrf.bone.parsing import Graph, parse_scan, survey_scan
from ctcrf.bone.supervoxels import SupervoxelSettings
from ctcrf.bone.training.calibration import BANDS, band_merits
from ctcrf.bone.training.examples import Example, LabelledScan, Truth, load_labelled, make_example
from ctcrf.bone.training.fitting import fit_crf
from ctcrf.datasets import Case
from ctcrf.errors import InputError
from ctcrf.metrics import dice
from ctcrf.network.runtime import Network
from ctcrf.parallel import thread_map
from ctcrf.progress import Progress, part, silent
from ctcrf.volume import Volume

TIERS = {"paper": METHODS["full"], "default": METHODS["default"]}


def retrain(
    model: BoneModel,
    cases: Sequence[LabelledScan],
    held_out: Sequence[Case] = (),
    progress: Progress = silent,
) -> tuple[BoneModel, BoneModel]:
    """Return `model` with its classifiers fitted to all `cases`, and to those that are not `held_out`."""
    if not cases:
        raise InputError("There are no completely labelled scans to learn from.")
    settings = {name: model.tier(method).supervoxels for name, method in TIERS.items()}
    with tempfile.TemporaryDirectory(prefix="ctcrf-") as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(cases))]
        for number, (case, folder) in enumerate(zip(cases, folders, strict=True)):
            progress(f"Describing scan {number + 1} of {len(cases)}", 0.8 * number / len(cases))
            describe(*load_labelled(case), settings, model.network(TIERS["default"]), folder)
        whole = _refit(model, folders, part(progress, 0.8, 0.9))
        seen = [folder for case, folder in zip(cases, folders, strict=True) if case not in held_out]
        return whole, _refit(model, seen, part(progress, 0.9, 1)) if held_out else whole


def held_out_dice(case: LabelledScan, models: Sequence[BoneModel]) -> list[float]:
    """Return each model's voxel Dice on a case."""
    ct, labels = load_labelled(case)
    return [dice((model.predict(ct).array == 1) & (labels <= 1), labels == 1) for model in models]


def describe(
    ct: Volume,
    labels: np.ndarray,
    settings: dict[str, SupervoxelSettings],
    network: Network | None,
    folder: Path,
) -> None:
    """Parse a scan as each tier in `settings` does, and keep its labelled graphs in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)

    def run(name: str) -> None:
        parse = parse_scan(survey_scan(ct, network if TIERS[name].network else None), settings[name])
        example = make_example(parse, labels)
        np.savez(folder / name, **vars(example.graph), **vars(example.truth))
        if TIERS[name].network:
            np.save(folder / "bands", band_merits(ct, labels, parse))

    thread_map(run, settings)


class Described(Sequence[Example]):
    """The examples of one tier that `describe` has kept, read one at a time."""

    def __init__(self, folders: Sequence[Path], tier: str) -> None:
        self._folders, self._tier = folders, tier

    def __len__(self) -> int:
        return len(self._folders)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "Described": ...
    def __getitem__(self, index: int | slice) -> "Example | Described":
        if isinstance(index, slice):
            return Described(self._folders[index], self._tier)
        with np.load(self._folders[index] / f"{self._tier}.npz") as file:
            graph, truth = ([file[field.name] for field in fields(kind)] for kind in (Graph, Truth))
        return Example(Graph(*graph), Truth(*truth))


def best_band(folders: Sequence[Path]) -> BandSettings:
    """Return the narrow band that suits the described scans best."""
    return BANDS[int(np.argmax(sum(np.load(folder / "bands.npy") for folder in folders)))]


def _refit(model: BoneModel, folders: Sequence[Path], progress: Progress) -> BoneModel:
    for done, (name, method) in enumerate(TIERS.items()):
        progress("Fitting the classifiers", done / len(TIERS))
        old = model.tier(method)
        model = model.with_tier(
            method, Tier(old.supervoxels, fit_crf(Described(folders, name), method, old.crf))
        )
    return replace(model, band=best_band(folders))
