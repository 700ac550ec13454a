"""The scans that are timed, made once from the folder of real scans."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import ctcrf
from ctcrf import grid, io
from ctcrf.files import replacing
from ctcrf.organs import protocol
from ctcrf.volume import Volume

CACHE = Path(__file__).parents[1] / "build" / "benchmark"
SLICES = 5
NOISE_HU = 12
"""Without a scanner's noise, interpolated scans would compress and segment too easily. The windowed one
gets none, because noise slows Grow from seeds and would flatter the comparison."""
LABELLED = {"small": "bone/ts_example_ct", "abdomen": "bone/ts_example_ct", "windowed": "organs/btcv_0021"}
TRAINING = {"bone": ("lidc_0001", "ts_example_ct"), "organs": ("btcv_0022", "btcv_0035")}


def data(name: str) -> Path:
    """Return a path in the folder of real scans."""
    return Path(os.environ["CTCRF_DATA"], name)


@dataclass(frozen=True)
class Scan:
    """One of `plan.SIZES`, with labels and a PET."""

    size: str

    def file(self, name: str) -> Path:
        """Return the path of "ct", "pet", "bone", "slices" or "more_slices", making the file if need be."""
        if self.size == "petct" and name in ("ct", "pet", "pet_uncorrected"):
            return data("dicom/chest_petct") / ("pet_corrected" if name == "pet" else name)
        if self.size == "body" and name == "ct":
            return data("unlabelled/whole_body_petct/ct.nii.gz")
        path = CACHE / self.size / f"{name}.nii.gz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # In another process, so that the memory which this takes is not counted for the case.
            with ProcessPoolExecutor(1, get_context("spawn")) as maker:
                maker.submit(Scan(self.size)._save, name, path).result()
        return path

    def read(self, name: str) -> Volume:
        """Read one of the image files."""
        return io.read_volume(self.file(name))

    @cached_property
    def ct(self) -> Volume:
        """The CT."""
        return self.read("ct")

    def _save(self, name: str, path: Path) -> None:
        io.write_volume(getattr(self, f"_make_{name}")(), path)

    def _make_ct(self) -> Volume:
        if self.size in LABELLED:
            ct = io.read_volume(data(LABELLED[self.size]) / "ct.nii.gz")
            noise_hu = NOISE_HU * (self.size == "abdomen")
            return ct if self.size == "small" else _enlarged(ct, (130, 512, 512), noise_hu)
        body = Scan("body").ct
        if self.size == "large":
            return _enlarged(body, (900, 512, 512), NOISE_HU)
        return Volume(np.tile(body.array, (10, 1, 1)), body.affine)

    def _make_pet(self) -> Volume:
        coarse = grid.resample(self.ct, (4, 4, 3.27))
        return coarse.with_array((coarse.array + 900).clip(0))

    def _make_bone(self) -> Volume:
        return ctcrf.segment_bone(self.ct)

    def _make_organs(self) -> Volume:
        if self.size not in LABELLED:
            return ctcrf.segment_organs(self.ct)
        labels = io.read_volume(data(LABELLED[self.size]) / "organs.nii.gz")
        return self.ct.with_array(grid.resize_labels(labels.array, self.ct.shape))

    def _make_slices(self) -> Volume:
        return protocol.even_slices(self.read("organs"), SLICES)

    def _make_more_slices(self) -> Volume:
        organs = self.read("organs")
        indices = protocol.even_indices(organs, SLICES)
        return protocol.copy_slices(organs, [*indices, sum(indices[1:3]) // 2])


def training_folder(job: str) -> Path:
    """Return a folder with two labelled scans."""
    folder = CACHE / f"train-{job}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with replacing(folder) as scratch:
            for name in TRAINING[job]:
                (scratch / name).mkdir(parents=True)
                for file in ("ct.nii.gz", f"{job}.nii.gz"):
                    shutil.copyfile(data(job) / name / file, scratch / name / file)
    return folder


def _enlarged(ct: Volume, shape: tuple[int, int, int], noise_hu: float) -> Volume:
    fine = grid.resample(ct, ct.spacing * np.divide(ct.shape, shape)[::-1])
    rng, array = np.random.default_rng(0), np.empty(fine.shape, np.int16)
    for plane, smooth in zip(array, fine.array, strict=True):
        plane[:] = np.rint(smooth + noise_hu * rng.standard_normal(smooth.shape, np.float32)).clip(-1024)
    return fine.with_array(array)
