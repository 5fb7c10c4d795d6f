"""Rows that wait on disk, so that a file is checked whole before any of it is stored."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

IN_MEMORY_BYTES = 4 << 20


class Spool(Collection[T]):
    """A list that can only be appended to and gone through. Its file has no name."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count = self._end = 0

    def append(self, row: T) -> int:
        """Returns its place, for `at`."""
        if self._file.tell() != (place := self._end):
            self._file.seek(place)
        self._end += self._file.write(pickle.dumps(row))
        self._count += 1
        return place

    def at(self, place: int) -> T:
        self._file.seek(place)
        row: T = pickle.load(self._file)
        return row

    def by(self, key: Callable[[T], Any]) -> Iterator[T]:
        """In sorted order, with only the keys in memory."""
        order = sorted((key(row), place) for place, row in self._placed())
        return (self.at(place) for _, place in order)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, row: object) -> bool:
        return any(row == each for each in self)

    def __iter__(self) -> Iterator[T]:
        return (row for _, row in self._placed())

    def _placed(self) -> Iterator[tuple[int, T]]:
        place = 0
        while place < self._end:
            row, after = self.at(place), self._file.tell()
            yield place, row
            place = after
