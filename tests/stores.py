"""Fixtures for a fresh store: `store` is DuckDB, and `any_store` is each engine in turn."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from gateway.store.duckdb import DuckStore
from gateway.store.engine import Engine


@pytest.fixture(scope="session")
def empty_duckdb(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("empty") / "causeway.duckdb"
    DuckStore(path).close()
    return path


@pytest.fixture
def store(empty_duckdb: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[DuckStore]:
    copy = shutil.copy(empty_duckdb, tmp_path_factory.mktemp("store"))
    with DuckStore(copy) as store:
        yield store


@pytest.fixture(params=["duckdb"])
def any_store(request: pytest.FixtureRequest) -> Engine:
    return request.getfixturevalue("store")
