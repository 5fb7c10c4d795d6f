"""Opening a DuckDB file, and rewriting one in which format 1 or 2 left large values in their rows.

The file is copied to a draft, which takes its place once it is whole. Until then it is only read,
and can be used as it is, at a cost in memory. So with too little room the conversion is put off.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from gateway.errors import StoreError
from gateway.store import copying
from gateway.store.engines import drafts, long_texts, migrations
from gateway.store.engines.duckdb import DuckStore
from gateway.store.engines.engine import Batch
from gateway.store.protocol import Row, Store, by_bytes

log = logging.getLogger(__name__)

MARK = "unconverted"
"""A table that is there until the file is known to need no conversion."""
VECTOR = 2048
"""DuckDB reads this many of a column's values at a time, however few are wanted."""
READING_MB = 720
"""The memory limit while they are read, which is enough for documents of 250 KB."""
READ_AT_ONCE = 24 << 20
HARMLESS = 32 << 10
"""A store whose values are all smaller than this is left as it is."""


def open_duckdb(
    path: Path, memory_mb: int, working: Callable[[], None] = lambda: None
) -> DuckStore:
    """The file at the latest format version. `working` is called as a long conversion goes on."""
    drafts.discard_abandoned(path.parent)
    with ExitStack() as on_failure:
        store = on_failure.enter_context(DuckStore(path, memory_mb))
        if MARK in migrations.tables(store):
            try:
                _convert(store, working)
            except StoreError as error:
                log.warning("the store's large texts stay as they are for now: %s", error)
                store.reopen()
        on_failure.pop_all()
    return store


def read(store: DuckStore) -> Iterator[Batch]:
    """Every row of a store that nobody else is using, converted or not, in bounded memory."""
    if MARK not in migrations.tables(store):
        yield from store.dump()
        return
    large = _large_columns(store)
    yield from store.dump(leaving_out=large)
    store.allow_memory(READING_MB)
    for table, columns in large.items():
        yield from ((table, rows) for rows in by_bytes(_rows(store, table, columns)))


def _convert(store: DuckStore, working: Callable[[], None]) -> None:
    if not _large_columns(store):
        store.execute(f"DROP TABLE {MARK}")
        return
    drafts.require_room(store.path.parent, store.size(), "converting the store")
    with drafts.draft_in(store.path.parent) as draft:
        counts = copying.into_draft(read(store), draft, lambda *_: working())
        store.replace_with(draft, counts)


def _large_columns(store: Store) -> dict[str, list[str]]:
    """The tables that have a large value, each with its columns that could."""
    candidates = long_texts.columns(store)
    candidates["request_log"].append("body")
    return {t: names for t, names in candidates.items() if _largest(store, t, names) > HARMLESS}


def _largest(store: Store, table: str, columns: Sequence[str], rows: str = "TRUE") -> float:
    """The most bytes that one of these rows has. Infinity if there isn't the memory to see."""
    sizes = (f"{'octet_length' if name == 'body' else 'strlen'}({name})" for name in columns)
    size = " + ".join(f"coalesce({each}, 0)" for each in sizes)
    # DuckDB counts a scan against its memory limit only if the filter's column is selected too.
    sql = f"SELECT max(rowid), max({size}) AS size FROM {table} WHERE {rows}"
    with suppress(StoreError):
        return float(store.query(sql)[0]["size"] or 0)
    return math.inf


def _rows(store: Store, table: str, columns: Sequence[str]) -> Iterator[Row]:
    """A table's rows, as many at a time as fit. Where a vector doesn't, an index fetches each."""
    key = "hash" if table == "texts" else "id"
    page = f"SELECT rowid AS n, {key} AS key FROM {table} WHERE rowid BETWEEN ? AND ? ORDER BY 1"
    [last] = store.query(f"SELECT coalesce(max(rowid), -1) AS n FROM {table}")
    for first in range(0, last["n"] + 1, VECTOR):
        rows = store.query(page, [first, first + VECTOR - 1])
        largest = _largest(store, table, columns, f"rowid BETWEEN {first} AND {first + VECTOR - 1}")
        step = int(READ_AT_ONCE / min(max(largest, 1), READ_AT_ONCE))
        with suppress(StoreError):  # A read may need more memory than measuring did.
            while rows and largest < math.inf:
                span = [rows[0]["n"], rows[:step][-1]["n"]]
                yield from store.query(f"SELECT * FROM {table} WHERE rowid BETWEEN ? AND ?", span)
                del rows[:step]
        if rows:
            log.warning("reading large rows one by one: more storage.memory_mb is quicker")
            store.execute(f"CREATE INDEX IF NOT EXISTS converting_{table} ON {table} ({key})")
        for row in rows:
            yield from store.query(f"SELECT * FROM {table} WHERE {key} = ?", [row["key"]])
