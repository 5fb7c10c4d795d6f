"""The engine that many replicas and learners share."""

import logging
import math
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing.connection import wait
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row, tuple_row
from psycopg_pool import ConnectionPool, PoolTimeout

from gateway.errors import ConfigError, StoreError, StoreUnavailable
from gateway.store.engines import migrations, readonly
from gateway.store.engines.engine import DUMP_ROWS, MAX_ROWS, MAX_SECONDS, Batch, result, to_builtin
from gateway.store.engines.watchdog import Watchdog
from gateway.store.protocol import Row, by_bytes

Connection = psycopg.Connection[Row]

CONNECTIONS = 8
WAITS = (0.2, 2, 28)  # seconds, for a connection from the pool

logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # We raise what it would warn of.

# Notice within about half a minute that the server has vanished. The URL may override these.
_NETWORK = {
    "application_name": "causeway",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# Failures that say nothing about the rows, such as a full disk or a standby that isn't promoted.
_OUTAGES = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    errors.IdleInTransactionSessionTimeout,
    errors.InsufficientPrivilege,
    errors.ReadOnlySqlTransaction,
)
_REFUSAL = re.compile("authentication failed|no password|does not exist")
_PLACEHOLDER = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|(\?)""")


class LoginRefused(ConfigError, StoreUnavailable):
    """A mistake that stops a process from starting, and an outage to one that is running."""


class _Transaction(threading.local):
    connection: Connection | None = None


class PostgresStore:
    """Connects on first use. A transaction's lock is one of PostgreSQL's advisory locks.

    `timeout` bounds each statement or transaction.
    """

    def __init__(self, url: str, timeout: float = math.inf) -> None:
        try:
            self._options: dict[str, Any] = _NETWORK | conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise ConfigError("the store's URL isn't one that PostgreSQL can read") from None
        self._options |= {"autocommit": True, "row_factory": dict_row, "prepare_threshold": None}
        self._transaction = _Transaction()
        self._keyed: dict[str, bool] = {}
        self._in_doubt = False
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            kwargs=self._options,
            min_size=0,
            max_size=CONNECTIONS,
            open=True,
            configure=_configure,
            check=self._check,
            reconnect_timeout=0,
        )
        self._watchdog = Watchdog(self._is_frozen, timeout)

    def close(self) -> None:
        self._watchdog.close()
        self._pool.close(timeout=1)  # One of its threads may be waiting for a frozen server.

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        with self._connection() as connection:
            return _run(connection, sql, params).fetchall()

    def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        with self._connection() as connection:
            _run(connection, sql, params)

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if not rows:
            return
        names = list(rows[0])
        target = f"""{table} ("{'", "'.join(names)}")"""
        values = [[_value(row[name]) for name in names] for row in rows]
        keyed = self._has_key(table)
        with self._connection() as connection, connection.cursor() as cursor:
            if keyed:
                marks = ", ".join(["%s"] * len(names))
                sql = f"INSERT INTO {target} VALUES ({marks}) ON CONFLICT DO NOTHING"
                cursor.executemany(sql, values)
            else:
                with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                    for row in values:
                        copy.write_row(row)

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        """Joining an open transaction takes this lock too, until that transaction ends."""
        outer = self._transaction.connection
        with self._connection() as connection, nullcontext() if outer else connection.transaction():
            self._transaction.connection = connection
            try:
                self.execute("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", [lock])
                yield
            finally:
                self._transaction.connection = outer

    def read_only(self, sql: str) -> list[Row]:
        """A cursor can be declared for nothing but a single SELECT."""
        readonly.check_words(sql, self._risky_names())
        with self._borrow() as connection, connection.transaction(force_rollback=True):
            connection.execute("SET TRANSACTION READ ONLY")
            connection.execute(f"SET LOCAL statement_timeout = '{MAX_SECONDS}s'")
            try:
                with connection.cursor("operator", row_factory=tuple_row) as cursor:
                    rows = cursor.execute(sql).fetchmany(MAX_ROWS + 1)
                    return result([column.name for column in cursor.description or ()], rows)
            except (errors.SyntaxError, errors.FeatureNotSupported) as error:
                raise StoreError(f"{readonly.ONE_SELECT} ({_headline(error)})") from None

    def dump(self) -> Iterator[Batch]:
        tables = migrations.tables(self)
        with self._borrow() as connection, connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            for table in tables:
                with connection.cursor("dump") as cursor:
                    cursor.itersize = DUMP_ROWS
                    for rows in by_bytes(cursor.execute(f"SELECT * FROM {table}")):
                        yield table, rows

    def size(self) -> int:
        sql = "SELECT sum(pg_table_size(name)) AS size FROM unnest(CAST(? AS TEXT[])) AS name"
        return int(self.query(sql, [migrations.tables(self)])[0]["size"])

    def purge(self) -> None:
        """The planner's statistics quote common values, so they are gathered afresh too."""
        tables = migrations.tables(self)
        sql = "SELECT DISTINCT tablename FROM pg_stats WHERE schemaname = current_schema()"
        for table in {row["tablename"] for row in self.query(sql)}.intersection(tables):
            if not self.query(f"SELECT 1 FROM {table} LIMIT 1"):
                self._blank_statistics(table)
        self.execute(f"VACUUM ANALYZE {', '.join(tables)}")

    def _blank_statistics(self, table: str) -> None:
        """ANALYZE keeps an empty table's old statistics. So it is shown a row that nobody sees."""
        sql = """
            SELECT column_name AS name FROM information_schema.columns
            WHERE table_schema = current_schema() AND table_name = ? AND is_nullable = 'NO'"""
        names = [f'"{row["name"]}"' for row in self.query(sql, [table])]
        zeros = ", ".join(["'0'"] * len(names))
        with self.transaction("statistics"):
            sql = f"INSERT INTO {table} ({', '.join(names)}) VALUES ({zeros}) RETURNING ctid"
            [blank] = self.query(sql)
            self.execute(f"ANALYZE {table}")
            self.execute(f"DELETE FROM {table} WHERE ctid = CAST(? AS tid)", [blank["ctid"]])

    def _risky_names(self) -> set[str]:
        """Functions with side effects, and whatever PostgreSQL itself keeps from ordinary users."""
        rows = self.query(
            """SELECT proname FROM pg_proc
               WHERE (provolatile = 'v' OR proacl IS NOT NULL OR proname LIKE '%\\_to\\_xml%')
               AND NOT 'internal'::regtype = ANY(proargtypes) AND proname <> 'random'
               UNION SELECT relname FROM pg_class
               WHERE relnamespace = 'pg_catalog'::regnamespace
               AND NOT has_table_privilege('public', oid, 'SELECT')"""
        )
        return {row["proname"] for row in rows}

    def _has_key(self, table: str) -> bool:
        if table not in self._keyed:
            sql = "SELECT 1 FROM pg_index WHERE indrelid = CAST(? AS regclass) AND indisunique"
            self._keyed[table] = bool(self.query(sql, [table]))
        return self._keyed[table]

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """This thread's transaction, or else a connection for one statement."""
        if self._transaction.connection is not None:
            with _translated():
                yield self._transaction.connection
        else:
            with self._borrow() as connection:
                yield connection

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        with _translated():
            connection = self._take()
            try:
                with self._watchdog.watching(connection.fileno()):
                    yield connection
            finally:
                self._pool.putconn(connection)

    def _take(self) -> Connection:
        """The pool connects in the background and hides why it can't, so a wait ends in a probe.

        Until a probe succeeds, each caller starts with one, and so an outage fails at once.
        """
        for seconds in WAITS:
            if self._in_doubt:
                psycopg.connect(**self._options).close()
                self._in_doubt = False
            with suppress(PoolTimeout):
                return self._pool.getconn(seconds)
            self._in_doubt = True
        raise StoreUnavailable("every connection to PostgreSQL is busy")

    def _is_frozen(self) -> bool:
        """Any answer is a sign of life, a refusal too."""
        with suppress(psycopg.Error):
            try:
                psycopg.connect(**self._options).close()
            except errors.ConnectionTimeout:
                self._in_doubt = True
                return True
        return False

    def _check(self, connection: Connection) -> None:
        """An idle connection has something to read only when the server has hung up."""
        if wait([connection.fileno()], timeout=0):
            self._pool.check()
            self._pool.check_connection(connection)


