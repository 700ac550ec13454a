"""Which packages the worker needs, and where they are kept. Slicer's own packages never change."""

import os
import shutil
import sysconfig
import tomllib
import zlib
from pathlib import Path

import qt

ROOT = Path(__file__).resolve().parents[1]


def python() -> str:
    """Return Slicer's Python interpreter, which runs the worker."""
    return shutil.which("PythonSlicer") or "PythonSlicer"


def requirements() -> list[str]:
    """Return the library's dependencies, less VTK, which the worker shares with Slicer."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [entry for entry in project["dependencies"] if not entry.startswith("vtk")]


def packageFolder() -> Path:
    """Return the folder for this Python and these requirements: in CTCRF_PACKAGES, or in the user's data."""
    data = qt.QStandardPaths.writableLocation(qt.QStandardPaths.GenericDataLocation)
    parent = Path(os.environ.get("CTCRF_PACKAGES") or Path(data, "ctcrf"))
    needs = [sysconfig.get_platform(), sysconfig.get_python_version(), *requirements()]
    return parent / f"{zlib.crc32(repr(needs).encode()):08x}"
