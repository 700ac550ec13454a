"""`ctcrf train bone`: learn a model from labelled scans."""

import argparse
from pathlib import Path

import ctcrf
from ctcrf import io
from ctcrf.cli import learning, options
from ctcrf.progress import Progress, part

_HOLD_OUT_EVERY = 5
_MOST_HELD_OUT = 20


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    learning.add_training_options(parser, "go on training the network too")


def run(args: argparse.Namespace) -> None:
    """Train, save, and print the accuracy on patients left out."""
    learning.train(args, _retrain, _rebuild)


def _rebuild(data: Path, work: Path, bfloat16: bool, progress: Progress) -> "ctcrf.BoneModel":
    from ctcrf.bone.training.assembly import build_models
    from ctcrf.bone.training.recipe import Recipe

    return build_models(Recipe(data, work, bfloat16, progress))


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
