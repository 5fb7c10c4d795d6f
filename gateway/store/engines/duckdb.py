"""The default engine: one DuckDB file, which only one process may have open."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, Self

import duckdb
import msgspec
from duckdb import DuckDBPyConnection as Cursor

from gateway.errors import CausewayError, StoreError, StoreUnavailable
from gateway.store.engines import drafts, long_texts, migrations, readonly
from gateway.store.engines.engine import (
    DUMP_ROWS,
    MAX_ROWS,
    MAX_SECONDS,
    Batch,
    is_query,
    result,
    to_builtin,
)
from gateway.store.protocol import Row, by_bytes

BLOCK = 32 << 10
"""Bytes. With DuckDB's usual 256 KiB, a small store is mostly empty blocks."""

KEY_BYTES = 400
"""Allowed for each row with a primary key, on top of the memory limit: an index can't spill."""

Values = Sequence[Sequence[Any]]

# Failures of the disk or the database, as opposed to those of one statement.
_OUTAGES = (
    duckdb.ConnectionException,
    duckdb.FatalException,
    duckdb.IOException,
    duckdb.TransactionException,
)
_SEALED = (
    ("enable_external_access", False),
    ("autoinstall_known_extensions", False),
    ("python_enable_replacements", False),
)


class _Transaction(threading.local):
    cursor: Cursor | None = None


@dataclass(frozen=True)
class _Table:
    types: dict[str, str]
    keyed: bool


