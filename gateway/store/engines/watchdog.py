"""Ending the wait for a PostgreSQL server that has frozen.

Its kernel still answers keep-alives, so the network shows nothing, and a statement would wait for
ever. A slow statement is told from a frozen server by whether a new connection is answered.
"""

import math
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

SUSPECT_SECONDS = 2.0


class Watchdog:
    """Cuts the watched connections while `frozen` says so, and any held for `limit` seconds."""

    def __init__(self, frozen: Callable[[], bool], limit: float = math.inf) -> None:
        self._frozen, self._limit = frozen, limit
        self._since: dict[socket.socket, float] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._patrol, name="postgres-watchdog", daemon=True).start()

    @contextmanager
    def watching(self, descriptor: int) -> Iterator[None]:
        with socket.socket(fileno=os.dup(descriptor)) as connection:
            with self._lock:
                self._since[connection] = time.monotonic()
            try:
                yield
            finally:
                with self._lock:
                    del self._since[connection]

    def close(self) -> None:
        self._closed.set()

    def _patrol(self) -> None:
        while not self._closed.wait(SUSPECT_SECONDS / 2):
            with self._lock:
                longest = time.monotonic() - min(self._since.values(), default=math.inf)
            if longest > SUSPECT_SECONDS:
                self._cut(older_than=0 if self._frozen() else self._limit)

    def _cut(self, older_than: float) -> None:
        with self._lock:
            for connection, since in self._since.items():
                if time.monotonic() - since >= older_than:
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
