"""Rows that wait on disk, so that a file is checked whole before any of it is stored."""

import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

IN_MEMORY_BYTES = 4 << 20


class Spool(Collection[T]):
    """A list that can only be appended to and read. Its file has no name."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = array("q", [0])

    def append(self, row: T) -> None:
        if self._file.tell() != (end := self._offsets[-1]):
            self._file.seek(end)
        self._offsets.append(end + self._file.write(pickle.dumps(row)))

    def by(self, key: Callable[[T], Any]) -> Iterator[T]:
        """In sorted order, with only the keys in memory."""
        return (self[n] for n in sorted(range(len(self)), key=lambda n: key(self[n])))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> T:
        self._file.seek(start := self._offsets[index])
        row: T = pickle.loads(self._file.read(self._offsets[index + 1] - start))
        return row

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, row: object) -> bool:
        return any(row == each for each in self)