class DuckStore:
    """Readers run side by side. Writers take turns, so that no transaction meets a conflict."""

    def __init__(self, path: Path | str, memory_mb: int = 384, *, read_only: bool = False) -> None:
        self.path = Path(path)
        self._memory_mb, self._read_only = memory_mb, read_only
        self._keys = 0
        self._writing = threading.RLock()
        self._idle = threading.Condition()
        self._cursors = 0
        self._transaction = _Transaction()
        self._tables: dict[str, _Table] = {}
        self._database = self._connect()
        try:
            migrations.migrate(self, "duckdb")
        except CausewayError:
            self._database.execute("PRAGMA disable_checkpoint_on_shutdown").close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._writing, _translated():
            self._database.close()

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        with self._cursor() if is_query(sql) else self._writer() as cursor:
            return _rows(cursor, cursor.execute(sql, _bindable(params)).fetchall(), cursor)

    def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        with self._writer() as cursor:
            cursor.execute(sql, _bindable(params))

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if not rows:
            return
        with _translated():
            stubbed, texts = long_texts.with_stubs(rows)
        with self.transaction(long_texts.TABLE) if texts else nullcontext():
            for batch in by_bytes(long_texts.new_rows(self, texts)):
                self._insert(long_texts.TABLE, batch)
            self._insert(table, stubbed)

    def _insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        shape = self._table(table)
        if unknown := rows[0].keys() - shape.types.keys():
            raise StoreError(f"{table} has no column {min(unknown)}")
        with _translated():
            columns = {
                name: _column(shape.types[name], [row[name] for row in rows], first=not index)
                for index, name in enumerate(rows[0])
            }
        values = ", ".join(f'{sql} AS "{name}"' for name, (sql, _) in columns.items())
        verb = "INSERT OR IGNORE" if shape.keyed else "INSERT"
        sql = f"{verb} INTO {table} BY NAME SELECT {values}"
        with self._writer() as cursor:
            [(added,)] = cursor.execute(sql, _bindable([p for _, p in columns.values()])).fetchall()
            if shape.keyed:
                self._allow_for(self._keys + added, cursor)

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        if self._transaction.cursor is not None:
            yield
            return
        with self._writing, self._borrow() as cursor:
            self._transaction.cursor = cursor
            try:
                self.execute("BEGIN")
                yield
                self.execute("COMMIT")
            finally:
                self._transaction.cursor = None  # Closing the cursor rolls back.

    def read_only(self, sql: str, abandoned: Callable[[], bool] = lambda: False) -> list[Row]:
        with self._cursor() as cursor:
            cursor.execute("BEGIN TRANSACTION READ ONLY")
            [(tree,)] = cursor.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
            readonly.check_syntax_tree(tree)
            try:
                with _interrupting(cursor, abandoned):
                    values = cursor.execute(long_texts.sparing(sql)).fetchmany(MAX_ROWS + 1)
            except duckdb.TransactionException:
                raise StoreError(readonly.ONE_SELECT) from None
            except duckdb.InterruptException:
                raise StoreError(f"the query was stopped after {MAX_SECONDS} s") from None
            names = [column[0] for column in cursor.description]
            return result(names, _plain(cursor, values, cursor))

    def dump(self, leaving_out: Collection[str] = ()) -> Iterator[Batch]:
        tables = [t for t in migrations.tables(self) if t not in (long_texts.TABLE, *leaving_out)]
        with ExitStack() as borrowed, _translated():
            with self._writing:  # So that both cursors see the same moment.
                cursor, lookups = (borrowed.enter_context(self._borrow()) for _ in range(2))
                for each in (cursor, lookups):
                    each.execute("BEGIN TRANSACTION READ ONLY; FROM schema_version").fetchall()
            for table in tables:
                cursor.execute(f"SELECT * FROM {table}")
                pages = iter(lambda: _rows(cursor, cursor.fetchmany(DUMP_ROWS), lookups), [])
                for rows in by_bytes(chain.from_iterable(pages)):
                    yield table, rows

    def size(self) -> int:
        [row] = self.query("SELECT used_blocks * block_size AS used FROM pragma_database_size()")
        log = Path(f"{self.path}.wal")
        return int(row["used"]) + (log.stat().st_size if log.exists() else 0)

    def purge(self) -> None:
        """Write the file afresh. DuckDB only marks rows deleted, and never clears a free block."""
        with drafts.draft_in(self.path.parent) as draft, self._closed() as counts:
            settings = {"memory_limit": self._memory, "temp_directory": f"{draft}.tmp"}
            with duckdb.connect(config={**settings, "threads": 1}) as copier:
                copier.execute(
                    f"""ATTACH {_literal(self.path)} AS old (READ_ONLY);
                        ATTACH {_literal(draft)} AS fresh
                            (BLOCK_SIZE {BLOCK}, RECOVERY_MODE no_wal_writes);
                        COPY FROM DATABASE old TO fresh;
                        CHECKPOINT fresh"""
                )
            drafts.promote(draft, self.path, counts)

    def finish(self) -> drafts.Counts:
        """Close a store that is a draft, and return what it must hold to be promoted."""
        with self._writing, _translated():
            return drafts.finish(self._database)

    def replace_with(self, draft: Path, counts: drafts.Counts) -> None:
        with self._closed():
            drafts.promote(draft, self.path, counts)

    def reopen(self) -> None:
        """DuckDB refuses every statement after a failed checkpoint, until it is opened again."""
        self.close()
        self._database = self._connect()

    def allow_memory(self, at_least_mb: int) -> None:
        """Raise the memory limit until the file is next opened."""
        self.execute(f"SET GLOBAL memory_limit = '{max(self._memory_mb, at_least_mb)}MiB'")

    def _connect(self) -> Cursor:
        settings: dict[str, Any] = {
            "memory_limit": self._memory,
            "threads": min(4, os.cpu_count() or 1),
            "checkpoint_threshold": "64MiB",  # Each checkpoint compresses the newest rows again.
            "allocator_bulk_deallocation_flush_threshold": "16MiB",
            **dict(_SEALED),
        }
        with _translated():
            if not self.path.exists():  # A crash while it is created mustn't leave half a file.
                with drafts.draft_in(self.path.parent) as draft:
                    empty = duckdb.connect(draft, config={"default_block_size": BLOCK})
                    drafts.promote(draft, self.path, drafts.finish(empty))
            database = duckdb.connect(self.path, self._read_only, settings)
            database.execute("SET GLOBAL TimeZone = 'UTC'")
            keyed = "SELECT sum(estimated_size) FROM duckdb_tables() WHERE has_primary_key"
            [(keys,)] = database.execute(keyed).fetchall()
            self._allow_for(keys or 0, database)
            return database

    @property
    def _memory(self) -> str:
        return f"{self._memory_mb + (self._keys * KEY_BYTES >> 20)}MiB"

    def _allow_for(self, keys: int, cursor: Cursor) -> None:
        before, self._keys = self._memory, keys
        if self._memory != before:
            cursor.execute(f"SET GLOBAL memory_limit = '{self._memory}'")

    def _table(self, name: str) -> _Table:
        if name not in self._tables:
            columns = self.query("SELECT name, type, pk FROM pragma_table_info(?)", [name])
            types = {column["name"]: column["type"] for column in columns}
            self._tables[name] = _Table(types, any(column["pk"] for column in columns))
        return self._tables[name]

    @contextmanager
    def _closed(self) -> Iterator[drafts.Counts]:
        """Close the file for the block, once nobody is using it. Gives what it holds."""
        with self._writing, self._idle, _translated():
            self._idle.wait_for(lambda: self._cursors == 0)
            try:
                yield drafts.finish(self._database)
            finally:
                self._database = self._connect()

    @contextmanager
    def _writer(self) -> Iterator[Cursor]:
        with self._writing, self._cursor() as cursor:
            yield cursor

    @contextmanager
    def _cursor(self) -> Iterator[Cursor]:
        """This thread's transaction, or else a cursor for one statement."""
        with _translated():
            if self._transaction.cursor is not None:
                yield self._transaction.cursor
            else:
                with self._borrow() as cursor:
                    yield cursor

    @contextmanager
    def _borrow(self) -> Iterator[Cursor]:
        with self._idle, _translated():
            cursor = self._database.cursor()
            self._cursors += 1
        try:
            yield cursor
        finally:
            cursor.close()
            with self._idle:
                self._cursors -= 1
                self._idle.notify_all()


