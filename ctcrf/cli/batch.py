"""`ctcrf batch`: run either job over a cohort."""

import argparse
import math
import sys
from collections import Counter
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ctcrf.cli import options
from ctcrf.errors import InputError
from ctcrf.limits import memory_available

if TYPE_CHECKING:
    from concurrent.futures import Executor

_JOBS = {"bone": "segment bone in every case", "organs": "segment the organs in every case"}
_SHARE_OF_FREE_MEMORY = 0.8


def configure(parser: argparse.ArgumentParser) -> None:
    """Add a subcommand for each job, with that job's own options."""
    jobs = parser.add_subparsers(title="jobs", metavar="JOB", required=True)
    for name, summary in _JOBS.items():
        child = jobs.add_parser(name, help=summary)
        _add_cohort_options(child)
        options.add_reading_options(child)
        options.add_only_option(child)
        module = import_module(f"ctcrf.cli.{name}")
        module.add_job_options(child)
        child.set_defaults(make_job=module.make_job)


def _add_cohort_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cases", type=Path, metavar="CASES", help="a folder of image files or DICOM folders, or a CSV table")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where results and summary go")
    add(
        "--format",
        nargs="+",
        default=[".seg.nrrd"],
        metavar="EXT",
        help=f"{options.FORMATS_HELP} (.seg.nrrd)",
    )
    add("--preview", action="store_true", help="also draw each result")
    add(
        "--overwrite",
        action="store_true",
        help="make all results afresh, instead of keeping those that exist",
    )
    add("--workers", type=options.count, metavar="N", help="cases at a time (default: one for each core)")
    add(
        "--memory", type=options.positive, metavar="GB", help="memory for all workers (default: 80%% of free)"
    )
    add("--dask", metavar="ADDRESS", help="run on the Dask cluster whose scheduler is there")


def run(args: argparse.Namespace) -> None:
    """Run the cohort, and say what became of it."""
    from ctcrf.batch.cases import list_cases
    from ctcrf.batch.cohort import Cohort
    from ctcrf.io.outputs import check_outputs

    job = args.make_job(args)
    if args.output.resolve() == args.cases.resolve():
        raise InputError("Results need a folder of their own: give another one with -o.")
    formats = [f".{kind.lower().lstrip('.')}" for kind in args.format] + [".png"] * args.preview
    entries = list_cases(args.cases, job.file_settings(), skip=args.output)
    cohort = Cohort(job, entries, args.output, formats, args.series, args.hu_shift, args.only, args.overwrite)
    if cohort.summary.exists():
        check_outputs([cohort.summary], [args.cases])
    budget = args.memory * 2**30 if args.memory else _SHARE_OF_FREE_MEMORY * memory_available()
    try:
        with _executor(args, len(entries)) as executor, options.progress_bar() as progress:
            outcomes = cohort.run(executor, memory_bytes=math.inf if args.dask else budget, progress=progress)
    except KeyboardInterrupt:
        cohort.sweep()
        raise
    for outcome in outcomes:
        if outcome.message and outcome.status != "kept":
            print(f"{outcome.entry.name}: {outcome.message}", file=sys.stderr)
    counts = Counter(outcome.status for outcome in outcomes)
    print(f"{counts['done']} done, {counts['kept']} kept, {counts['failed']} failed: {cohort.summary}")
    if counts["failed"]:
        raise InputError(f"{counts['failed']} of {len(outcomes)} cases failed. Mend them and run this again.")


def _executor(args: argparse.Namespace, cases: int) -> "AbstractContextManager[Executor]":
    from ctcrf.batch.executors import LocalExecutor, dask_executor
    from ctcrf.parallel import thread_count

    if args.dask:
        return dask_executor(args.dask)
    workers = min(args.workers or thread_count(), cases)
    return LocalExecutor(workers, max(thread_count() // workers, 1))
