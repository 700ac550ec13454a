"""Set up ctcrf in the folder .venv, then run it. Needs only Python.

python run.py demo            segment a generated phantom and leave a picture
python run.py test [ARGS]     run the tests; further arguments go to pytest
python run.py lint            check the code with ruff and mypy
python run.py benchmark       time every feature beside its peers
python run.py bone ...        anything else goes to the ctcrf command
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
OLDEST, NEWEST = (3, 11), (3, 13)
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(extra: str = "") -> None:
    """Install the project with one of its extras, unless that was done for today's requirements."""
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extra or 'base'}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if not OLDEST <= sys.version_info[:2] <= NEWEST:
        print(
            "All requirements have ready-made packages for Python 3.11 to 3.13 only. Use one if this fails."
        )
    print(f"Installing into {ENVIRONMENT}. This happens once and takes a few minutes.", flush=True)
    if not any(ENVIRONMENT.glob("installed-*")):
        call(sys.executable, "-m", "venv", str(ENVIRONMENT))
    options = "--quiet", "--disable-pip-version-check", "--prefer-binary", "--editable"
    call("python", "-m", "pip", "install", *options, f".[{extra}]" if extra else ".", folder=ROOT)
    stamp.write_text(wanted)


def call(program: str, *arguments: str, folder: Path | None = None) -> None:
    """Run one of the environment's programs, and exit with its status if it fails."""
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=folder):
        sys.exit(status)


def main(arguments: list[str]) -> None:
    """Run one task."""
    if not arguments:
        sys.exit(__doc__)
    task, *rest = arguments
    if task == "test":
        install("test")
        call("python", "-m", "pytest", *rest, folder=ROOT)
    elif task == "lint":
        install("lint")
        call("ruff", "check", folder=ROOT)
        call("ruff", "format", "--check", folder=ROOT)
        call("mypy", folder=ROOT)
    elif task == "benchmark":
        install("test")
        call("python", "-m", "benchmarks", *rest, folder=ROOT)
    else:
        install()
        call("ctcrf", *arguments)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
