"""`ctcrf organs`: segment the five organs, automatically or from the user's labels."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ctcrf
from ctcrf import io
from ctcrf.cli import options
from ctcrf.errors import InputError
from ctcrf.io.formats import is_image
from ctcrf.io.images import read_header
from ctcrf.organs.methods import FEATURE_SETS, LANDMARKS, PAPER_MODELS, parse_method
from ctcrf.orientation import PLANES
from ctcrf.pipeline import Job
from ctcrf.progress import Progress
from ctcrf.structures import ORGAN_STRUCTURES, Structure
from ctcrf.volume import Volume


@dataclass(frozen=True)
class OrganJob(Job):
    """The settings of `segment_organs`, with files in place of labels and model."""

    name = "organs"

    method: str = "default"
    model: Path | None = None
    slices: Path | None = None
    strokes: Path | None = None
    plane: str = "axial"
    landmarks: tuple[float, ...] | None = None

    @property
    def structures(self) -> Sequence[Structure]:
        """The five organs."""
        return ORGAN_STRUCTURES

    def segment(self, ct: Volume, progress: Progress) -> tuple[Volume, Sequence[Structure]]:
        """Return the labels on the grid of `ct`, and what they mean."""
        slices, structures = _read_drawn(self.slices, ct, self.structures)
        strokes, structures = _read_drawn(self.strokes, ct, structures)
        labels = ctcrf.segment_organs(
            ct,
            slices=slices,
            strokes=strokes,
            plane=self.plane,
            method=self.method,
            model=ctcrf.OrganModel.load(self.model),
            landmarks=self.landmarks,
            progress=progress,
        )
        return labels, structures


def _read_drawn(
    path: Path | None, ct: Volume, structures: Sequence[Structure]
) -> tuple[Volume | None, Sequence[Structure]]:
    """Read an image file's labels on its own grid, so that no slice thinner than the CT's is lost."""
    if path is None:
        return None, structures
    if path.is_file() and is_image(path):
        header = read_header(path)
        ct = Volume.blank(header.shape, header.affine)
    return io.read_labels(path, ct, structures)


def add_job_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `make_job` reads."""
    drawn = "1 to 5 are the organs, 6 to 254 further structures, 255 background"
    parser.add_argument(
        "--slices",
        type=Path,
        metavar="FILE",
        help=f"labels in which each slice that holds any is complete; {drawn}",
    )
    parser.add_argument("--strokes", type=Path, metavar="FILE", help="labels in which 0 means unknown")
    parser.add_argument(
        "--plane", choices=PLANES, default="axial", help="the plane of --slices (default: axial)"
    )
    parser.add_argument(
        "--method",
        default="default",
        metavar="NAME",
        help=f"default, or the paper's {', '.join(PAPER_MODELS)} with features {', '.join(FEATURE_SETS)}, "
        "as in crf-ILH",
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model made by `ctcrf train organs`")
    parser.add_argument(
        "--landmarks",
        type=options.number,
        nargs="+",
        metavar="MM",
        help=f"for the paper's methods: L P S of each of {', '.join(LANDMARKS)} (default: found)",
    )


def make_job(args: argparse.Namespace) -> OrganJob:
    """Gather the job's settings."""
    if parse_method(args.method)[0] == "default" and args.landmarks:
        raise InputError("Only the paper's methods use --landmarks. Choose one with --method.")
    landmarks = tuple(args.landmarks) if args.landmarks else None
    return OrganJob(args.method, args.model, args.slices, args.strokes, args.plane, landmarks)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    options.add_input_options(parser)
    options.add_output_options(parser)
    add_job_options(parser)


def run(args: argparse.Namespace) -> None:
    """Segment one scan."""
    options.run_job(make_job(args), args)
