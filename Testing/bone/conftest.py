import pytest

from ctcrf.phantom import make_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom()
