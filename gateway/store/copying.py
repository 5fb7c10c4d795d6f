"""Giving one store the rows of another, from either engine to either."""

from collections.abc import Callable, Iterable
from pathlib import Path

from gateway.errors import CausewayError
from gateway.store.engines import drafts, migrations
from gateway.store.engines.duckdb import DuckStore
from gateway.store.engines.engine import Batch
from gateway.store.log import bodies
from gateway.store.protocol import Store

Progress = Callable[[str, int], None]
"""Told the table being copied, and the rows of all tables copied so far."""

MEMORY_MB = 160
"""For a database that is only copied to or from. The store may be open beside it."""

# These describe the store itself or its running processes, and aren't part of its contents.
_OWN = ("schema_version", "learners", "unconverted")


def copy(
    source: Iterable[Batch], target: Store, progress: Progress, *, replace: bool = False
) -> int:
    """Give `target` all of these rows or none, and return their number."""
    copied = 0
    with target.transaction("log"):
        _empty(target, replace)
        for table, rows in source:
            if table == "request_log":  # Format 1 kept large bodies whole.
                bodies.split(target, rows)
            if table not in _OWN:
                target.insert(table, rows)
                copied += len(rows)
                progress(table, copied)
    return copied


def into_draft(source: Iterable[Batch], draft: Path, progress: Progress) -> drafts.Counts:
    """Write a new DuckDB store with these rows, and return what it must hold to be promoted."""
    with DuckStore(draft, MEMORY_MB) as store:
        store.execute("DROP TABLE unconverted")
        store.execute("SET checkpoint_threshold = '1KiB'")  # So the rows skip the log.
        copy(source, store, progress)
        return store.finish()


def _empty(store: Store, replace: bool) -> None:
    """Journal positions stay, or rows would be read twice."""
    for table in set(migrations.tables(store)).difference(_OWN, ["segments"]):
        if replace:
            store.execute(f"DELETE FROM {table}")
        elif store.query(f"SELECT 1 FROM {table} LIMIT 1"):
            raise CausewayError("the store already holds data: use an empty one, or pass --replace")
