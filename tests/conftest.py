import os

import pytest

from tests.harness import Upstream

pytest_plugins = ["tests.stores"]

# Workers and gateways inherit this. Their numeric threads would spin against each other's.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without cached bytecode, each of them spends half a minute compiling torch.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server
