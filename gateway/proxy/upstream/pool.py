"""A small HTTP/1.1 client on llhttp, for the one call that has to be cheap: a POST of ready bytes.

It stays for as long as `benchmarks/speed/clients.py` finds it 25% ahead of the best library.
"""

import asyncio
import ssl
import time
from collections import deque
from typing import cast

import httptools

from gateway.llm.http import CONNECT_SECONDS
from gateway.proxy.client import Headers

IDLE_SECONDS = 4
"""Under the 5 s after which uvicorn, and so vLLM, closes a connection that we might be reusing."""
CROSSING_SECONDS = 1
"""A reused connection that ends this soon without a byte was being closed as the request left, so
the request is sent again on a new one. Any later, and the upstream may have been working on it."""
BUFFER_BYTES = 256 << 10
"""Reading pauses with this much unsent, so a slow client slows its upstream and costs no memory."""


class Cut(Exception):
    """The upstream stopped in the middle of a reply."""


def framed(headers: Headers) -> bool:
    """Whether HTTP marks where the reply ends, so that a cut can be told from an end."""
    return any(name in (b"content-length", b"transfer-encoding") for name, _ in headers)


class Pool:
    """Connections to one host, as many as are asked for. The last one used is reused first."""

    def __init__(self, host: str, port: int, *, secure: bool) -> None:
        self._host, self._port = host, port
        self._tls = ssl.create_default_context() if secure else None
        self._idle: deque[tuple[float, Connection]] = deque()

    async def send(self, request: bytes) -> "Connection":
        """Send, and wait for the reply's headers. Raises `OSError` or `Cut`."""
        if connection := self._reuse():
            sent_at = time.monotonic()
            try:
                return await connection.send(request)
            except Cut:
                if connection.heard or time.monotonic() > sent_at + CROSSING_SECONDS:
                    raise
        return await (await self._connect()).send(request)

    def keep(self, connection: "Connection") -> None:
        self._idle.append((time.monotonic() + IDLE_SECONDS, connection))

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].transport.abort()

    def _reuse(self) -> "Connection | None":
        now = time.monotonic()
        while self._idle and self._idle[0][0] < now:
            self._idle.popleft()[1].transport.abort()
        while self._idle:
            _, connection = self._idle.pop()
            if not connection.transport.is_closing():
                return connection
        return None

    async def _connect(self) -> "Connection":
        async with asyncio.timeout(CONNECT_SECONDS):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(self), self._host, self._port, ssl=self._tls
            )
        return connection


class Connection(asyncio.Protocol):
    """Carries one reply at a time, and is that reply's `UpstreamReply` until it is closed."""

    def __init__(self, pool: Pool) -> None:
        self.status = 0
        self.headers: Headers = []
        self.heard = False
        self._pool, self._loop = pool, asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._pieces: list[bytes] = []
        self._buffered = 0
        self._waiter: asyncio.Future[None] | None = None
        self._complete, self._reusable, self._lost = True, False, False

    async def send(self, request: bytes) -> "Connection":
        self.status, self.headers = 0, []
        self.heard = self._complete = self._reusable = False
        try:
            self.transport.write(request)
            while not self.status:
                await self._news()
        except BaseException:
            self.transport.abort()
            raise
        return self

    async def read(self) -> bytes:
        while not (self._pieces or self._complete):
            await self._news()
        data = b"".join(self._pieces)
        if self._buffered > BUFFER_BYTES and not self.transport.is_closing():
            self.transport.resume_reading()
        self._pieces.clear()
        self._buffered = 0
        return data

    async def close(self) -> None:
        """Return to the pool, unless part of the request is unsent or part of the reply unread."""
        if self._reusable and not (
            self._lost or self._pieces or self.transport.get_write_buffer_size()
        ):
            self._pool.keep(self)
        else:
            self.transport.abort()

    def _news(self) -> asyncio.Future[None]:
        if self._lost:
            raise Cut("it closed the connection")
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    # The transport's callbacks.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.heard = True
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._lost = True
            self.transport.abort()
        if self._buffered > BUFFER_BYTES and not self._lost:
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        """A reply with neither a length nor chunks ends with its connection."""
        if self.status and not (framed(self.headers) or error or self._lost):
            self._complete = True
        self._lost = True
        self._wake()

    # The parser's callbacks. An exception in one becomes an `HttpParserError`.

    def on_message_begin(self) -> None:
        if self._complete:
            raise Cut("a reply came that nobody asked for")
        self.headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Otherwise it is a trailer.
            self.headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        if 200 <= (status := self._parser.get_status_code()) < 600:
            self.status = status

    def on_body(self, body: bytes) -> None:
        self._pieces.append(body)
        self._buffered += len(body)

    def on_message_complete(self) -> None:
        if self.status:
            self._complete, self._reusable = True, self._parser.should_keep_alive()
