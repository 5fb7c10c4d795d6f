"""One contract, kept by DuckDB, by DuckDB through its socket, and by PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from gateway.errors import StoreError
from gateway.store.engines.duckdb import DuckStore
from gateway.store.engines.remote import RemoteStore
from gateway.store.engines.server import StoreServer
from gateway.store.log import requests
from tests.harness.records import request


@pytest.fixture
def remote_store(store, tmp_path):
    path = tmp_path / "store.sock"
    with closing(StoreServer(store, path, lambda: None)), closing(RemoteStore(path)) as remote:
        yield remote


@pytest.fixture(params=["store", "remote_store", "postgres_store"])
def engine(request):
    return request.getfixturevalue(request.param)


def texts(store):
    return {row["hash"]: row["text"] for row in store.query("SELECT * FROM texts")}


def test_values_come_back_as_they_went_in(engine):
    awkward = "'; DROP TABLE texts; -- 100% ? \\ \"é😀\n\tnull"
    logged = request("a", query=awkward, body=b"\x00\xff", chances={"v": 0.25}, prompt="Other.")
    requests.add(engine, [logged])
    assert requests.load(engine, ["missing", "a"]) == [logged]

    [row] = engine.query(
        """SELECT '50% ?' AS literal, sum(status) AS total, avg(status) AS mean, 0.5 AS half
           FROM request_log WHERE query = ? AND status = ? AND id = ANY(?)""",
        [awkward, np.int64(200), ["a", "b"]],
    )
    assert row == {"literal": "50% ?", "total": 200, "mean": 200.0, "half": 0.5}
    assert [type(value) for value in row.values()] == [str, int, float, float]
    assert engine.query("SELECT 1 FROM request_log WHERE id = ANY(?)", [[]]) == []


def test_insert_skips_keys_that_are_present(engine):
    engine.insert("texts", [{"hash": "a", "text": "first"}])
    engine.insert("texts", [{"hash": "a", "text": "second"}, *[{"hash": "b", "text": "\0"}] * 2])
    assert texts(engine).keys() == {"a", "b"}
    assert texts(engine)["a"] == "first"


def test_a_failed_transaction_leaves_nothing(engine):
    def write_then(failure):
        with engine.transaction("outer"):
            with engine.transaction("inner"):
                engine.insert("texts", [{"hash": "a", "text": "x"}])
            assert texts(engine) == {"a": "x"}
            failure()

    with pytest.raises(ZeroDivisionError):
        write_then(lambda: 1 / 0)
    with pytest.raises(StoreError, match="nowhere"):
        write_then(lambda: engine.execute("DELETE FROM nowhere"))
    assert texts(engine) == {}


def test_holders_of_one_lock_take_turns(engine):
    engine.insert("segments", [{"name": "counter", "position": 0}])

    def increment(_):
        with engine.transaction("counter"):
            [row] = engine.query("SELECT position FROM segments")
            engine.execute("UPDATE segments SET position = ?", [row["position"] + 1])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(increment, range(24)))
    assert engine.query("SELECT position FROM segments") == [{"position": 24}]


def test_a_dump_is_of_one_moment(engine):
    requests.add(engine, [request("early")])
    batches = engine.dump()
    first = next(batches)
    requests.add(engine, [request("late", baseline="Another.")])
    dumped = dict([first, *batches])
    assert [row["id"] for row in dumped["request_log"]] == ["early"]
    assert [row["text"] for row in dumped["texts"]] == ["Be brief."]


def test_an_operators_query_reads_tables_and_nothing_else(engine, tmp_path):
    requests.add(engine, [request("a", query="system")])
    private = tmp_path / "private.csv"
    private.write_text("word\nhidden\n")
    found = engine.read_only(
        "SELECT baseline, created_at FROM requests WHERE query LIKE 'system%';"
    )
    assert [(row["baseline"], row["created_at"].utcoffset().seconds) for row in found] == [
        ("Be brief.", 0)
    ]
    for sql in [
        "DELETE FROM texts",
        "SELECT 1; DELETE FROM texts",
        "SELECT 1; COMMIT; DELETE FROM texts",
        "WITH gone AS (DELETE FROM texts RETURNING *) SELECT * FROM gone",
        "EXPLAIN ANALYZE DELETE FROM texts",
        "SELECT * INTO stolen FROM texts",
        f"COPY texts TO '{tmp_path}/out.csv'",
        f"SELECT * FROM '{private}'",
        f"SELECT * FROM read_text('{private}')",
        f"SELECT * FROM query('SELECT * FROM read_csv(''{private}'')')",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT query_to_xml('SELECT pg_read' || '_file(''PG_VERSION'')', true, true, '')",
        "SELECT U&\"pg_read\\005ffile\"('PG_VERSION')",
        "SELECT * FROM pg_hba_file_rules",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "SELECT * FROM checkpoint()",
        "SET memory_limit = '1MB'",
        "SELEC 1",
        "",
    ]:
        with pytest.raises(StoreError) as refusal:
            engine.read_only(sql)
        assert type(refusal.value) is StoreError, sql
        assert "\n" not in str(refusal.value)
    assert len(texts(engine)) == 1
    assert not (tmp_path / "out.csv").exists()


def test_columns_that_share_a_name_are_all_kept(engine):
    assert engine.read_only("SELECT 1 AS n, 0.5 AS n") == [{"n": 1, "n_2": 0.5}]


def test_a_query_that_nobody_waits_for_is_stopped(store):
    with pytest.raises(StoreError, match="stopped"):
        store.read_only("SELECT sum(hash(n)) FROM range(1000000000000) t(n)", lambda: True)


def test_an_operators_query_cannot_read_the_database_file(store):
    with pytest.raises(StoreError, match="read_blob"):
        store.read_only(f"SELECT (SELECT content FROM read_blob('{store.path}'))")


def test_duckdbs_limit_grows_with_its_indexes_which_cannot_spill(tmp_path):
    def limit(store):
        [row] = store.query("SELECT current_setting('memory_limit') AS setting")
        return row["setting"]

    with DuckStore(tmp_path / "keys.duckdb", 128) as store:
        assert limit(store) == "128.0 MiB"
        for _ in range(2):
            store.insert("texts", [{"hash": str(n), "text": ""} for n in range(6000)])
            assert limit(store) == "130.0 MiB"
    with DuckStore(tmp_path / "keys.duckdb", 128) as store:
        assert limit(store) == "130.0 MiB"
