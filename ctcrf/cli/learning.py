"""What the `train` and `evaluate` commands of both jobs share."""

import argparse
from collections.abc import Callable
from pathlib import Path

import ctcrf
from ctcrf import io
from ctcrf.cli import options
from ctcrf.errors import InputError
from ctcrf.network import require_training_extra
from ctcrf.progress import Progress

Rebuild = Callable[[Path, Path, bool, Progress], "ctcrf.BoneModel | ctcrf.OrganModel"]
_LAYOUTS = "cases in our, nnU-Net's or TotalSegmentator's layout"


def add_training_options(parser: argparse.ArgumentParser, network: str) -> None:
    """Add the options of `train`. For the help, `network` says what --network does."""
    parser.add_argument("folder", type=Path, metavar="FOLDER", help=_LAYOUTS)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the model file to write"
    )
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="go on from this (default: the shipped one)"
    )
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--network", action="store_true", help=f"{network}; needs PyTorch")
    scope.add_argument(
        "--recipe",
        action="store_true",
        help="rebuild the shipped model from the project's data; needs PyTorch",
    )
    parser.add_argument("--steps", type=options.count, default=3000, help="with --network (default: 3000)")
    parser.add_argument(
        "--work",
        type=Path,
        metavar="FOLDER",
        help="keep checkpoints here; run again to resume (default for a network: MODEL.work)",
    )
    parser.add_argument(
        "--bfloat16", action="store_true", help="train a network faster, if the processor has this type"
    )


def train(args: argparse.Namespace, retrain: Callable[[argparse.Namespace], None], rebuild: Rebuild) -> None:
    """Save a model: by `rebuild` with --recipe, and otherwise by `retrain`, which prints its accuracy."""
    with_network = args.network or args.recipe
    if with_network:
        require_training_extra()
        args.work = args.work or Path(f"{args.output}.work")
    if args.recipe:
        _check_recipe(args)
        with options.progress_bar() as progress:
            rebuild(args.folder, args.work, args.bfloat16, progress).save(args.output)
    else:
        retrain(args)
    print(f"Saved {args.output}.")
    if with_network:
        print(f"{args.work} holds checkpoints and copies of the scans. Delete it when you need it no longer.")


def _check_recipe(args: argparse.Namespace) -> None:
    io.check_outputs([args.output])
    for name in ("bone", "organs", "skeletons", "unlabelled"):
        if not (args.folder / name).is_dir():
            raise InputError(f"{args.folder} is not the project's data folder: it has no {name}/.")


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
