"""Read triplets or queries from a file, and name each row that can't be read."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from gateway.errors import CausewayError
from gateway.files import chats, spreadsheets, tables, values
from gateway.files.columns import IN_QUERY_FILES, Columns
from gateway.files.spool import Spool
from gateway.files.tables import InputFile
from gateway.files.values import Scale
from gateway.store.log.imports import Imported

MAX_ROWS = 2_000_000

T = TypeVar("T")
Fields = dict[str, object]


@dataclass
class Reading(Generic[T]):
    """The good rows in order, and the place and reason of each bad one."""

    path: Path
    rows: Spool[T] = field(default_factory=Spool)
    faults: list[tuple[str, str]] = field(default_factory=list)
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    """The same of each row that plainly isn't data."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The columns that each field was read from."""
    unused: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, place: str) -> Iterator[None]:
        """A `ValueError` inside it is that row's fault."""
        try:
            yield
        except ValueError as error:
            self.faults.append((place, sys.intern(str(error))))

    @property
    def skipped(self) -> list[str]:
        return [f"{place}: {reason}" for place, reason in (*self.passed_over, *self.faults)]

    @property
    def account(self) -> str:
        """Which column was taken for what, since a file may have several that would do."""
        taken = (f"{name} from {', '.join(found)}" for name, found in self.columns.items())
        unused = f" Not used: {', '.join(self.unused[:12])}." if self.unused else ""
        return f"Read {'; '.join(taken)}.{unused}"

    def accepted(self, *, skip_bad: bool) -> Spool[T]:
        if skip_bad and self.rows:
            return self.rows
        return self.complete("Nothing was stored; --skip-bad takes the rest." if self.rows else "")

    def complete(self, advice: str = "") -> Spool[T]:
        """The rows, unless any was bad."""
        if not self.faults:
            return self.rows
        places: dict[str, list[str]] = {}
        for place, reason in self.faults:
            places.setdefault(reason, []).append(place)
        if len(places) == 1 and len(self.faults) > 1 and not self.rows:
            raise CausewayError(f"no row of {self.path} can be read: {reason}")
        named = [f"{', '.join(where[:5])}: {reason}" for reason, where in places.items()]
        total = len(self.faults) + len(self.rows)
        summary = f"{len(self.faults):,} of the {total:,} rows of {self.path} can't be read"
        raise CausewayError(f"{summary}. {'. '.join(named[:5])}. {advice}".strip())


def read_triplets(
    source: InputFile, scale: Scale, baseline: str | None = None
) -> Reading[Imported]:
    """`baseline` is every row's prompt in a file where no row states one."""
    stated: set[bool] = set()

    def triplet(fields: Fields) -> Imported:
        stated.add("prompt" in fields)
        if (prompt := fields.get("prompt", baseline)) is None and "prompt" not in fields:
            raise ValueError("it has no prompt; --baseline gives one to a file that has none")
        return Imported(
            query=_query(fields),
            prompt=sys.intern(values.text(prompt, "prompt")),
            outcome=values.outcome(fields.get("outcome"), scale),
            model=values.text(fields.get("model"), "model").strip(),
            reference=values.reference(fields.get("reference")),
        )

    columns = Columns(("query", "outcome"), ("prompt", "model", "reference"), source.columns)
    reading = _read(source, columns, triplet)
    return read_triplets(source, scale) if baseline is not None and len(stated) > 1 else reading


def read_queries(source: InputFile) -> Reading[str]:
    return _read(source, Columns(("query",), (), source.columns, IN_QUERY_FILES), _query)


def rows_of(source: InputFile, columns: Columns, reading: Reading[T]) -> Iterator[tables.Row]:
    """The rows that have values. The rest go to the reading."""
    count = 0
    for row in tables.read(source, columns):
        if (count := count + (not row.harmless)) > MAX_ROWS:
            raise CausewayError(f"{source.path} has more than {MAX_ROWS:,} rows; split it")
        if row.fault:
            (reading.passed_over if row.harmless else reading.faults).append((row.place, row.fault))
        else:
            yield row
    if not count:
        needed = ", ".join(columns.required)
        raise CausewayError(f"{source.path} has no rows under a header of {needed}")


def _read(source: InputFile, columns: Columns, convert: Callable[[Fields], T]) -> Reading[T]:
    """`convert` raises `ValueError` for a bad row."""
    reading: Reading[T] = Reading(source.path)
    for row in rows_of(source, columns, reading):
        with reading.attempt(row.place):
            reading.rows.append(convert(_fields(row, columns)))
    reading.columns = columns.taken()
    reading.unused = reading.columns.pop("", [])
    return reading


def _query(fields: Fields) -> str:
    if values.is_blank(fields.get("query")):
        raise ValueError("the query is empty")
    return values.text(fields["query"], "query")


def _fields(row: tables.Row, columns: Columns) -> Fields:
    """A column of its own beats what the messages say. Many logs call their messages `input`."""
    layout = columns.locate(row.names)
    fields = {f: values.checked(row.values[i]) for f, i in layout.items() if i < len(row.values)}
    misplaced = row.names != spreadsheets.COLUMNS and chats.holds_messages(fields.get("query"))
    messages = fields.pop("query" if misplaced else "messages", None)
    if not values.is_blank(messages) and not {"query", "prompt"} <= fields.keys():
        return {**chats.parts(messages), **fields}
    return fields
