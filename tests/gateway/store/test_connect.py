"""Sharing a DuckDB file. Locks are by open file, so two openers here act as two processes would."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from gateway.config import Config
from gateway.errors import ConfigError, StoreUnavailable
from gateway.store.connect import lazy_store, open_store
from gateway.store.folder import Folder
from gateway.store.journal.appending import Journal
from gateway.store.log import texts
from tests.harness.records import request


@pytest.fixture
def config(tmp_path, empty_duckdb):
    """A folder whose path is too long to be a socket's address."""
    folder = Folder.create(tmp_path / ("it's long " * 15))
    shutil.copy(empty_duckdb, folder.database)
    return Config(data=folder.root)


def count(store, table):
    return store.query(f"SELECT count(*) AS n FROM {table}")[0]["n"]


def test_a_command_reads_the_journal_in_first(config):
    with closing(Journal(Folder(config.data).journal)) as journal:
        journal.append(request("a"))
        with open_store(config) as owner:
            journal.append(request("b"))
            with open_store(config) as guest:
                assert count(guest, "requests") == count(owner, "requests") == 2


def test_a_guest_takes_over_without_losing_or_repeating_a_write(config):
    def increment(store):
        store.execute("UPDATE segments SET position = position + 1")

    with ExitStack() as first, ThreadPoolExecutor(3) as threads:
        first.enter_context(open_store(config)).insert("segments", [{"name": "n", "position": 0}])
        with open_store(config) as guest:
            writes = [threads.submit(increment, guest) for _ in range(60)]
            writes[10].result()
            first.close()
            for write in writes:
                write.result()
            assert guest.query("SELECT position FROM segments") == [{"position": 60}]


def test_the_proxys_store_fails_at_once_while_down_and_then_recovers(config):
    with closing(lazy_store(config)) as lazy:
        for expected in (1, 2):
            with pytest.raises(StoreUnavailable):
                count(lazy, "texts")
            with open_store(config) as store:
                texts.save(store, [str(expected)])
                assert count(lazy, "texts") == expected


def test_postgres_outages_and_mistakes_are_told_apart(cluster, postgres_url, tmp_path):
    with open_store(Config(data=tmp_path, store=postgres_url)) as store:
        cluster.stop()
        try:
            with pytest.raises(StoreUnavailable, match=r"PostgreSQL.*refused"):
                count(store, "texts")
        finally:
            cluster.start()
        assert count(store, "texts") == 0
    for url, cause in [(cluster.url("absent"), "does not exist"), ("mysql://x", "postgresql://")]:
        with pytest.raises(ConfigError, match=cause), open_store(Config(store=url)):
            pass
