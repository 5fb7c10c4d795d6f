"""A gateway's short memory: what one of its workers posts, all can read at once."""

import fcntl
import hashlib
import mmap
import os
import struct
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

SIZE = 64 << 20
KEY_BYTES = 12

_ENTRY = struct.Struct(f"{KEY_BYTES}sIQQ")  # key, value's length and position, the entry before
_LONGEST_CHAIN = 4096
_DICT_ENTRY_BYTES = 160

Key = tuple[str, ...]
_Posts = tuple[bytes, "_Posts | None"]


class Board(Protocol):
    """Used only inside `with board:`, which keeps the other workers out."""

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def post(self, keys: Sequence[Key], value: bytes) -> None:
        """Add one value under several keys."""

    def read(self, key: Key) -> Iterator[bytes]:
        """The values under a key, newest first."""


class PrivateBoard:
    """For a gateway of one worker, which needs no lock and can use Python's own hash.

    It has two generations: when the young one has half the room, the old one is dropped whole.
    """

    def __init__(self) -> None:
        self._young: dict[int, _Posts] = {}
        self._old: dict[int, _Posts] = {}
        self._used = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def post(self, keys: Sequence[Key], value: bytes) -> None:
        if self._used > SIZE // 2:
            self._old, self._young, self._used = self._young, {}, 0
        self._used += len(value) + len(keys) * _DICT_ENTRY_BYTES
        young = self._young
        for key in map(hash, keys):
            young[key] = value, young.get(key)

    def read(self, key: Key) -> Iterator[bytes]:
        for generation in (self._young, self._old):
            posts = generation.get(hash(key))
            while posts:
                value, posts = posts
                yield value


def _digest(texts: Key) -> bytes:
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

    def __enter__(self) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN)

    def post(self, keys: Sequence[Key], value: bytes) -> None:
        ring, buckets = self._ring, self._buckets
        start = self._reserve(len(value) + len(keys) * _ENTRY.size)
        offset = start % len(ring)
        ring[offset : offset + len(value)] = value
        position = start + len(value)
        for key in map(_digest, keys):
            bucket = int.from_bytes(key) % len(buckets)
            _ENTRY.pack_into(ring, position % len(ring), key, len(value), start, buckets[bucket])
            buckets[bucket] = position
            position += _ENTRY.size

    def read(self, key: Key) -> Iterator[bytes]:
        ring, wanted = self._ring, _digest(key)
        oldest = self._end[0] - len(ring)
        position = self._buckets[int.from_bytes(wanted) % len(self._buckets)]
        for _ in range(_LONGEST_CHAIN):
            if position <= max(oldest, 0):
                break
            found, length, start, position = _ENTRY.unpack_from(ring, position % len(ring))
            if found == wanted and start >= oldest:
                yield bytes(ring[start % len(ring) :][:length])

    def _reserve(self, length: int) -> int:
        """The position of that many bytes in one piece."""
        start = self._end[0]
        if length > (room := len(self._ring) - start % len(self._ring)):
            start += room
        self._end[0] = start + length
        return start
