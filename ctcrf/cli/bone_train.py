"""`ctcrf train bone`: learn a model from labelled scans."""

import argparse
from pathlib import Path

from ctcrf import io
from ctcrf.cli import learning, options
from ctcrf.errors import InputError
from ctcrf.network import require_training_extra
from ctcrf.progress import part

_HOLD_OUT_EVERY = 5
_MOST_HELD_OUT = 20


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    learning.add_training_options(parser)
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="start from this (default: the shipped one)"
    )
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--network", action="store_true", help="go on training the network too; needs PyTorch")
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
        help="for checkpoints; run again to resume (default: MODEL.work)",
    )


def run(args: argparse.Namespace) -> None:
    """Train, save, and print the accuracy on patients left out."""
    if args.network or args.recipe:
        require_training_extra()
        args.work = args.work or Path(f"{args.output}.work")
    (_rebuild if args.recipe else _retrain)(args)
    print(f"Saved {args.output}.")
    if args.network or args.recipe:
        print(f"{args.work} holds checkpoints and copies of the scans. Delete it when you need it no longer.")


def _rebuild(args: argparse.Namespace) -> None:
    from ctcrf.bone.training.assembly import build_models
    from ctcrf.bone.training.recipe import Recipe

    io.check_outputs([args.output])
    for name in ("bone", "organs", "skeletons", "unlabelled"):
        if not (args.folder / name).is_dir():
            raise InputError(f"{args.folder} is not the project's data folder: it has no {name}/.")
    with options.progress_bar() as progress:
        build_models(Recipe(args.folder, args.work, args.bfloat16, progress)).save(args.output)


def _retrain(args: argparse.Namespace) -> None:
    from ctcrf.bone.model import BoneModel
    from ctcrf.bone.training.labelled import is_partial
    from ctcrf.bone.training.retraining import held_out_dice, retrain
    from ctcrf.datasets import find_cases
    from ctcrf.markdown import table

    found = find_cases(args.folder, "bone")
    io.check_outputs([args.output], [args.model, *(path for case in found for path in case.files)])
    cases = [case for case in found if not is_partial(case.name)]
    if len(cases) < len(found):
        print(f"Leaving out {len(found) - len(cases)} cases named partial*: their 0 may be bone.")
    held_out = cases[1 :: max(_HOLD_OUT_EVERY, len(cases) // _MOST_HELD_OUT)]
    model = start = BoneModel.load(args.model)
    with options.progress_bar() as progress:
        if args.network:
            from ctcrf.bone.training.network import tune_network

            seen = [case for case in cases if case not in held_out]
            model = tune_network(model, seen, args.work, args.steps, args.bfloat16, part(progress, 0, 0.8))
            progress = part(progress, 0.8, 1)
        model, trial = retrain(model, cases, held_out, part(progress, 0, 0.85))
        model.save(args.output)
        rows = [[case.name, *held_out_dice(case, (start, trial))] for case in held_out]
    if rows:
        print(table(["Held out", "Dice before", "Dice after"], rows))
        print("These are held-out figures only if the model you started from has not seen these cases.")
    else:
        print("With one case, none can be left out to measure accuracy.")
