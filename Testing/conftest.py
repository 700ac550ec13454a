import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    folder = os.environ.get("CTCRF_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real scans: set CTCRF_DATA to their folder")
    return Path(folder).resolve()
