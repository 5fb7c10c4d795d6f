"""Opening a DuckDB file, and moving the large bodies of format 1 into parts.

DuckDB reads a column 2,048 values at a time, which for images may be more than fits in memory.
Those are fetched one by one through an index, which is slow. The old column is then dropped whole.
Each batch is committed with the place that it reached, and a killed conversion goes on from there.
PostgreSQL reads by the row, so its old bodies stay where they are.
"""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from gateway.errors import StoreError
from gateway.store.engines import migrations
from gateway.store.engines.duckdb import DuckStore
from gateway.store.log import bodies
from gateway.store.protocol import Row, Store, by_bytes

log = logging.getLogger(__name__)

READ_AT_ONCE = 64 << 20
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
    if not (place["next_row"] or _largest(store) > HARMLESS):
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


def _largest(store: Store, rows: str = "TRUE") -> float:
    """The size of the largest of these bodies. Infinity if there isn't the memory to read them."""
    # DuckDB counts a scan against its memory limit only if the filter's column is selected too.
    sql = f"SELECT max(rowid), max(octet_length(body)) AS size FROM request_log WHERE {rows}"
    with suppress(StoreError):
        return float(store.query(sql)[0]["size"] or 0)
    return math.inf


def _old_bodies(store: Store, first: int) -> Iterator[Row]:
    select = "SELECT rowid AS n, body FROM request_log WHERE"
    page = "SELECT rowid AS n, id FROM request_log WHERE rowid >= ? ORDER BY 1 LIMIT 2048"
    while rows := store.query(page, [first]):
        first = rows[-1]["n"] + 1
        largest = _largest(store, f"rowid BETWEEN {rows[0]['n']} AND {rows[-1]['n']}")
        step = int(READ_AT_ONCE / min(max(largest, 1), READ_AT_ONCE))
        with suppress(StoreError):  # A read may need more memory than measuring did.
            while rows and largest < math.inf:
                span = [rows[0]["n"], rows[:step][-1]["n"]]
                yield from store.query(f"{select} rowid BETWEEN ? AND ? ORDER BY n", span)
                del rows[:step]
        if rows:
            log.warning("converting large requests one by one: more storage.memory_mb is quicker")
        for row in rows:
            yield from store.query(f"{select} id = ?", [row["id"]])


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
