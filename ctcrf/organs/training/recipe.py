"""How the shipped model is made from the project's data folder. Needs the `train` extra."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctcrf.datasets import find_cases
from ctcrf.io import read_volume
from ctcrf.organs.model import OrganModel
from ctcrf.organs.training.fitting import Labelled
from ctcrf.organs.training.folds import NetworkSettings, train_organs
from ctcrf.orientation import canonical
from ctcrf.phantom import make_phantom
from ctcrf.progress import Progress
from ctcrf.volume import Volume

_STEPS = 3000
_WITHOUT_ORGANS = [
    *((name, 0, None) for name in ("feet", "neck_angiography")),
    *((f"low_dose_{number:02}", 0, None) for number in (1, 5, 6, 10, 12, 14, 18)),
    ("whole_body_petct", 185, None),
    ("whole_body_petct", 0, 80),
]
"""Unlabelled scans, with a range of slices counted from the feet, that hold none of the five organs."""


@dataclass(frozen=True)
class _OrganFree:
    name: str
    first: int
    stop: int | None
    folder: Path

    def load(self) -> tuple[Volume, Volume]:
        ct = canonical(read_volume(self.folder / self.name / "ct.nii.gz"))
        ct = ct.crop((slice(self.first, self.stop), slice(None), slice(None)))
        return ct, ct.with_array(np.zeros(ct.shape, np.uint8))


@dataclass(frozen=True)
class _Generated:
    seed: int
    name: str = "phantom"

    def load(self) -> tuple[Volume, Volume]:
        phantom = make_phantom(self.seed)
        return phantom.ct, phantom.organs


def build_model(data: Path, work: Path, bfloat16: bool, progress: Progress) -> OrganModel:
    """Leave each fold's model in the folder `work`, and return the one that has learnt from everything."""
    extras: list[Labelled] = [_OrganFree(*entry, data / "unlabelled") for entry in _WITHOUT_ORGANS]
    settings = NetworkSettings(_STEPS, bfloat16, [*extras, _Generated(1), _Generated(2)])
    return train_organs(find_cases(data / "organs", "organs"), work, settings, progress=progress)
