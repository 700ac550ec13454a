"""A job that needs no model, for testing all that surrounds segmentation."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from ctcrf.hounsfield import prepare_ct
from ctcrf.orientation import restore
from ctcrf.pipeline import Job
from ctcrf.structures import BONE_STRUCTURES


@dataclass(frozen=True)
class Threshold(Job):
    name = "bone"
    structures = BONE_STRUCTURES

    level: int = 200
    script: Path | None = None

    def segment(self, ct, progress):
        order = self.script.read_text() if self.script else ""
        if order == "die":
            os._exit(9)
        if order == "hang":
            self.script.write_text(str(os.getpid()))
            time.sleep(600)
        values = prepare_ct(ct).array
        return restore((values > self.level).astype("u1") + (values > 2500), ct), self.structures
