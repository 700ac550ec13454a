"""How the shipped model is made from the project's data folder. Needs the `train` extra.

Every step leaves its result in a work folder and is skipped when that exists, so a stopped run resumes.
The labelled scans enter last, in three folds: no reference owes anything to them, and each has a network
that has never seen it.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctcrf.bone.training.labelled import FOLDS, is_partial, read_scan, training_labels
from ctcrf.bone.training.network import TUNING_RATE, fit_network, starting_network
from ctcrf.bone.training.pool import store_scan
from ctcrf.bone.training.references import make_reference, read_notes, teacher_probability, unwindow
from ctcrf.bone.training.rules import certain_labels
from ctcrf.bone.training.synthetic import render_scans
from ctcrf.files import replacing
from ctcrf.hounsfield import prepare_ct
from ctcrf.network.runtime import Network
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

_RENDERINGS = 6
_ROUND_STEPS = (2500, 5000, 20000)
LAST_ROUND = len(_ROUND_STEPS)
_FOLD_STEPS = 2000
_SMALL_SCAN_SHARE = 0.35


@dataclass(frozen=True)
class Recipe:
    """The steps, each of which runs those that it needs."""

    data: Path
    work: Path
    bfloat16: bool = False
    progress: Progress = silent

    def scan(self, name: str) -> Volume:
        """Read a scan of the data folder, ready for training."""
        ct = prepare_ct(read_scan(self.data / name, "ct"), allow_windowed=True)
        return unwindow(ct) if name.startswith("organs/") else ct

    def synthetic(self) -> list[Path]:
        """Render scans from the skeletons."""
        folders = []
        for source in sorted((self.data / "skeletons").iterdir()):
            targets = [self.place("synthetic", f"{source.name}_{n}") for n in range(_RENDERINGS)]
            if not targets[-1].exists():
                organs = read_scan(source, "organs") if (source / "organs.nii.gz").exists() else None
                scans = render_scans(read_scan(source, "bone"), organs, _RENDERINGS, np.random.default_rng(0))
                for target, (ct, bone) in zip(targets, scans, strict=True):
                    if not target.exists():
                        store_scan(target, ct, bone.array)
            folders += targets
        return folders

    def reference(self, name: str, number: int) -> np.ndarray:
        """Label a scan: by thresholds in round 0, and later by that round's network and the corrections."""
        path = self.place(f"references{number}", f"{Path(name).name}.npz")
        if not path.exists():
            ct, notes = self.scan(name), read_notes()[name]
            if number == 0:
                labels = certain_labels(ct, notes.cortex_hu or np.inf)
            else:
                organs = read_scan(self.data / name, "organs").array if name.startswith("organs/") else None
                labels = make_reference(
                    ct, teacher_probability(ct, Network(self.round(number))), notes, organs
                )
            with replacing(path) as scratch:
                np.savez_compressed(scratch, labels=labels)
        return np.load(path)["labels"]

    def round(self, number: int) -> np.ndarray:
        """Train the network of a round of self-training, from 1, on the references of the round before."""
        path = self.work / f"round{number}.npy"
        if not path.exists():
            start = self.work / f"round{number - 1}.pt" if number > 1 else None
            self._train(
                path, self._shares(number - 1), _ROUND_STEPS[number - 1], start, 3e-3 if start else 4e-3
            )
        return np.load(path)

    def tuned(self, fold: int | None) -> np.ndarray:
        """Go on training on the labelled scans too: on all, or on those outside `fold`."""
        path = self.work / ("final.npy" if fold is None else f"fold{fold}.npy")
        if not path.exists():
            teacher, shares = Network(self.round(LAST_ROUND)), self._shares(LAST_ROUND - 1)
            for name in (name for number, names in enumerate(FOLDS) if number != fold for name in names):
                folder = self.place("labelled", name)
                if not folder.exists():
                    ct = self.scan(f"bone/{name}")
                    store_scan(folder, ct, training_labels(self.data / "bone" / name, ct, teacher))
                shares[folder] = 0.04 if is_partial(name) or "crop" in name else 0.2
            self._train(path, shares, _FOLD_STEPS, self.work / f"round{LAST_ROUND}.pt", TUNING_RATE)
        return np.load(path)

    def _shares(self, number: int) -> dict[Path, float]:
        """Weigh the synthetic scans and a round's references; the sum is 1."""
        real = {}
        for name in read_notes():
            if number > 0 or name.startswith("unlabelled/"):
                folder = self.place(f"round{number}", Path(name).name)
                if not folder.exists():
                    store_scan(folder, self.scan(name), self.reference(name, number))
                size = 4 if "whole_body" in name else 2 if name.startswith("unlabelled/") else 0.8
                real[folder] = _SMALL_SCAN_SHARE if "low_dose" in name else size
        synthetic, share = self.synthetic(), 0.6 if number == 0 else 0.3
        shares = {folder: (1 - share) * size / sum(real.values()) for folder, size in real.items()}
        return dict.fromkeys(synthetic, share / len(synthetic)) | shares

    def _train(
        self, path: Path, shares: dict[Path, float], steps: int, start: Path | None, rate: float
    ) -> None:
        network, checkpoint = starting_network(start), path.with_suffix(".pt")
        onnx = fit_network(network, shares, checkpoint, steps, rate, self.bfloat16, self.progress)
        with replacing(path) as scratch:
            np.save(scratch, onnx)

    def place(self, stage: str, name: str) -> Path:
        """Return where a step keeps one of its results."""
        (self.work / stage).mkdir(parents=True, exist_ok=True)
        return self.work / stage / name
