import pytest

from ctcrf import OrganModel, segment_organs
from ctcrf.phantom import make_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(0, spacing_mm=4)


@pytest.fixture(scope="session")
def model():
    return OrganModel.load()


@pytest.fixture(scope="session")
def automatic(phantom):
    return segment_organs(phantom.ct)
