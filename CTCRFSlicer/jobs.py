"""Running tasks in the worker process. Nothing here needs Qt.

A thread moves each request and its reply through the pipes. Results are applied to the scene by `poll`,
on the caller's thread. In Slicer other threads run only while Python waits, so `poll` waits a moment.
"""

import logging
import os
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctcrf.errors import Cancelled, InputError
from ctcrf.volume import Volume
from CTCRFSlicer.worker import channel


class WorkerError(RuntimeError):
    """The worker crashed, or met a fault that is not the input's."""


class Scan(NamedTuple):
    """A CT and a key that changes whenever it does, so that it is sent only once."""

    key: Hashable
    volume: Volume


@dataclass(eq=False)
class Job:
    """One task, queued, running or over.

    `finish` puts the task's reply in the scene and returns the result, or a job that carries the work on.
    """

    worker: "Worker"
    task: str
    scan: Scan | None
    arguments: dict[str, Any]
    finish: Callable[[Any], Any]
    stage: str = "Starting"
    fraction: float = 0.0
    done: bool = False
    result: Any = None
    error: Exception | None = None
    replied: threading.Event = field(default_factory=threading.Event)

    def wait(self) -> Any:
        """Block until the job is over, then return its result or raise its error."""
        while not self.done:
            self.worker.poll()
        if self.error:
            raise self.error
        return self.result.wait() if isinstance(self.result, Job) else self.result


class _Process:
    """One life of the worker process."""

    def __init__(self, python: str, packages: Path) -> None:
        self.scanKey: Hashable = None
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the process lives)
        self.child = subprocess.Popen(
            [python, "-X", "utf8", str(Path(__file__).parent / "worker" / "main.py"), str(packages)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            pipesize=channel.PIPE_BYTES,
            env={"NUMBA_CACHE_DIR": str(packages / "compiled"), **os.environ},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self.child.stdin and self.child.stdout
        self.requests, self.replies = self.child.stdin, self.child.stdout

    def exchange(self, job: Job, request: tuple[str, Volume | None, dict[str, Any]]) -> tuple[str, Any]:
        """Send a request, note the progress reports on the job, and return the reply."""
        try:
            channel.send(request, self.requests)
            parts = []
            while (reply := channel.receive(self.replies))[0] in ("progress", "part"):
                if reply[0] == "part":
                    parts.append(reply[1])
                else:
                    job.stage, job.fraction = reply[1]
        except Exception as error:
            return "crashed", error
        return ("result", parts) if reply[0] == "parts" else reply

    def end(self) -> None:
        """Stop at once. Killing reaches only Slicer's launcher; closing the pipe ends the process behind."""
        self.child.kill()
        with suppress(OSError):
            self.requests.close()
        self.child.wait()
        self.log.close()

    def postMortem(self, error: Exception) -> WorkerError:
        """Say why the process ended, as far as its status and its last words tell."""
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(0.1)
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").strip().splitlines()
        logging.error("The worker process ended (%r). Its output:\n%s", error, "\n".join(lines[-60:]))
        said = [line for line in lines if line.startswith(("Fatal", "Windows fatal"))]
        said = said or (lines if self.child.returncode == 1 else [])  # Python's status after an exception.
        cause = said[-1] if said else "it was ended from outside, as happens when memory runs out."
        return WorkerError(f"The computation stopped (status {self.child.returncode}): {cause}")


class Worker:
    """A queue of jobs, and the process that runs them. It starts when needed and then stays warm."""

    def __init__(self, python: str, packages: Path) -> None:
        self.python, self.packages = python, packages
        self.jobs: deque[Job] = deque()
        self._process: _Process | None = None
        self._reply: list[tuple[str, Any]] | None = None

    @property
    def processId(self) -> int | None:
        """The running process, if there is one."""
        return self._process.child.pid if self._process else None

    def submit(
        self,
        task: str,
        scan: Scan | None = None,
        finish: Callable[[Any], Any] = lambda reply: reply,
        **arguments: Any,
    ) -> Job:
        """Queue a task, named as "module.function" within the `worker` package."""
        job = Job(self, task, scan, arguments, finish)
        self.jobs.append(job)
        self._startNext()
        return job

    def poll(self) -> None:
        """Wait up to 10 ms for the running job. If it has replied, finish it and start the next."""
        if not self.jobs or not self.jobs[0].replied.wait(0.01):
            return
        assert self._reply
        job, (kind, content) = self.jobs.popleft(), self._reply[0]
        self._reply = None
        try:
            job.result = job.finish(self._unwrap(kind, content))
        except Exception as error:
            job.error = error
            if self._process:
                self._process.scanKey = None
        job.done, job.scan, job.arguments = True, None, {}
        self._startNext()

    def forget(self) -> None:
        """Have the worker drop its scan and all that it computed from it, but stay warm."""
        if self._process:
            self.submit("results.nothing", Scan(object(), Volume(np.zeros((1, 1, 1)), np.eye(4))))

    def stop(self) -> None:
        """Cancel every job and end the process, which frees its memory. The next job starts another."""
        while self.jobs:
            job = self.jobs.popleft()
            job.error, job.done = Cancelled(), True
        self._reply = None
        self.retire()

    def retire(self) -> None:
        """End the process between two jobs, so that the next starts with fresh imports."""
        if self._process:
            self._process.end()
        self._process = None

    def _unwrap(self, kind: str, content: Any) -> Any:
        if kind == "refused":
            raise InputError(content)
        if kind == "failed":
            logging.error(content[1])
            raise WorkerError(content[0])
        if kind == "crashed":
            assert self._process
            error = self._process.postMortem(content)
            self.retire()
            raise error
        return content

    def _startNext(self) -> None:
        if not self.jobs or self._reply is not None:
            return
        job = self.jobs[0]
        reply = self._reply = []
        if self._process and self._process.child.poll() is not None:
            self.retire()
        try:
            process = self._process = self._process or _Process(self.python, self.packages)
        except OSError as error:
            reply.append(("failed", (f"Cannot start {self.python}: {error.strerror}.", repr(error))))
            job.replied.set()
            return
        volume = None
        if job.scan and job.scan.key != process.scanKey:
            process.scanKey, volume = job.scan

        def converse() -> None:
            reply.append(process.exchange(job, (job.task, volume, job.arguments)))
            job.replied.set()

        threading.Thread(target=converse, daemon=True).start()
