import pytest

from tests.harness import Upstream

pytest_plugins = ["tests.stores"]


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server
