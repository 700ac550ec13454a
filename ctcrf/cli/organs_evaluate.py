"""`ctcrf evaluate organs`: accuracy, Dice against slices, and the paper's experiments."""

import argparse

from ctcrf import io
from ctcrf.cli import learning, options

PARTS = ("accuracy", "curve", "paper")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    learning.add_evaluation_options(parser, "a training on these cases")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=PARTS,
        help="accuracy at 0, 3, 5 and 10 slices; the curve of even and suggested slices; "
        "the paper's tables (default: all)",
    )
    parser.add_argument(
        "--peers",
        action="store_true",
        help="add Slicer's Grow from seeds and Fill between slices; needs slicer-core",
    )
    parser.add_argument("--plot", type=options.picture, metavar="PNG", help="draw the curve")


def run(args: argparse.Namespace) -> None:
    """Print the chosen parts."""
    from ctcrf.datasets import find_cases
    from ctcrf.organs.evaluation.accuracy import report_accuracy
    from ctcrf.organs.evaluation.curve import measure_curves
    from ctcrf.organs.evaluation.experiments import report_experiments
    from ctcrf.organs.model import OrganModel
    from ctcrf.organs.training.folds import held_out_models

    io.check_outputs([args.plot] if args.plot else [])
    cases = find_cases(args.folder, "organs")
    models = held_out_models(cases, args.work) if args.work else [OrganModel.load(args.model)] * len(cases)
    if not args.work:
        print("The default method's figures count only if its model was not trained on these cases.\n")
    with options.progress_bar() as progress:
        if "accuracy" in args.parts:
            print(
                report_accuracy(cases, models, (0, 3, 5, 10), with_peers=args.peers, progress=progress),
                flush=True,
            )
        if "curve" in args.parts or args.plot:
            curves = measure_curves(cases, models, progress)
            print(curves.report(), flush=True)
            if args.plot:
                curves.plot(args.plot)
        if "paper" in args.parts:
            print(report_experiments(cases, models, progress))
