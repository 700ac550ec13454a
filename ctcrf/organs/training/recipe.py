"""Rebuilds the shipped model: `python -m ctcrf.organs.training.shipped DATA WORK`.

DATA is the folder that the model card describes, and WORK takes checkpoints; run it again to resume.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctcrf.cli.options import progress_bar
from ctcrf.datasets import find_cases
from ctcrf.grid import canonical
from ctcrf.io import read_volume
from ctcrf.organs.model import SHIPPED
from ctcrf.organs.training.fitting import Labelled
from ctcrf.organs.training.folds import NetworkSettings, train_organs
from ctcrf.phantom import make_phantom
from ctcrf.volume import Volume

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


def main() -> None:
    """Train, and replace the model in the package."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    extras: list[Labelled] = [_OrganFree(*entry, args.data / "unlabelled") for entry in _WITHOUT_ORGANS]
    settings = NetworkSettings(bfloat16=True, extras=[*extras, _Generated(1), _Generated(2)])
    with progress_bar() as progress:
        model = train_organs(
            find_cases(args.data / "organs", "organs"), args.work, settings, progress=progress
        )
    model.save(SHIPPED)


if __name__ == "__main__":
    main()
