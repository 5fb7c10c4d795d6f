"""Read triplets and queries from a file, and name each row that can't be read."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from gateway.errors import CausewayError
from gateway.files import tables, values
from gateway.files.columns import Columns
from gateway.files.values import Scale
from gateway.store.log.imports import Imported

MAX_ROWS = 2_000_000

T = TypeVar("T")
Fields = dict[str, object]


@dataclass(frozen=True)
class Source:
    """A file, with the `--column` and `--encoding` options that say how to read it."""

    path: Path
    columns: Sequence[str] = ()
    encoding: str = "utf-8"


@dataclass
class Reading(Generic[T]):
    """The good rows in order, and the place and reason of each bad one."""

    path: Path
    rows: list[T] = field(default_factory=list)
    faults: list[tuple[str, str]] = field(default_factory=list)

    def complete(self, advice: str = "") -> list[T]:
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


def read_triplets(source: Source, scale: Scale) -> Reading[Imported]:
    def triplet(fields: Fields) -> Imported:
        if "prompt" not in fields:
            raise ValueError("it ends before the prompt")
        return Imported(
            query=required(fields, "query"),
            prompt=sys.intern(values.text(fields["prompt"], "prompt")),
            outcome=values.outcome(fields.get("outcome"), scale),
            model=values.text(fields.get("model"), "model").strip(),
            reference=_optional(fields, "reference"),
        )

    return read(source, triplet, ("query", "prompt", "outcome"), ("model", "reference"))


def read_queries(source: Source) -> list[str]:
    return read(source, lambda fields: required(fields, "query"), ("query",)).complete()


def read(
    source: Source,
    convert: Callable[[Fields], T],
    needed: Sequence[str],
    optional: Sequence[str] = (),
) -> Reading[T]:
    """`convert` raises `ValueError` for a bad row."""
    columns = Columns(needed, optional, source.columns)
    reading: Reading[T] = Reading(source.path)
    for count, row in enumerate(tables.read(source.path, columns.is_header, source.encoding), 1):
        if count > MAX_ROWS:
            raise CausewayError(f"{source.path} has more than {MAX_ROWS:,} rows; split it")
        try:
            reading.rows.append(convert(_fields(row, columns)))
        except ValueError as error:
            reading.faults.append((row.place, str(error)))
    if not reading.rows and not reading.faults:
        raise CausewayError(f"{source.path} has no rows under a header of {', '.join(needed)}")
    return reading


def required(fields: Fields, name: str) -> str:
    if (found := _optional(fields, name)) is None:
        raise ValueError(f"the {name} is empty")
    return found


def _optional(fields: Fields, name: str) -> str | None:
    return None if values.is_blank(fields.get(name)) else values.text(fields[name], name)


def _fields(row: tables.Row, columns: Columns) -> Fields:
    """A column of its own beats what the messages say. Responses calls its messages `input`."""
    if row.fault:
        raise ValueError(row.fault)
    layout = columns.locate(row.names)
    fields = {name: row.values[i] for name, i in layout.items() if i < len(row.values)}
    messages = fields.pop("query" if isinstance(fields.get("query"), list) else "messages", None)
    if not values.is_blank(messages) and not {"query", "prompt"} <= fields.keys():
        prompt, query = values.chat(messages)
        return {"prompt": prompt, "query": query} | fields
    return fields
