"""Fitting a model's classifiers to labelled scans, in memory that does not grow with their number."""

import tempfile
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np

from ctcrf.bone.methods import METHODS
from ctcrf.bone.model import BoneModel, Tier
from ctcrf.bone.narrow_band import BandSettings
from ctcrf.bone.parsing import Graph, parse_scan, survey_scan
from ctcrf.bone.supervoxels import SupervoxelSettings
from ctcrf.bone.training.calibration import BANDS, band_dice
from ctcrf.bone.training.examples import Example, LabelledScan, Truth, load_labelled, make_example
from ctcrf.bone.training.fitting import fit_crf
from ctcrf.errors import InputError
from ctcrf.metrics import dice
from ctcrf.network.runtime import Network
from ctcrf.parallel import thread_map
from ctcrf.progress import Progress, part, silent
from ctcrf.volume import Volume

TIERS = {"paper": METHODS["full"], "default": METHODS["default"]}


class HeldOut(NamedTuple):
    """Voxel Dice on a case that the classifiers were not fitted to, before and after retraining."""

    case: int
    before: float
    after: float


def retrain(
    model: BoneModel, cases: Sequence[LabelledScan], held_out: Sequence[int] = (), progress: Progress = silent
) -> tuple[BoneModel, list[HeldOut]]:
    """Return `model` fitted to all `cases`, and how a fit without the `held_out` ones does on those."""
    if not cases:
        raise InputError("There are no labelled scans to learn from.")
    with tempfile.TemporaryDirectory(prefix="ctcrf-") as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(cases))]
        for number, (case, folder) in enumerate(zip(cases, folders, strict=True)):
            progress(f"Describing scan {number + 1} of {len(cases)}", 0.75 * number / len(cases))
            settings = {name: model.tier(method).supervoxels for name, method in TIERS.items()}
            describe(*load_labelled(case), settings, model.network(TIERS["default"]), folder)
        scores = []
        if held_out:
            trial = _refit(
                model, [f for n, f in enumerate(folders) if n not in held_out], part(progress, 0.75, 0.8)
            )
            for done, number in enumerate(held_out):
                progress("Testing on held-out scans", 0.8 + 0.15 * done / len(held_out))
                ct, labels = load_labelled(cases[number])
                found = (m.predict(ct).array[labels <= 1] == 1 for m in (model, trial))
                scores.append(HeldOut(number, *(dice(mask, labels[labels <= 1] == 1) for mask in found)))
        return _refit(model, folders, part(progress, 0.95, 1)), scores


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
            np.save(folder / "bands", band_dice(ct, labels, parse))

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
            return Example(*(kind(*(file[field.name] for field in fields(kind))) for kind in (Graph, Truth)))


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
