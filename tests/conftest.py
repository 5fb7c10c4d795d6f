import pytest

from tests.harness import Upstream

pytest_plugins = []


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server
