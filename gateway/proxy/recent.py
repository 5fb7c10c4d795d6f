"""A cache with a size in bytes, whose hit costs one dictionary lookup."""

from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class Recent(Generic[V]):
    """Two generations: when the young one has half the room, the old one is dropped whole.

    Reading doesn't refresh an entry; put it again to keep it.
    """

    def __init__(self, max_bytes: int) -> None:
        self._generation_bytes = max_bytes // 2
        self._used = 0
        self._young: dict[Hashable, V] = {}
        self._old: dict[Hashable, V] = {}

    def get(self, key: Hashable) -> V | None:
        return self._young.get(key) or self._old.get(key)

    def put(self, key: Hashable, value: V, size: int) -> None:
        """`size` is the memory that the key and value keep alive."""
        if self._used + size > self._generation_bytes:
            self._old, self._young, self._used = self._young, {}, 0
        self._young[key] = value
        self._used += size
