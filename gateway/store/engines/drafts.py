"""Writing a DuckDB file under another name, and giving it its own only once it is known whole.

DuckDB's `close` says nothing when its last checkpoint fails, as on a full disk. What it leaves is
a valid database with none of the rows. So a draft is checkpointed, flushed, reopened and counted.
"""

import fcntl
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from gateway.errors import NoRoom, StoreError
from gateway.store.folder import flush

PREFIX = ".causeway-draft-"
MARGIN, SPARE_BYTES = 1.25, 2 << 20
"""A copy may compress less well than its original."""

Counts = dict[str, int]


def require_room(folder: Path, size: int, purpose: str) -> None:
    """Refuse, unless the folder's disk can take a copy of a store of `size` bytes."""
    discard_abandoned(folder)
    needed, free = MARGIN * size + SPARE_BYTES, shutil.disk_usage(folder).free
    if free < needed:
        raise NoRoom(
            f"{purpose} needs {math.ceil(needed / 2**20):,} MiB free in {folder}, "
            f"which has {free >> 20:,}: free some space, and try again"
        )


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A place for a file, which goes with whatever DuckDB puts beside it when the block ends."""
    try:
        with tempfile.TemporaryDirectory(prefix=PREFIX, dir=folder) as scratch, _locked(scratch):
            yield Path(scratch, "causeway.duckdb")
    except OSError as error:
        raise StoreError(f"can't write in {folder}: {error.strerror}") from None


def discard_abandoned(folder: Path) -> None:
    """Delete the drafts of processes that were killed. They take room, and hold users' text."""
    for scratch in folder.glob(f"{PREFIX}*/"):
        with suppress(OSError), _locked(scratch):
            if any(scratch.iterdir()):  # An empty one may be just about to be locked.
                shutil.rmtree(scratch)


def finish(database: duckdb.DuckDBPyConnection) -> Counts:
    """Move everything into the database's own file, close it, and return what it must hold."""
    with database:
        database.execute("CHECKPOINT")
        return _count(database)


def promote(draft: Path, path: Path, expected: Counts) -> None:
    """Put a finished draft in the place of `path`, if it has the expected rows in every table."""
    draft.chmod(0o600)
    flush(draft)
    with duckdb.connect(draft, read_only=True) as reopened:
        found = _count(reopened)
    if found != expected or any(Path(f"{each}.wal").exists() for each in (draft, path)):
        raise StoreError(f"the new {path.name} came out incomplete, and was discarded")
    draft.replace(path)
    flush(path.parent)


def _count(database: duckdb.DuckDBPyConnection) -> Counts:
    sql = "SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()"
    return {
        table: database.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0]
        for (table,) in database.execute(sql).fetchall()
    }


@contextmanager
def _locked(folder: Path | str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
