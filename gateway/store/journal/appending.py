"""The append-only files between the request path and the store.

A journal is a folder of segments, and each proxy process writes its own. A segment is a run of
frames: length, CRC-32, then one record in MessagePack. Its writer holds a lock on it, so a reader
can tell a frame that is still being written from one that a crash has torn.
"""

import errno
import fcntl
import logging
import os
import secrets
import struct
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gateway.store.journal import reserve
from gateway.store.journal.redaction import Scrub
from gateway.store.records import Feedback, Request

log = logging.getLogger(__name__)

SUFFIX = ".segment"
HEADER = struct.Struct("<II")
SEGMENT_SECONDS = 5.0
SLOW_TO_SCRUB, SLOW_TO_WRITE = 16 << 10, 1 << 20  # bytes
HELD_BYTES = 128 << 20
"""Requests that the disk refuses wait in memory, up to this size."""


class Gap(msgspec.Struct, tag="gap"):
    """Records that couldn't be kept."""

    id: str
    started_at: float
    ended_at: float
    records: int
    cause: str


Record = Request | Feedback | Gap


class Journal:
    """Appends with one `write` a record, which the kernel keeps even if the process is killed.

    A segment is closed after `SEGMENT_SECONDS`, so that the keeper can delete it. `scrub` is
    applied to each record before any of it reaches the disk.
    """

    def __init__(self, folder: Path, scrub: Scrub | None = None) -> None:
        self.folder = folder
        self.refused = 0
        self._scrub = scrub
        self._lock = threading.Lock()
        self._file: int | None = None
        self._size = 0
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        self._gap: Gap | None = None
        self._timer: threading.Timer | None = None

    def append(self, record: Request | Feedback) -> bool:
        """Whether the record was kept. Feedback is never held, since its sender can try again."""
        frame = encode(self._scrub(record) if self._scrub else record)
        with self._lock:
            if self._timer is None:
                self._close_later()
            try:
                self._write(frame)
            except OSError as error:
                self.refused += 1
                return isinstance(record, Request) and self._hold(frame, error)
        return True

    def is_slow(self, record: Request) -> bool:
        """Whether appending it would hold up an event loop for more than a few milliseconds."""
        size = len(record.body) + len(record.baseline) + len(record.reply)
        return size > (SLOW_TO_SCRUB if self._scrub else SLOW_TO_WRITE)

    def close(self) -> None:
        """End the current segment. A later `append` starts another."""
        with suppress(OSError):
            while self._catch_up():
                pass
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None
            if self._file is not None:
                os.close(self._file)
                self._file = None
            if self._held or self._gap:
                self._close_later()

    def _write(self, frame: bytes) -> None:
        """On a full disk, the room comes out of the reserve for as long as that lasts."""
        while True:
            try:
                return self._write_once(frame)
            except OSError as error:
                full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                if not (full and reserve.release(self.folder, len(frame))):
                    raise

    def _write_once(self, frame: bytes) -> None:
        """Write all of the frame or none of it."""
        if self._file is None:
            self._file, self._size = _create(self.folder), 0
        try:
            written = os.write(self._file, frame)
            while written < len(frame):
                written += os.write(self._file, frame[written:])
        except OSError:
            os.ftruncate(self._file, self._size)
            raise
        self._size += written

    def _hold(self, frame: bytes, error: OSError) -> bool:
        """Whether there was room for it. If not, it is counted into the gap."""
        if self._held_bytes + len(frame) <= HELD_BYTES:
            if not self._held:
                log.error("the log is waiting in memory, and ends with this process: %s", error)
            self._held.append(frame)
            self._held_bytes += len(frame)
            return True
        now = time.time()
        if self._gap is None:
            log.error("requests are being served but not logged: %s", error)
            self._gap = Gap(secrets.token_hex(8), now, now, 0, error.strerror or str(error))
        self._gap.ended_at = now
        self._gap.records += 1
        return False

    def _catch_up(self) -> bool:
        """Write one held record, so that appends get their turn, and at last the gap, if any."""
        with self._lock:
            if self._held:
                self._write(self._held[0])
                self._held_bytes -= len(self._held.popleft())
                return True
            if self._gap is not None:
                self._write(encode(self._gap))
                log.warning("%d records were lost: %s", self._gap.records, self._gap.cause)
                self._gap = None
            return False

    def _close_later(self) -> None:
        self._timer = threading.Timer(SEGMENT_SECONDS, self.close)
        self._timer.daemon = True
        self._timer.start()


def encode(record: Record) -> bytes:
    try:
        payload = msgspec.msgpack.encode(record)
    except (UnicodeEncodeError, OverflowError):
        fields = {name: _storable(value) for name, value in msgspec.structs.asdict(record).items()}
        payload = msgspec.msgpack.encode(type(record)(**fields))
    return HEADER.pack(len(payload), zlib.crc32(payload)) + payload


def _storable(value: Any) -> Any:
    """JSON can carry half a surrogate pair, or a count beyond 64 bits. The store can't."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return None if isinstance(value, int) and value.bit_length() > 63 else value


def _create(folder: Path) -> int:
    """A new segment, which is locked before it has a name that a reader would open."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    path = folder / f"{time.time_ns():x}-{secrets.token_hex(4)}"
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        path.rename(path.with_suffix(SUFFIX))
    except OSError:
        os.close(file)
        path.unlink()
        raise
    return file
