import gc
import os
import time

import pytest

from tests.harness import Upstream

pytest_plugins = ["tests.stores"]

# Workers and gateways inherit this. Their numeric threads would spin against each other's.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without cached bytecode, each of them spends half a minute compiling torch.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Each full collection walks all of torch.
gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def clear_of_midnight():
    """The daily caps must not renew during a test."""
    if (left := -time.time() % 86_400) < 90:
        time.sleep(left + 1)


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server
