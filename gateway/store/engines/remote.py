"""A DuckDB store that another process owns."""

import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gateway.errors import StoreError, StoreUnavailable
from gateway.store.engines.channel import Channel, address
from gateway.store.engines.engine import Batch
from gateway.store.protocol import Row

GREETING_SECONDS = 10


class _NotRun(StoreUnavailable):
    """The owner left before it could have seen the call."""


class _Thread(threading.local):
    channel: Channel | None = None
    in_transaction = False


class RemoteStore:
    """Connects on first use, once for each thread, and again whenever the owner changes.

    While no process owns the store it calls `vacant` and tries again, for `patience` seconds.
    `timeout` bounds the wait for each answer.
    """

    def __init__(
        self,
        path: Path,
        *,
        patience: float = 0,
        timeout: float | None = None,
        vacant: Callable[[], None] = lambda: None,
    ) -> None:
        self._path, self._patience, self._timeout, self._vacant = path, patience, timeout, vacant
        self._thread = _Thread()
        self._channels: weakref.WeakSet[Channel] = weakref.WeakSet()

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return list(self._call("query", sql, params))

    def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        self._call("execute", sql, params)

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._call("insert", table, rows)

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        if self._thread.in_transaction:
            yield
            return
        self._call("begin", lock)
        self._thread.in_transaction = True
        try:
            yield
            self._call("commit")
        except BaseException:
            self._hang_up()
            raise
        finally:
            self._thread.in_transaction = False

    def read_only(self, sql: str) -> list[Row]:
        return list(self._call("read_only", sql))

    def dump(self) -> Iterator[Batch]:
        with closing(self._connect()) as channel:
            channel.send("dump")
            while batch := self._answer(channel):
                yield batch[0], batch[1]

    def size(self) -> int:
        return int(self._call("size"))

    def purge(self) -> None:
        self._call("purge")

    def catch_up(self) -> None:
        """Have the owner read in everything that has been journaled so far."""
        self._call("catch_up")

    def close(self) -> None:
        for channel in list(self._channels):
            channel.close()

    def _call(self, *call: object) -> Any:
        while True:
            if self._thread.channel is None:
                if self._thread.in_transaction:
                    raise StoreUnavailable("the store went away during a transaction")
                self._thread.channel = self._connect()
            try:
                return self._exchange(self._thread.channel, call)
            except _NotRun:
                self._hang_up()
            except (StoreUnavailable, KeyboardInterrupt, SystemExit):
                self._hang_up()  # An answer that came late would be taken for the next call's.
                raise

    def _exchange(self, channel: Channel, call: tuple[object, ...]) -> Any:
        try:
            channel.send(*call)
        except OSError as error:
            raise _NotRun(str(error)) from error
        return self._answer(channel)

    def _answer(self, channel: Channel) -> Any:
        try:
            status, value = channel.receive(self._timeout)
        except OSError as error:
            raise StoreUnavailable(f"the store stopped answering: {error}") from None
        if status == "ok":
            return value
        if status == "closing":
            raise _NotRun("the store's owner is stopping")
        raise (StoreError if status == "refused" else StoreUnavailable)(value)

    def _connect(self) -> Channel:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._dial()
            except OSError as error:
                if time.monotonic() >= deadline:
                    raise StoreUnavailable(
                        f"the store in {self._path.parent} doesn't answer ({error}): "
                        "see the gateway's log"
                    ) from None
            self._vacant()
            time.sleep(0.01)

    def _dial(self) -> Channel:
        with socket.socket(socket.AF_UNIX) as connection, address(self._path) as name:
            connection.settimeout(GREETING_SECONDS)
            connection.connect(name)
            channel = Channel(connection)
        channel.receive(GREETING_SECONDS)
        self._channels.add(channel)
        return channel

    def _hang_up(self) -> None:
        if self._thread.channel is not None:
            self._thread.channel.close()
            self._thread.channel = None