class _Number(Loader):
    """Sums and averages arrive as `numeric`, where DuckDB gives an integer or a float."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


def _configure(connection: Connection) -> None:
    connection.adapters.register_loader("numeric", _Number)
    connection.execute("SET TimeZone = 'UTC'; SET idle_in_transaction_session_timeout = '30s'")


def _run(connection: Connection, sql: str, params: Sequence[Any]) -> psycopg.Cursor[Row]:
    if not params:
        return connection.execute(sql)
    sql = _PLACEHOLDER.sub(lambda match: "%s" if match[1] else match[0], sql.replace("%", "%%"))
    return connection.execute(sql, [_value(value) for value in params])


def _value(value: object) -> object:
    """PostgreSQL's text can't hold NUL, so it is stored as the replacement character."""
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if value is None or isinstance(value, int | float | bytes):
        return value
    if isinstance(value, list | tuple):
        return [_value(item) for item in value]
    return to_builtin(value)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, UnicodeError) as error:
        if type(error) is psycopg.OperationalError and _REFUSAL.search(str(error)):
            raise LoginRefused(f"PostgreSQL refused the login: {_headline(error)}") from None
        if isinstance(error, _OUTAGES) and not isinstance(error, errors.ProgramLimitExceeded):
            raise StoreUnavailable(f"PostgreSQL can't be used: {_headline(error)}") from error
        raise StoreError(_headline(error)) from error


def _headline(error: Exception) -> str:
    return str(error).partition("\n")[0]
