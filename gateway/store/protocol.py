"""The one interface to the store, whichever engine is behind it and whichever process owns it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Row = dict[str, Any]

BATCH_BYTES = 8 << 20


class Store(Protocol):
    """A thread-safe SQL database that raises `StoreError`.

    Statements are written in the dialect that DuckDB and PostgreSQL share, with `?` placeholders.
    A list is one parameter, as in `id = ANY(?)`. Times are epoch seconds, and JSON is text.
    """

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        """Run a statement that returns rows."""

    def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        """Run a statement for its effect."""

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add rows that all have the same keys, skipping any whose primary key is present."""

    def transaction(self, lock: str) -> AbstractContextManager[None]:
        """Make this thread's statements atomic, one holder of `lock` at a time across processes.

        A transaction opened inside another joins it.
        """


def by_bytes(rows: Iterable[Row], extra: str = "") -> Iterator[list[Row]]:
    """Batches of about `BATCH_BYTES`. `extra` is a column that counts bytes yet to be loaded."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum(len(v) if isinstance(v, str | bytes) else 64 for v in row.values())
        if (size := size + (row.get(extra) or 0)) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
