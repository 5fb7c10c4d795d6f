import shutil

import pytest

from gateway.store.engines.duckdb import DuckStore
from tests.gateway.proxy.rig import Rig, Script


@pytest.fixture(scope="session")
def shared_script():
    with Script() as script:
        yield script


@pytest.fixture(scope="session")
def shared_rig(shared_script, empty_duckdb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    with (
        DuckStore(shutil.copy(empty_duckdb, folder)) as store,
        Rig(folder, store, shared_script.url) as rig,
    ):
        yield rig


@pytest.fixture
def script(shared_script):
    shared_script.reset()
    return shared_script


@pytest.fixture
def rig(shared_rig, script):
    return shared_rig
