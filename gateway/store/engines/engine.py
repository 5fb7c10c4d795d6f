"""What a database offers beyond `Store`, to the commands that look after it."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, Protocol

from gateway.errors import StoreError
from gateway.store.protocol import Row, Store

MAX_ROWS = 1_000_000
MAX_SECONDS = 300
DUMP_ROWS = 32
"""Fetched at once. Batches are made from these, by their bytes."""

Batch = tuple[str, list[Row]]
"""A table's name, and some of its rows."""


class Engine(Store, Protocol):
    def read_only(self, sql: str) -> list[Row]:
        """Run an operator's query, which may neither write nor reach files."""

    def dump(self) -> Iterator[Batch]:
        """Every row of every table, as they all stood at one moment."""

    def size(self) -> int:
        """About how many bytes its rows take."""

    def purge(self) -> None:
        """Give up the space of deleted rows, and with it what they said."""

    def close(self) -> None: ...


def result(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[Row]:
    """An operator's rows. Columns that share a name get `_2`, `_3` and so on, so none is lost."""
    if len(rows) > MAX_ROWS:
        raise StoreError(f"the query returns more than {MAX_ROWS:,} rows: add a LIMIT")
    names: list[str] = []
    for column in columns:
        candidates = chain([column], (f"{column}_{number}" for number in count(2)))
        names.append(next(name for name in candidates if name not in names))
    return [dict(zip(names, row, strict=True)) for row in rows]


def is_query(sql: str) -> bool:
    """Whether a statement only reads, and so needs no lock and is safe to repeat."""
    return sql.lstrip("( \n")[:6].upper().startswith(("SELECT", "WITH"))


def to_builtin(value: object) -> object:
    """The encoder hook for values that msgspec doesn't know, such as NumPy's numbers."""
    item = getattr(value, "item", None)
    return item() if item else str(value)
