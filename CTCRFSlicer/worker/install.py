"""Tasks that make the worker ready: fetching its packages, and compiling the library's loops."""

import shutil
import subprocess
import sys
import tempfile
from collections import deque
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from ctcrf.errors import InputError
from ctcrf.progress import Progress, part


def fetch(state: SimpleNamespace, progress: Progress, *, folder: str, requirements: list[str]) -> None:
    """Install wheels into `folder`, which appears only once it is complete."""
    target = Path(folder)
    target.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in target.parent.glob(f"{target.name}.part*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{target.name}.part", dir=target.parent) as scratch:
        staged = Path(scratch, "packages")
        _run_pip(["--target", str(staged), *requirements], progress)
        staged.rename(target)


def _run_pip(arguments: list[str], progress: Progress) -> None:
    command = [sys.executable, "-X", "utf8", "-m", "pip", "install", "--only-binary=:all:", "--no-input"]
    command += ["--disable-pip-version-check", "--no-warn-conflicts", "--no-user", "--no-compile", *arguments]
    last: deque[str] = deque(maxlen=3)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
    ) as pip:
        for count, line in enumerate(pip.stdout or ()):
            last.append(line.strip())
            if line.startswith(("Collecting", "Installing")):
                progress(" ".join(line.split()[:2]), count / (count + 40))
    if pip.returncode:
        raise InputError(
            "The packages could not be installed. Check the network connection and the free disk space, "
            f"and try again. pip said: {' '.join(last)}"
        )


def rehearse(state: SimpleNamespace, progress: Progress, *, modules: list[str], everything: bool) -> None:
    """Run tasks on a small phantom, which compiles their loops or loads them from the cache.

    Args:
        modules: The modules of this package whose tasks to run.
        everything: Also run the tasks that a first click does not need.
    """
    from ctcrf.phantom import make_phantom

    phantom = make_phantom(spacing_mm=6)
    for index, module in enumerate(modules):
        stretch = part(progress, index / len(modules), (index + 1) / len(modules))
        stretch("Preparing for this computer", 0)
        scratch = SimpleNamespace(scan=phantom.ct, settings=None)
        import_module(f"CTCRFSlicer.worker.{module}").rehearse(scratch, phantom, everything)
