"""Opening a DuckDB file, and moving the large bodies of format 1 into parts.

DuckDB reads a column 2,048 values at a time, which for images is more than fits in memory. So
every body is fetched through an index, a few at a time, and the old column is then dropped whole.
Each batch is committed with the place that it reached, and a killed conversion goes on from there.
PostgreSQL reads by the row, so its old bodies stay where they are.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from gateway.errors import StoreError
from gateway.store.engines import migrations
from gateway.store.engines.duckdb import DuckStore
from gateway.store.log import bodies
from gateway.store.protocol import Row, Store, by_bytes

FETCHED_AT_ONCE = 16
HARMLESS = 32 << 10
"""A store whose bodies are all smaller than this is left as it is."""


def open_duckdb(
    path: Path, memory_mb: int, working: Callable[[], None] = lambda: None
) -> DuckStore:
    """The file at the latest format version. `working` is called as a long conversion goes on."""
    with ExitStack() as on_failure:
        store = on_failure.enter_context(DuckStore(path, memory_mb))
        if "unconverted" in migrations.tables(store):
            _convert(store, working)
        on_failure.pop_all()
    return store


def _convert(store: DuckStore, working: Callable[[], None]) -> None:
    [place] = store.query("SELECT coalesce(max(next_row), 0) AS next_row FROM unconverted")
    if not (place["next_row"] or _has_large_bodies(store)):
        store.execute("DROP TABLE unconverted")
        return
    store.execute("CREATE INDEX IF NOT EXISTS converting ON request_log (id)")
    for rows in by_bytes(_old_bodies(store, place["next_row"])):
        with store.transaction("log"):
            _move(store, rows)
        working()
    store.execute("DROP INDEX converting")
    with store.transaction("log"):
        store.execute("ALTER TABLE request_log DROP COLUMN body")
        store.execute("ALTER TABLE request_log ADD COLUMN body BYTEA")
        store.execute("DROP TABLE unconverted")
    working()
    store.purge()


def _has_large_bodies(store: Store) -> bool:
    with suppress(StoreError):  # So large that this runs out of memory.
        sql = f"SELECT 1 FROM request_log WHERE octet_length(body) > {HARMLESS} LIMIT 1"
        return bool(store.query(sql))
    return True


def _old_bodies(store: Store, first: int) -> Iterator[Row]:
    page = "SELECT rowid AS n, id FROM request_log WHERE rowid >= ? ORDER BY 1 LIMIT 4096"
    while rows := store.query(page, [first]):
        for start in range(0, len(rows), FETCHED_AT_ONCE):
            ids = [row["id"] for row in rows[start : start + FETCHED_AT_ONCE]]
            marks = ", ".join("?" * len(ids))
            sql = f"SELECT rowid AS n, body FROM request_log WHERE id IN ({marks})"
            yield from sorted(store.query(sql, ids), key=lambda row: row["n"])
        first = rows[-1]["n"] + 1


def _move(store: Store, rows: list[Row]) -> None:
    for row in rows:
        row["size"] = len(row["body"] or b"")
    bodies.split(store, rows, inline=0)
    store.execute(
        """UPDATE request_log SET body_hash = moved.hash, size = moved.size
           FROM (SELECT unnest(?) AS n, unnest(CAST(? AS TEXT[])) AS hash, unnest(?) AS size) moved
           WHERE rowid = moved.n AND moved.hash IS NOT NULL""",
        [[row[column] for row in rows] for column in ("n", "body_hash", "size")],
    )
    store.execute("INSERT INTO unconverted VALUES (?)", [rows[-1]["n"] + 1])
