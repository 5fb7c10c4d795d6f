"""A gateway's short memory: what one of its workers posts, all can read at once."""

import fcntl
import hashlib
import mmap
import os
import struct
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from gateway.proxy.recent import Recent

SIZE = 64 << 20
KEY_BYTES = 12

_ENTRY = struct.Struct(f"{KEY_BYTES}sIQQ")  # key, value's length and position, the entry before
_LONGEST_CHAIN = 64
_DICT_ENTRY_BYTES = 110

Key = tuple[str, ...]


class Board(Protocol):
    def post(self, keys: Sequence[Key], value: bytes) -> None:
        """Put one value under several keys."""

    def read(self, keys: Sequence[Key]) -> bytes | None:
        """The newest value under the first of these keys that has one."""


class PrivateBoard:
    """For a gateway of one worker, which needs no lock and can use Python's own hash."""

    def __init__(self) -> None:
        self._posts: Recent[bytes] = Recent(SIZE)

    def post(self, keys: Sequence[Key], value: bytes) -> None:
        size = _DICT_ENTRY_BYTES + len(value) // len(keys)
        for key in map(hash, keys):
            self._posts.put(key, value, size)

    def read(self, keys: Sequence[Key]) -> bytes | None:
        return next(filter(None, map(self._posts.get, map(hash, keys))), None)


def digest(texts: Key) -> bytes:
    """A hash that is the same in every process."""
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.blake2b(joined, digest_size=KEY_BYTES).digest()


def create(size: int = SIZE) -> int:
    """An empty `SharedBoard`, as a nameless file's descriptor. Only pages in use take memory."""
    if sys.platform == "linux":
        descriptor = os.memfd_create("causeway-board")
    else:
        descriptor, path = tempfile.mkstemp()
        Path(path).unlink()
    os.ftruncate(descriptor, size)
    return descriptor


class SharedBoard:
    """For one thread in each process. A process that is killed leaves it whole and unlocked.

    Entries are appended to a ring, so the oldest are overwritten first. A table of buckets points
    to the newest entry for each hash, and every entry to the one before it. Positions only grow,
    which tells a live entry from one that the ring has passed over.
    """

    def __init__(self, descriptor: int) -> None:
        """Open the board that `create` made, which it will close."""
        self._file = descriptor
        weakref.finalize(self, os.close, self._file)
        memory = memoryview(mmap.mmap(self._file, 0))
        table = len(memory) // 16
        self._end, self._buckets = memory[:8].cast("Q"), memory[8:table].cast("Q")
        self._ring = memory[table:]

    def post(self, keys: Sequence[Key], value: bytes) -> None:
        ring, buckets = self._ring, self._buckets
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            start = self._reserve(len(value) + len(keys) * _ENTRY.size)
            offset = start % len(ring)
            ring[offset : offset + len(value)] = value
            position = start + len(value)
            for key in map(digest, keys):
                bucket = int.from_bytes(key) % len(buckets)
                _ENTRY.pack_into(
                    ring, position % len(ring), key, len(value), start, buckets[bucket]
                )
                buckets[bucket] = position
                position += _ENTRY.size
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)

    def read(self, keys: Sequence[Key]) -> bytes | None:
        fcntl.lockf(self._file, fcntl.LOCK_SH)
        try:
            return next(filter(None, map(self._newest, map(digest, keys))), None)
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)

    def _reserve(self, length: int) -> int:
        """The position of that many bytes in one piece."""
        start = self._end[0]
        if length > (room := len(self._ring) - start % len(self._ring)):
            start += room
        self._end[0] = start + length
        return start

    def _newest(self, wanted: bytes) -> bytes | None:
        ring = self._ring
        oldest = self._end[0] - len(ring)
        position = self._buckets[int.from_bytes(wanted) % len(self._buckets)]
        for _ in range(_LONGEST_CHAIN):
            if position <= max(oldest, 0):
                break
            key, length, start, position = _ENTRY.unpack_from(ring, position % len(ring))
            if key == wanted and start >= oldest:
                return bytes(ring[start % len(ring) :][:length])
        return None
