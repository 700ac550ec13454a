import sys
from pathlib import Path

import pytest

from ctcrf.cli.main import main
from ctcrf.phantom import make_phantom

sys.path.insert(0, str(Path(__file__).parent))  # Worker processes import the helpers by name, too.


@pytest.fixture(scope="session")
def torso():
    return make_phantom(spacing_mm=(5, 4, 6))


@pytest.fixture
def ct(torso):
    return torso.ct


@pytest.fixture
def command(capfd):
    """Run the command line; return its status, output and errors."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run
