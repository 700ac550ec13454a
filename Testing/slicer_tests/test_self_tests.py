"""The modules' own self-tests: on the stand-in, and in the Slicer that SLICER names."""

import importlib
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
MODULES = ("BoneSegCRF", "AbdominalOrganCRF")
PACKAGES = os.environ.get("CTCRF_PACKAGES", "")  # Read before the fixtures point it at an empty folder.


@pytest.mark.parametrize("name", MODULES)
def test_self_test_passes_on_the_stand_in(name):
    getattr(importlib.import_module(name), f"{name}Test")("runTest").runTest()


@pytest.mark.parametrize("name", MODULES)
def test_module_registers_with_title_help_credit_and_icon(name):
    entry = SimpleNamespace()
    getattr(importlib.import_module(name), name)(entry)
    assert entry.title
    assert "research use only" in entry.helpText
    assert "Implements" in entry.acknowledgementText
    assert (ROOT / name / "Resources" / "Icons" / f"{name}.png").is_file()


@pytest.mark.skipif(
    not os.environ.get("SLICER"), reason="needs the application: set SLICER to its executable"
)
@pytest.mark.parametrize("name", MODULES)
def test_self_test_passes_in_slicer(name):
    environment = {
        key: value for key, value in os.environ.items() if key not in ("QT_QPA_PLATFORM", "NUMBA_CACHE_DIR")
    }
    folders = [str(ROOT / module) for module in MODULES]
    command = [os.environ["SLICER"], "--no-splash", "--testing", "--additional-module-paths", *folders]
    command += ["--python-code", f"slicer.selfTests['{name}'](); print('self-test passed')"]
    run = subprocess.run(
        command, env=environment | {"CTCRF_PACKAGES": PACKAGES}, capture_output=True, text=True, timeout=3000
    )
    output = run.stdout + run.stderr
    assert run.returncode == 0, output
    assert "self-test passed" in output
    # An error in a VTK observer leaves the status at 0.
    assert not [line for line in output.splitlines() if line.lstrip().startswith(f'File "{ROOT}')], output
