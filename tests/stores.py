"""Fixtures for a fresh store: `store` is DuckDB, and `any_store` is each engine in turn."""

import shutil
from contextlib import closing

import pytest
from pydantic import SecretStr

from gateway.store.connect import open_postgres
from gateway.store.engines.duckdb import DuckStore
from tests.harness.postgres import Cluster, missing


@pytest.fixture(scope="session")
def empty_duckdb(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "causeway.duckdb"
    DuckStore(path).close()
    return path


@pytest.fixture
def store(empty_duckdb, tmp_path_factory):
    with DuckStore(shutil.copy(empty_duckdb, tmp_path_factory.mktemp("store"))) as store:
        yield store


@pytest.fixture(scope="session")
def cluster():
    if reason := missing():
        pytest.skip(reason)
    with Cluster(durable=False) as cluster:
        yield cluster


@pytest.fixture
def postgres_url(cluster):
    """The URL of a new, empty database."""
    return cluster.create_database()


@pytest.fixture
def postgres_store(postgres_url):
    with closing(open_postgres(SecretStr(postgres_url))) as store:
        yield store


@pytest.fixture(params=["store", "postgres_store"], ids=["duckdb", "postgres"])
def any_store(request):
    return request.getfixturevalue(request.param)
