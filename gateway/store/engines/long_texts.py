"""Keeping long texts out of their rows in DuckDB, as PostgreSQL does by itself.

DuckDB reads a column 2,048 values at a time, so a column of documents takes gigabytes to scan.
A long text's row therefore holds a stub: its first `HEAD` characters, then its MD5. The text is
stored once, in `long_texts`, and empty rows after it keep any 2,048 rows there to a few megabytes.

`DuckStore` makes the stubs as it inserts, and gives back whole texts. SQL sees a stub, which
compares as its text does and has the same `left(column, HEAD)`. To look further, use `whole`.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gateway.store.protocol import Row, Store

TABLE = "long_texts"
COLUMNS = frozenset({"query", "reply", "tool_calls", "text", "reference", "comment"})
"""A column with one of these names, in any table, may hold stubs."""
HEAD = 4000
STUB = HEAD + 32
LONG = 24_000
"""Bytes. A text of up to this size stays in its row."""
BYTES_PER_ROW = 1000

_VIEWS = ("requests", "triplets")
_LOOKS_WITHIN = {*COLUMNS, *_VIEWS, "baseline", "prompt", "select", "from", "columns"}
_LISTING = re.compile(
    rf"\s*+select\s++(?:\*|\w++(?:,\s*+\w++)*+)\s++from\s++({'|'.join(_VIEWS)})"
    r"(?=\s++(?:where|order|limit)\b)",
    re.IGNORECASE,
)

Select = Callable[[str, Sequence[Any]], Sequence[Sequence[Any]]]


def whole(column: str) -> str:
    """SQL for a column's whole text, in a query of few rows."""
    held = f"SELECT held.text FROM {TABLE} held WHERE held.hash = {_hash(column)}"
    return f"coalesce(({held}), {column})" if _may_hold_stubs(column) else column


def satisfies(search: str, *columns: str) -> str:
    """SQL for whether any of the columns has what `search` looks for in `{}`, which it repeats."""
    held = f"SELECT held.hash FROM {TABLE} held WHERE {search.format('held.text')}"
    beyond = (f"{_hash(column)} IN ({held})" for column in filter(_may_hold_stubs, columns))
    return f"({' OR '.join([*map(search.format, columns), *beyond])})"


def md5(column: str) -> str:
    """SQL for the MD5 of a column's whole text."""
    held = f"SELECT held.hash FROM {TABLE} held"
    return f"CASE WHEN {_hash(column)} IN ({held}) THEN {_hash(column)} ELSE md5({column}) END"


def sparing(sql: str) -> str:
    """An operator's query, on stubs if it only lists texts. A view would join every one of them."""
    if not (found := _LISTING.match(sql)):
        return sql
    rest = sql[found.end() :]
    plain = _LOOKS_WITHIN.isdisjoint(re.findall(r"\w+", rest.lower()))
    return f"{found[0]}_with_stubs AS {found[1]}{rest}" if plain else sql


def sweep(store: Store) -> None:
    """Delete the texts that no stub stands for."""
    if not store.query(f"SELECT 1 FROM {TABLE} LIMIT 1"):
        return
    used = " ".join(
        f"EXCEPT SELECT {_hash(column)} FROM {table}"
        for table, names in columns(store).items()
        for column in names
    )
    store.execute(f"DELETE FROM {TABLE} WHERE owner IN (SELECT hash FROM {TABLE} {used})")


def columns(store: Store) -> dict[str, list[str]]:
    """The columns that may hold stubs, by table."""
    sql = """
        SELECT table_name, array_agg(column_name) AS names FROM information_schema.columns
        JOIN information_schema.tables USING (table_catalog, table_schema, table_name)
        WHERE table_type = 'BASE TABLE' AND column_name = ANY(?) AND table_name <> ? GROUP BY 1"""
    return {row["table_name"]: row["names"] for row in store.query(sql, [list(COLUMNS), TABLE])}


def with_stubs(rows: Sequence[Mapping[str, Any]]) -> tuple[list[Mapping[str, Any]], dict[str, str]]:
    """The rows with a stub for each long text, and those texts by their hashes."""
    stubbed, texts = list(rows), dict[str, str]()
    for column in COLUMNS.intersection(rows[0]):
        for index, row in enumerate(stubbed):
            text = row[column]
            if isinstance(text, str) and len(text) > STUB and len(data := text.encode()) > LONG:
                key = hashlib.md5(data, usedforsecurity=False).hexdigest()
                texts[key] = text
                stubbed[index] = {**row, column: text[:HEAD] + key}
    return stubbed, texts


def new_rows(store: Store, texts: Mapping[str, str]) -> list[Row]:
    """The rows of `long_texts` for those of the texts that it lacks."""
    sql = f"SELECT hash FROM {TABLE} WHERE hash = ANY(?)"
    stored = {row["hash"] for row in store.query(sql, [list(texts)])} if texts else ()
    rows: list[Row] = []
    for key, text in texts.items():
        if key not in stored:
            rows.append({"owner": key, "hash": key, "text": text})
            rows += [{"owner": key, "hash": None, "text": None}] * (len(text) // BYTES_PER_ROW)
    return rows


def without_stubs(rows: Sequence[Sequence[Any]], select: Select) -> Sequence[Sequence[Any]]:
    """The rows with each stub's text in its place."""
    stubs = {value for row in rows for value in row if type(value) is str and len(value) == STUB}
    if not stubs:
        return rows
    places = f"SELECT rowid FROM {TABLE} WHERE hash = ANY(?)"  # spares reading every text
    sql = f"SELECT hash, text FROM {TABLE} WHERE rowid IN ({places})"
    texts = {text[:HEAD] + key: text for key, text in select(sql, [[s[HEAD:] for s in stubs]])}
    return [[texts.get(v, v) if type(v) is str else v for v in row] for row in rows]


def _may_hold_stubs(column: str) -> bool:
    return column.rpartition(".")[2] in COLUMNS


def _hash(column: str) -> str:
    return f"CASE WHEN length({column}) = {STUB} THEN right({column}, 32) END"
