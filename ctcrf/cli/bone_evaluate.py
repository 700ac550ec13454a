"""`ctcrf evaluate bone`: the paper's Table 1, and the default method's accuracy and stability."""

import argparse
from pathlib import Path

from ctcrf import io
from ctcrf.cli import learning, options
from ctcrf.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    learning.add_evaluation_options(
        parser, "`train bone --recipe`", "labelled cases; those named partial* are measured by recall"
    )
    parser.add_argument(
        "--phases", type=Path, nargs="+", default=(), metavar="CT", help="scans of one patient, to compare"
    )
    parser.add_argument("--plot", type=options.picture, metavar="PNG", help="draw the features' weights")


def run(args: argparse.Namespace) -> None:
    """Print the tables."""
    from ctcrf.bone.evaluation import report
    from ctcrf.bone.model import BoneModel
    from ctcrf.bone.training.labelled import held_out_model_path, is_partial
    from ctcrf.datasets import find_cases

    if len(args.phases) == 1:
        raise InputError("--phases needs at least two scans.")
    io.check_outputs([args.plot] if args.plot else [])
    cases, model = find_cases(args.folder, "bone"), BoneModel.load(args.model)
    models = {
        c: BoneModel.load(held_out_model_path(args.work, c.name)) if args.work else model for c in cases
    }
    if not args.work:
        print("These figures count only if the model was not trained on these cases.\n")
    if complete := [case for case in cases if not is_partial(case.name)]:
        with options.progress_bar() as progress:
            tables = report.report_complete(complete, [models[case] for case in complete], progress)
        print(tables, end="\n\n", flush=True)
    if partial := [case for case in cases if is_partial(case.name)]:
        print(report.report_partial(partial, [models[case] for case in partial]), end="\n\n", flush=True)
    if args.phases:
        print(report.report_phases(args.phases, model))
    if args.plot:
        report.plot_weights(model, args.plot)
