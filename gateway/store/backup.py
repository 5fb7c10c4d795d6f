"""Copying a whole store, from either engine to either. A backup is an ordinary DuckDB store."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.errors import CausewayError, NotFound
from gateway.store.conversion import open_duckdb
from gateway.store.engines import migrations
from gateway.store.engines.duckdb import is_store
from gateway.store.engines.engine import Engine
from gateway.store.folder import flush
from gateway.store.log import bodies

Progress = Callable[[str, int], None]
"""Told the table being copied, and the rows of all tables copied so far."""

MEMORY_MB = 160
"""For a backup's own database. A command may have the store open beside it."""

# These describe the store itself or its running processes, and aren't part of its contents.
_OWN = ("schema_version", "learners", "unconverted")


def copy(source: Engine, target: Engine, progress: Progress, *, replace: bool = False) -> int:
    """Give `target` the rows that `source` had at one moment, all or none. Returns their number."""
    copied = 0
    with target.transaction("log"):
        _make_room(target, replace)
        for table, rows in source.dump():
            if table == "request_log":  # PostgreSQL keeps the bodies of format 1 whole.
                bodies.split(target, rows)
            if table not in _OWN:
                target.insert(table, rows)
                copied += len(rows)
                progress(table, copied)
    return copied


def save(store: Engine, file: Path, progress: Progress) -> int:
    """Write a backup, which has its name only once it is complete."""
    if file.exists():
        raise CausewayError(f"{file} exists already: name a new file for the backup")
    with _scratch(file.parent) as draft:
        with open_duckdb(draft, MEMORY_MB) as backup:
            copied = copy(store, backup, progress)
        draft.chmod(0o600)
        flush(draft)
        draft.rename(file)
    return copied


@contextmanager
def opened(file: Path, scratch: Path, memory_mb: int = 384) -> Iterator[Engine]:
    """A backup at the latest format version. A copy is opened, so the file itself never changes.

    `memory_mb` is for converting an older format.
    """
    if not file.is_file():
        raise NotFound(f"there is no backup file {file}")
    with _scratch(scratch) as draft:
        shutil.copyfile(file, draft)
        if not is_store(draft):
            raise CausewayError(f"{file} isn't a Causeway backup, or is damaged")
        open_duckdb(draft, memory_mb).close()
        with open_duckdb(draft, MEMORY_MB) as store:
            yield store


def _holds_data(store: Engine) -> bool:
    return any(store.query(f"SELECT 1 FROM {table} LIMIT 1") for table in _contents(store))


def _contents(store: Engine) -> list[str]:
    """The tables that a restore replaces. Journal positions stay, or rows would be read twice."""
    return [table for table in migrations.tables(store) if table not in (*_OWN, "segments")]


def _make_room(store: Engine, replace: bool) -> None:
    if replace:
        for table in _contents(store):
            store.execute(f"DELETE FROM {table}")
    elif _holds_data(store):
        raise CausewayError("the store already holds data: use an empty one, or pass --replace")


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix=".causeway-", dir=parent) as folder:
            yield Path(folder, "causeway.duckdb")
    except OSError as error:
        raise CausewayError(f"can't write in {parent}: {error.strerror}") from None
