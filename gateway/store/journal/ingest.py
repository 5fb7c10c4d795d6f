"""Reading the journal into the store, each record exactly once."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gateway.config import Config
from gateway.errors import StoreError, StoreUnavailable
from gateway.store.folder import Folder, flush
from gateway.store.journal import appending, gaps, segments
from gateway.store.journal.appending import Gap, Record
from gateway.store.journal.segments import Reading
from gateway.store.log import feedback, requests, texts
from gateway.store.protocol import Store
from gateway.store.records import Feedback, Request

log = logging.getLogger(__name__)


class _Rehearsed(Exception):
    """Rolls back a transaction whose only purpose was to see whether it would work."""


class Ingest:
    """Run by whoever holds the folder's `store` lock.

    A batch of rows and the position that it reaches are committed together, so after a crash at
    any point the next reading starts at the first record that the store doesn't have.
    """

    def __init__(self, store: Store, config: Config, folder: Folder) -> None:
        self._store, self._config, self._folder = store, config, folder
        self._lock = threading.Lock()
        self._positions: dict[str, int] = {}

    def catch_up(self) -> None:
        """Store everything that was journaled before this call."""
        with self._lock:
            paths = sorted(self._folder.journal.glob(f"*{appending.SUFFIX}"))
            try:
                for path in paths:
                    self._read_in(path)
            except StoreError:
                self._positions.clear()  # A commit that seemed to fail may have happened.
                for path in filter(Path.exists, paths):
                    flush(path)  # For now, the journal is the only copy.
                raise
            except OSError as error:
                raise StoreUnavailable(f"the journal can't be read in: {error}") from error
            feedback.settle(self._store, self._config)

    def _read_in(self, path: Path) -> None:
        size = path.stat().st_size
        while True:
            position = self._position(path.name)
            reading = segments.read(path, position)
            if reading.position > position:
                self._keep(path, reading)
            if reading.finished:
                return self._remove(path)
            if reading.position == position or reading.position >= size:
                return None

    def _position(self, name: str) -> int:
        if name not in self._positions:
            with self._store.transaction("log"):
                rows = self._store.query("SELECT position FROM segments WHERE name = ?", [name])
            self._positions[name] = rows[0]["position"] if rows else 0
        return self._positions[name]

    def _keep(self, path: Path, reading: Reading) -> None:
        lost = [self._set_aside(path, data, "the journal was damaged") for data in reading.damaged]
        records = [*reading.records, *lost]
        try:
            self._commit(path.name, reading.position, records)
        except StoreUnavailable:
            raise
        except StoreError:
            self._commit(path.name, reading.position, self._acceptable(path, records))

    def _commit(self, name: str, position: int, records: Sequence[Record]) -> None:
        with self._store.transaction("log"):
            self._add(records)
            if self._positions[name]:
                sql = "UPDATE segments SET position = ? WHERE name = ?"
            else:
                sql = "INSERT INTO segments (position, name) VALUES (?, ?)"
            self._store.execute(sql, [position, name])
        self._positions[name] = position

    def _add(self, records: Sequence[Record]) -> None:
        requests.add(self._store, [record for record in records if isinstance(record, Request)])
        feedback.receive(self._store, [item for item in records if isinstance(item, Feedback)])
        gaps.add(self._store, [record for record in records if isinstance(record, Gap)])

    def _acceptable(self, path: Path, records: Sequence[Record]) -> list[Record]:
        """The records, with a gap in place of each that the store refuses, found by halving."""
        try:
            with suppress(_Rehearsed), self._store.transaction("log"):
                self._add(records)
                raise _Rehearsed
        except StoreUnavailable:
            raise
        except StoreError as error:
            if len(records) == 1:
                # Only the kind of error is kept: the rest of the message may quote the row.
                cause = f"the store refused it ({type(error.__cause__ or error).__name__})"
                return [self._set_aside(path, appending.encode(records[0]), cause)]
            half = len(records) // 2
            return self._acceptable(path, records[:half]) + self._acceptable(path, records[half:])
        return list(records)

    def _set_aside(self, path: Path, data: bytes, cause: str) -> Gap:
        """Keep the bytes as a segment of their own, which can be moved back into the journal."""
        name = f"{path.stem}-{texts.digest(data.hex())[:12]}"
        self._folder.set_aside.mkdir(exist_ok=True, mode=0o700)
        (self._folder.set_aside / f"{name}{appending.SUFFIX}").write_bytes(data)
        log.error("record %s was set aside: %s", name, cause)
        now = time.time()
        return Gap(name, now, now, 1, cause)

    def _remove(self, path: Path) -> None:
        """The position outlives the file, or a crash could have the file read twice."""
        path.unlink()
        flush(path.parent)
        self._store.execute("DELETE FROM segments WHERE name = ?", [path.name])
        del self._positions[path.name]
