"""`ctcrf bone`: segment bone and metal."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ctcrf
from ctcrf.bone.methods import METHODS
from ctcrf.cli import options
from ctcrf.pipeline import Job
from ctcrf.progress import Progress
from ctcrf.structures import BONE_STRUCTURES, CORTEX_STRUCTURES, Structure
from ctcrf.volume import Volume


@dataclass(frozen=True)
class BoneJob(Job):
    """The settings of `segment_bone`, and whether to split the result into cortex and marrow."""

    name = "bone"

    method: str = "default"
    model: Path | None = None
    neck: tuple[float, ...] | None = None
    cortex: bool = False

    @property
    def structures(self) -> Sequence[Structure]:
        """Bone and metal, or cortex, metal and marrow."""
        return CORTEX_STRUCTURES if self.cortex else BONE_STRUCTURES

    def segment(self, ct: Volume, progress: Progress) -> tuple[Volume, Sequence[Structure]]:
        """Return the labels on the grid of `ct`, and what they mean."""
        model = ctcrf.BoneModel.load(self.model)
        labels = ctcrf.segment_bone(ct, method=self.method, model=model, neck=self.neck, progress=progress)
        return ctcrf.split_cortex(ct, labels) if self.cortex else labels, self.structures


def add_job_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `make_job` reads."""
    parser.add_argument(
        "--method", choices=list(METHODS), default="default", help="the default, or one from the paper"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model made by `ctcrf train bone`")
    parser.add_argument(
        "--neck",
        type=options.number,
        nargs=3,
        metavar=("L", "P", "S"),
        help="a point, in LPS millimetres, above which lie head and neck (default: found automatically)",
    )
    parser.add_argument(
        "--cortex", action="store_true", help="label 1 cortex and 3 marrow, instead of 1 bone"
    )


def make_job(args: argparse.Namespace) -> BoneJob:
    """Gather the job's settings."""
    return BoneJob(args.method, args.model, tuple(args.neck) if args.neck else None, args.cortex)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    options.add_input_options(parser)
    options.add_output_options(parser)
    add_job_options(parser)


def run(args: argparse.Namespace) -> None:
    """Segment one scan."""
    options.run_job(make_job(args), args)
