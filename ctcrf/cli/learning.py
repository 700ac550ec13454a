"""Options that the `train` and `evaluate` commands of both jobs share."""

import argparse
from pathlib import Path

_LAYOUTS = "cases in our, nnU-Net's or TotalSegmentator's layout"


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add FOLDER, -o and --bfloat16."""
    parser.add_argument("folder", type=Path, metavar="FOLDER", help=_LAYOUTS)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the model file to write"
    )
    parser.add_argument(
        "--bfloat16", action="store_true", help="train a network faster, if the processor has this type"
    )


def add_evaluation_options(parser: argparse.ArgumentParser, training: str, cases: str = _LAYOUTS) -> None:
    """Add FOLDER, and --model or --work. For the help, `training` names the run that leaves a work folder."""
    parser.add_argument("folder", type=Path, metavar="FOLDER", help=cases)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--model",
        type=Path,
        metavar="FILE",
        help="a model that has not seen these cases (default: the shipped one)",
    )
    source.add_argument(
        "--work",
        type=Path,
        metavar="FOLDER",
        help=f"of {training}: measure each case with the fold that left it out",
    )
