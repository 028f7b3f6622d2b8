import pytest

from matinee.recommender.learning import train
from tests.ranking.worlds import World, fans, films


@pytest.fixture(scope="package")
def events():
    return fans()


@pytest.fixture(scope="package")
def outcome(events):
    return train(World(events, films(200)).state, None)


@pytest.fixture(params=["default", "learned"])
def world(request, events, outcome):
    return World(events, films(200), outcome.model if request.param == "learned" else None)


@pytest.fixture(scope="package")
def shared(events, outcome):
    """For tests that only read."""
    return World(events, films(200), outcome.model)
