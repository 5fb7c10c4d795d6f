"""The owner's end of the store's socket: a thread for each connection."""

import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.errors import StoreError, StoreUnavailable
from gateway.store.engines.channel import Channel, address

if TYPE_CHECKING:
    from gateway.store.engines.duckdb import DuckStore

IDLE_TRANSACTION_SECONDS = 30
"""A client that goes silent inside a transaction would otherwise hold up every writer."""


class StoreServer:
    def __init__(self, engine: "DuckStore", path: Path, catch_up: Callable[[], None]) -> None:
        self._engine, self._path, self._catch_up = engine, path, catch_up
        self._stopping, self._stop = socket.socketpair()
        self._listener = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with address(path) as name:
            self._listener.bind(name)
        path.chmod(0o600)
        self._listener.listen(socket.SOMAXCONN)
        self._thread = threading.Thread(target=self._accept, name="store-server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Let the statements and transactions that are under way finish, and take no more."""
        self._path.unlink(missing_ok=True)
        self._stop.close()
        self._thread.join()
        self._stopping.close()

    def _accept(self) -> None:
        sessions: list[threading.Thread] = []
        with self._listener:
            while self._stopping not in wait([self._listener, self._stopping]):
                channel = Channel(self._listener.accept()[0])
                session = threading.Thread(target=self._serve, args=[channel], daemon=True)
                session.start()
                sessions = [*filter(threading.Thread.is_alive, sessions), session]
        for session in sessions:
            session.join()

    def _serve(self, channel: Channel) -> None:
        with closing(channel), suppress(OSError), ExitStack() as transaction:
            session = _Session(self._engine, channel, transaction, self._catch_up)
            channel.send("ok", None)
            while session.open or self._stopping not in wait([channel.connection, self._stopping]):
                session.answer(*channel.receive(IDLE_TRANSACTION_SECONDS))
            channel.send("closing", None)


class _Session:
    """One client's calls. A client rolls back by hanging up, which unwinds `transaction`."""

    def __init__(
        self,
        engine: "DuckStore",
        channel: Channel,
        transaction: ExitStack,
        catch_up: Callable[[], None],
    ) -> None:
        self.open = False
        self._engine, self._channel, self._transaction = engine, channel, transaction
        self._methods: dict[str, Callable[..., object]] = {
            "query": engine.query,
            "execute": engine.execute,
            "insert": engine.insert,
            "read_only": lambda sql: engine.read_only(sql, abandoned=channel.connection.poll),
            "size": engine.size,
            "purge": engine.purge,
            "dump": self._dump,
            "begin": self._begin,
            "commit": self._commit,
            "catch_up": catch_up,
        }

    def answer(self, method: str, *arguments: Any) -> None:
        try:
            self._channel.send("ok", self._methods[method](*arguments))
        except StoreUnavailable as error:
            self._channel.send("unavailable", str(error))
        except StoreError as error:
            self._channel.send("refused", str(error))

    def _begin(self, lock: str) -> None:
        self._transaction.enter_context(self._engine.transaction(lock))
        self.open = True

    def _commit(self) -> None:
        self.open = False
        self._transaction.close()

    def _dump(self) -> None:
        for batch in self._engine.dump():
            self._channel.send("ok", batch)
