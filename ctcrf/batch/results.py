"""A case's folder of results: what is there already, and making the rest.

The report is written first. It says from what the files beside it were made, so a later run can tell its own
unfinished work from other work, and replaces neither.
"""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctcrf.errors import InputError
from ctcrf.io.formats import RESULTS
from ctcrf.pipeline import Task

Report = dict[str, Any]
_FIELDS = ("version", "job", "model", "settings", "scan", "structures", "notes")


def report_path(task: Task) -> Path:
    """Return the report of a task, whose first output it is."""
    return task.outputs[0]


def earlier_report(task: Task, overwrite: bool) -> Report | None:
    """Return the report that an earlier run of this very task left, or None if it must start afresh.

    Raises:
        InputError: If the folder holds files that no cohort made or, without `overwrite`, that another made.
    """
    if not (present := _results(task)):
        return None
    try:
        report = json.loads(report_path(task).read_bytes())
        earlier = {key: report[key] for key in _FIELDS}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{present[0]} exists, and no report says that a cohort made it. Move it, or use another folder."
        ) from error
    if overwrite:
        return None
    if changed := [key for key, value in task.provenance().items() if earlier[key] != value]:
        raise InputError(
            f"The results in {present[0].parent} differ in {' and '.join(changed)}. "
            "Use another output folder, or --overwrite."
        )
    return earlier


def missing(task: Task) -> tuple[Path, ...]:
    """Return the outputs that do not exist yet."""
    return tuple(path for path in task.outputs if not path.exists())


def finish(task: Task, overwrite: bool) -> Report:
    """Write what is missing, or with `overwrite` all afresh. This is what a worker runs."""
    folder = report_path(task).parent
    try:
        folder.mkdir(exist_ok=True)
        if overwrite:
            return task.run(obsolete=_results(task))
        return replace(task, outputs=missing(task)).run()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            folder.rmdir()  # Only if it is empty, after a failure.


def sweep(folder: Path) -> None:
    """Remove the scratch folders that a killed run left in a folder."""
    for scratch in folder.glob(".ctcrf-*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _results(task: Task) -> list[Path]:
    paths = (report_path(task).with_name(task.job.name + kind) for kind in RESULTS)
    return [path for path in paths if path.exists()]
