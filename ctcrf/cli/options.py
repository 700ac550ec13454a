"""What the subcommands share: options for input and output, the progress bar, and running a job."""

import argparse
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctcrf.io.formats import PICTURES, extension
from ctcrf.pipeline import EACH, Job, Task
from ctcrf.progress import Progress, silent

FORMATS_HELP = (
    ".seg.nrrd, .nii.gz, .nrrd or .mha for a label map; .dcm for DICOM SEG; .rtstruct.dcm; .stl or .obj for "
    "surfaces; .csv or .json for volumes and mean HU; .png for a picture"
)


def number(text: str) -> float:
    """Parse an option's value as a finite number."""
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def positive(text: str) -> float:
    """Parse an option's value as a number above 0."""
    if (value := number(text)) <= 0:
        raise ValueError(text)
    return value


def count(text: str) -> int:
    """Parse an option's value as a whole number above 0."""
    return int(positive(str(int(text))))


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Add INPUT, --series and --hu-shift."""
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="the CT: a DICOM folder, or a NIfTI, NRRD or MHA file"
    )
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """Add --series and --hu-shift."""
    parser.add_argument("--series", help="number, UID or description of the CT series, if there are several")
    parser.add_argument(
        "--hu-shift", type=number, default=0, metavar="HU", help="subtract this from all values, such as 1024"
    )


def add_output_options(parser: argparse.ArgumentParser) -> None:
    """Add -o, --preview and --only."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        required=True,
        metavar="FILE",
        help=f"{FORMATS_HELP}. Repeat it for several; {EACH} in a name gives one file per structure",
    )
    parser.add_argument("--preview", type=picture, metavar="PNG", help="also draw the result")
    add_only_option(parser)


def add_only_option(parser: argparse.ArgumentParser) -> None:
    """Add --only, whose names may be separated by spaces or commas."""
    parser.add_argument(
        "--only", nargs="+", action=_Names, default=(), metavar="NAME", help="keep only these structures"
    )


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a progress callback that draws a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from tqdm import tqdm

    with tqdm(
        total=1, leave=False, miniters=0, bar_format="{desc:24.24} {percentage:3.0f}% |{bar}| {elapsed}"
    ) as bar:

        def show(stage: str, fraction: float) -> None:
            bar.update(max(min(fraction, 1) - bar.n, 0))
            if stage != bar.desc:
                bar.set_description_str(stage)

        yield show


def run_job(job: Job, args: argparse.Namespace) -> None:
    """Run a job as the input and output options say, and print what it found."""
    outputs = (*args.output, *([args.preview] if args.preview else []))
    with progress_bar() as progress:
        report = Task(job, args.input, outputs, args.series, args.hu_shift, args.only).run(progress)
    for row in report["structures"]:
        if row["mean_hu"] is not None:
            edge = "  cut off by the edge of the scan" if row["cut_off"] else ""
            print(f"{row['structure']:<14}{row['volume_ml']:9.1f} ml{row['mean_hu']:7.0f} HU{edge}")
    for note in report["notes"]:
        print(note)


class _Names(argparse.Action):
    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: object, flag: object = None
    ) -> None:
        assert isinstance(values, list)
        names = [name.strip() for value in values for name in value.split(",") if name.strip()]
        setattr(namespace, self.dest, (*getattr(namespace, self.dest), *names))


def picture(text: str) -> Path:
    """Parse an option's value as the name of a picture."""
    if extension(text) not in PICTURES:
        raise argparse.ArgumentTypeError("the name must end in .png or .jpg")
    return Path(text)
