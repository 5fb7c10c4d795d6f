"""Backing a store up and restoring it. A backup is an ordinary DuckDB store."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.config import Config
from gateway.errors import CausewayError, NotFound
from gateway.store import conversion, copying
from gateway.store.connect import open_store
from gateway.store.copying import Progress
from gateway.store.engines import drafts, migrations
from gateway.store.engines.duckdb import DuckStore, format_of
from gateway.store.engines.engine import Batch, Engine
from gateway.store.folder import Folder


def save(store: Engine, file: Path, progress: Progress) -> int:
    """Write a backup, which has its name only once it is known to be whole. Returns its rows."""
    if file.exists():
        raise CausewayError(f"{file} exists already: name a new file for the backup")
    saved = 0

    def count(table: str, rows: int) -> None:
        nonlocal saved
        progress(table, saved := rows)

    with drafts.draft_in(file.parent) as draft:
        drafts.require_room(file.parent.resolve(), store.size(), "the backup")
        counts = copying.into_draft(store.dump(), draft, count)
        drafts.promote(draft, file, counts)
    return saved


def restore(config: Config, file: Path, progress: Progress, *, replace: bool) -> int:
    """Give the configured store all of a backup's rows or none, and return their number."""
    folder = Folder.create(config.data)
    if folder.is_held("serve"):
        raise CausewayError(f"a gateway is serving {folder.root}: stop it before restoring")
    if not file.is_file():
        raise NotFound(f"there is no backup file {file}")
    if (version := format_of(file)) is None:
        raise CausewayError(f"{file} isn't a Causeway backup, or is damaged")
    current = version == migrations.latest()
    if copies := (config.store is None) + (not current):
        drafts.require_room(folder.root, copies * file.stat().st_size, "restoring")
    with _rows(file, folder, current) as rows, open_store(config) as store:
        return copying.copy(rows, store, progress, replace=replace)


@contextmanager
def _rows(file: Path, folder: Folder, current: bool) -> Iterator[Iterator[Batch]]:
    """A backup's rows. One of another format is migrated as a copy, so the file never changes."""
    if current:
        with DuckStore(file, copying.MEMORY_MB, read_only=True) as backup:
            yield backup.dump()
        return
    with drafts.draft_in(folder.root) as draft:
        shutil.copyfile(file, draft)
        with DuckStore(draft, copying.MEMORY_MB) as backup:
            yield conversion.read(backup)
