"""Messages over the Unix socket by which DuckDB's one owner shares it.

A call is `[method, *arguments]`, and its answer is `[status, value]`, each in MessagePack.
"""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import msgspec

from gateway.errors import StoreError
from gateway.store.engines.engine import to_builtin

Status = Literal["ok", "refused", "unavailable", "closing"]
"""`closing` promises that the call wasn't run, so it can be repeated with the next owner."""

_LONGEST_ADDRESS = 100


class Channel:
    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)
        self.connection: Connection[Any, Any] = Connection(connected.detach())

    def send(self, *message: object) -> None:
        try:
            data = msgspec.msgpack.encode(message, enc_hook=to_builtin)
        except (UnicodeEncodeError, OverflowError) as error:
            raise StoreError(f"a value can't be passed to or from the store: {error}") from None
        self.connection.send_bytes(data)

    def receive(self, timeout: float | None = None) -> Any:
        """The next message. Raises `OSError` if the peer has gone, or is silent for too long."""
        if timeout is not None and not self.connection.poll(timeout):
            raise TimeoutError(f"no answer in {timeout:g} s")
        try:
            return msgspec.msgpack.decode(self.connection.recv_bytes())
        except EOFError:
            raise ConnectionResetError("the other process has stopped") from None

    def close(self) -> None:
        self.connection.close()


@contextmanager
def address(path: Path) -> Iterator[str]:
    """A name for the socket at `path` that is short enough to bind or connect to."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
    elif Path("/proc/self/fd").is_dir():
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{folder}/{path.name}"
        finally:
            os.close(folder)
    else:
        with tempfile.TemporaryDirectory() as links:
            Path(links, "d").symlink_to(path.parent)
            yield f"{links}/d/{path.name}"
