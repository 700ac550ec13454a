"""Running every case of a cohort, and the table that sums them up."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ctcrf.batch import results
from ctcrf.batch.cases import Entry
from ctcrf.errors import InputError
from ctcrf.files import make_folder
from ctcrf.io.formats import is_image
from ctcrf.io.outputs import check_outputs
from ctcrf.io.scans import locate
from ctcrf.io.tables import provenance, write_csv
from ctcrf.limits import memory_needed
from ctcrf.pipeline import Job, Task, check_formats, choose_structures
from ctcrf.progress import Progress, silent

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Outcome:
    """What became of a case: "done" now, "kept" from an earlier run, "failed", or "pending" after a stop."""

    entry: Entry
    status: Literal["done", "kept", "failed", "pending"]
    message: str = ""
    report: results.Report | None = None


@dataclass(frozen=True)
class Cohort:
    """A job to run on many cases, with results in FOLDER/CASE/JOB.* and FOLDER/JOB_summary.csv.

    Attributes:
        job: What to do.
        entries: The cases.
        folder: Where results go. It is made if need be.
        formats: The extensions to write for each case, besides its .json report.
        series: As in `Task`, for cases that have no choice of their own.
        hu_shift: Likewise.
        only: As in `Task`.
        overwrite: Make all results afresh. Otherwise no existing result is ever replaced.
    """

    job: Job
    entries: Sequence[Entry]
    folder: Path
    formats: Sequence[str] = (".seg.nrrd",)
    series: str | None = None
    hu_shift: float = 0
    only: tuple[str, ...] = ()
    overwrite: bool = False

    @property
    def summary(self) -> Path:
        """The summary table's file."""
        return self.folder / f"{self.job.name}_summary.csv"

    def run(
        self, executor: Executor, *, memory_bytes: float = math.inf, progress: Progress = silent
    ) -> list[Outcome]:
        """Run the cases that lack results, and write the summary, also if interrupted.

        A case that fails is recorded and the rest go on. Cases are started only while their estimated memory
        together stays within `memory_bytes`.
        """
        self._prepare()
        outcomes = [Outcome(entry, "pending") for entry in self.entries]
        try:
            for number, outcome in self._schedule(executor, memory_bytes):
                outcomes[number] = outcome
                finished = sum(one.status != "pending" for one in outcomes)
                progress(f"{finished} of {len(outcomes)} cases", finished / len(outcomes))
        finally:
            write_csv(self._rows(outcomes), self.summary)
        return outcomes

    def sweep(self) -> None:
        """Remove what stopped workers left half written. No worker may be running."""
        for entry in self.entries:
            results.sweep(self.folder / entry.folder_name)
        results.sweep(self.folder)

    def _prepare(self) -> None:
        check_formats([Path(self.job.name + kind) for kind in self.formats])
        if not self.job.inputs and not any(entry.files for entry in self.entries):
            choose_structures(self.only, self.job.structures)
        self.sweep()
        make_folder(self.folder)
        check_outputs([self.summary])

    def _task(self, entry: Entry) -> Task:
        if entry.problem:
            raise InputError(entry.problem)
        folder = self.folder.absolute() / entry.folder_name
        outputs = tuple(folder / (self.job.name + kind) for kind in dict.fromkeys((".json", *self.formats)))
        files: dict[str, Any] = {
            name: path.absolute() for name, path in (self.job.files | dict(entry.files)).items()
        }
        series = entry.series or (None if is_image(entry.source) else self.series)
        shift = self.hu_shift if entry.hu_shift is None else entry.hu_shift
        return Task(replace(self.job, **files), entry.source.absolute(), outputs, series, shift, self.only)

    def _schedule(self, executor: Executor, budget: float) -> Iterator[tuple[int, Outcome]]:
        """Yield each case's number and outcome as it comes, and "pending" ones to show signs of life."""
        running: dict[Future[results.Report], tuple[int, float]] = {}
        try:
            for number, entry in enumerate(self.entries):
                try:
                    task = self._task(entry)
                    report = results.earlier_report(task, self.overwrite)
                    if report and not results.missing(task):
                        yield number, Outcome(entry, "kept", " ".join(report["notes"]), report)
                        continue
                    needed = _memory_for(task, budget)
                except InputError as error:
                    yield number, Outcome(entry, "failed", str(error))
                    continue
                while sum(held for _, held in running.values()) + needed > budget:
                    yield from self._collect(running, _POLL_SECONDS)
                running[executor.submit(results.finish, task, self.overwrite)] = number, needed
                yield from self._collect(running, 0)
            while running:
                yield from self._collect(running, _POLL_SECONDS)
        finally:
            for future in running:
                future.cancel()

    def _collect(
        self, running: dict[Future[results.Report], tuple[int, float]], seconds: float
    ) -> Iterator[tuple[int, Outcome]]:
        done, _ = wait(running, seconds, FIRST_COMPLETED)
        if not done:
            number, _ = next(iter(running.values()))
            yield number, Outcome(self.entries[number], "pending")
        for future in done:
            number, _ = running.pop(future)
            try:
                report = future.result()
                outcome = Outcome(self.entries[number], "done", " ".join(report["notes"]), report)
            except Exception as error:  # Whatever befalls one case, the others go on.
                message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                outcome = Outcome(self.entries[number], "failed", " ".join(message.split()))
            yield number, outcome

    def _rows(self, outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
        figures = [_figures(outcome.report) if outcome.report else {} for outcome in outcomes]
        blank = dict.fromkeys(column for row in figures for column in row)
        rows = []
        for outcome, own in zip(outcomes, figures, strict=True):
            status = "done" if outcome.status == "kept" else outcome.status
            row = {"case": outcome.entry.name, "status": status, "message": outcome.message, **blank, **own}
            if outcome.report:
                row |= {"results": f"{outcome.entry.folder_name}/", **provenance(outcome.report)}
            rows.append(row)
        return rows


def _memory_for(task: Task, budget: float) -> float:
    if math.isinf(budget):
        return 0
    header, _ = locate(task.source, task.series)
    needed = memory_needed(header.shape, header.spacing, header.itemsize)
    if needed > budget:
        raise InputError(f"It needs about {needed / 2**30:.1f} GB, and --memory is {budget / 2**30:.1f} GB.")
    return needed


def _figures(report: results.Report) -> dict[str, Any]:
    names = {"volume_ml": "volume (ml)", "mean_hu": "mean (HU)", "cut_off": "cut off"}
    return {
        f"{row['structure']} {name}": row[key] for row in report["structures"] for key, name in names.items()
    }
