"""`ctcrf train organs`: learn a model from finished patients."""

import argparse
import tempfile
from pathlib import Path

import ctcrf
from ctcrf import io
from ctcrf.cli import learning, options
from ctcrf.errors import InputError
from ctcrf.progress import Progress, part


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    learning.add_training_options(parser, "train everything anew, the network too")
    parser.add_argument(
        "--hu-range",
        type=options.number,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the intensity range of the paper's methods (default: -125 240; the paper has -180 1200)",
    )


def run(args: argparse.Namespace) -> None:
    """Train, save, and print the accuracy on patients left out."""
    if args.model and (args.network or args.recipe):
        raise InputError("A network is trained anew, so there is no --model to go on from. Leave one out.")
    learning.train(args, _retrain, _rebuild)


def _rebuild(data: Path, work: Path, bfloat16: bool, progress: Progress) -> "ctcrf.OrganModel":
    from ctcrf.organs.training.recipe import build_model

    return build_model(data, work, bfloat16, progress)


def _retrain(args: argparse.Namespace) -> None:
    from ctcrf.datasets import find_cases
    from ctcrf.organs.evaluation.accuracy import report_accuracy
    from ctcrf.organs.model import OrganModel
    from ctcrf.organs.paper.population import PaperSettings
    from ctcrf.organs.training.folds import NetworkSettings, held_out_models, train_organs

    paper = PaperSettings(tuple(args.hu_range)) if args.hu_range else PaperSettings()
    if not -1024 <= paper.range_hu[0] < paper.range_hu[1] <= 3071:
        raise InputError("--hu-range must rise within -1024 to 3071.")
    cases = find_cases(args.folder, "organs")
    io.check_outputs([args.output], [args.model, *(path for case in cases for path in case.files)])
    start = NetworkSettings(args.steps, args.bfloat16) if args.network else OrganModel.load(args.model)
    with tempfile.TemporaryDirectory(prefix="ctcrf-") as scratch, options.progress_bar() as progress:
        work = args.work or Path(scratch)
        train_organs(cases, work, start, paper=paper, progress=part(progress, 0, 0.9)).save(args.output)
        report = "With one case, none can be left out to measure accuracy."
        if len(cases) > 1:
            models = held_out_models(cases, work)
            report = "Each patient is measured with a model trained on the other folds"
            report += (
                ".\n"
                if args.network
                else "; that holds only if the model you started from has not seen them.\n"
            )
            report += "\n" + report_accuracy(cases, models, (0, 5), progress=part(progress, 0.9, 1))
    print(report)
