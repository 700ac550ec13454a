"""Running a case in a process of its own, and watching its memory from outside."""

import json
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

from benchmarks.plan import Case

START, DONE = "benchmark-start", "benchmark-done"
_SAMPLE_S = 0.01


@dataclass(frozen=True)
class Result:
    """Wall time, peak resident memory of all processes, and for Slicer the window's longest stall."""

    seconds: float
    peak_gb: float
    blocked_s: float | None = None


class Failed(Exception):
    """A case ended without a result. The message is the end of what it printed."""


def measure(case: Case) -> Result:
    """Run a case once."""
    command = [sys.executable, "-m", "benchmarks.child", *case]
    root, finished, peak, figures = Path(__file__).parents[1], threading.Event(), [0], None
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=errors, text=True) as child,
    ):
        watcher = threading.Thread(target=_watch, args=(child.pid, case.interface != "cli", finished, peak))
        try:
            for line in child.stdout or ():
                if line.startswith(START):
                    watcher.start()
                elif line.startswith(DONE):
                    finished.set()
                    watcher.join()
                    figures = json.loads(line.removeprefix(DONE))
        finally:
            finished.set()
        if figures is None:
            errors.seek(0)
            raise Failed(errors.read()[-1500:] or f"exit status {child.wait()}")
    return Result(figures["seconds"], peak[0] / 1e9, figures.get("blocked_s"))


def _watch(pid: int, with_root: bool, finished: threading.Event, peak: list[int]) -> None:
    """Keep the highest sum over a process tree. A command's root only waits for it, so it does not count."""
    members: list[psutil.Process] = []
    for tick in count():
        with suppress(psutil.Error):
            if tick % 20 == 0 or not members:  # Listing processes costs far more than reading their memory.
                root = psutil.Process(pid)
                members = [root] * with_root + root.children(recursive=True)
            peak[0] = max(peak[0], sum(member.memory_info().rss for member in members))
        if finished.wait(_SAMPLE_S):
            return