def format_of(path: Path) -> int | None:
    """The format version of a file that nobody is writing to, if it is a store of Causeway's."""
    try:
        with duckdb.connect(path, read_only=True, config=dict(_SEALED)) as database:
            [(version,)] = database.execute("SELECT max(version) FROM schema_version").fetchall()
    except duckdb.Error:
        return None
    return int(version) if version else None


def _column(kind: str, values: list[Any], *, first: bool) -> tuple[str, Any]:
    """A column's SQL and its one parameter, since binding value by value is far slower.

    A value that every row shares goes once, and others as a JSON array.
    The `first` column is always an array where there are several rows, so that they all appear.
    """
    if values.count(value := values[0]) == len(values) and (len(values) == 1 or not first):
        return "?", value if kind == "BLOB" else msgspec.json.decode(_json(value))
    unpacked = f"""unnest(from_json_strict(?, '["{"VARCHAR" if kind == "BLOB" else kind}"]'))"""
    return f"from_base64({unpacked})" if kind == "BLOB" else unpacked, _json(values).decode()


def _json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=to_builtin)


def _bindable(params: Sequence[Any]) -> list[Any]:
    return [to_builtin(value) if hasattr(value, "item") else value for value in params]


def _rows(cursor: Cursor, values: Values, lookups: Cursor) -> list[Row]:
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in _plain(cursor, values, lookups)]


def _plain(cursor: Cursor, values: Values, lookups: Cursor) -> Values:
    """The values as PostgreSQL gives them: decimals as floats, and long texts whole."""
    if any(str(column[1]).startswith("DECIMAL") for column in cursor.description):
        values = [[float(v) if isinstance(v, Decimal) else v for v in row] for row in values]
    return long_texts.without_stubs(values, lambda *query: lookups.execute(*query).fetchall())


@contextmanager
def _interrupting(cursor: Cursor, abandoned: Callable[[], bool]) -> Iterator[None]:
    """Stop the cursor's query once it has run too long, or nobody is waiting for it."""
    done, deadline = threading.Event(), time.monotonic() + MAX_SECONDS

    def watch() -> None:
        while not done.wait(0.2):
            if abandoned() or time.monotonic() > deadline:
                cursor.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except _OUTAGES as error:
        raise StoreUnavailable(f"the store can't be used: {_headline(error)}") from error
    except (duckdb.Error, UnicodeError, OverflowError) as error:
        raise StoreError(_headline(error)) from error


def _headline(error: Exception) -> str:
    """The message without the copy of the statement that DuckDB puts below it."""
    return " ".join(str(error).partition("\n\nLINE ")[0].split())[:500]
