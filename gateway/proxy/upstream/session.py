"""Upstream calls that need a full HTTP client: uploads, other methods, WebSockets and proxies."""

import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import aiohttp
from yarl import URL

from gateway.llm.http import CONNECT_SECONDS
from gateway.proxy.client import Client, Headers, Refusal
from gateway.proxy.upstream.pool import CROSSING_SECONDS, IDLE_SECONDS, Cut


class Relayed:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers = [(name.lower(), value) for name, value in response.raw_headers]

    async def read(self) -> bytes:
        with _as_cut():
            return await self._response.content.readany()

    async def close(self) -> None:
        self._response.release()  # Closes the connection, unless the reply was read to its end.


class Session:
    """aiohttp as a plain relay: no added headers, cookies, redirects or decompression."""

    def __init__(self, origin: str, proxy: str | None) -> None:
        self._origin = origin
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            max_field_size=65536,
            proxy=proxy,
            trace_configs=[tracing],
        )

    async def send(
        self,
        client: Client,
        target: bytes,
        headers: Headers,
        body: bytes | AsyncIterator[bytes] | None,
    ) -> Relayed:
        if not isinstance(body, bytes) and (length := client.headers.get(b"content-length")):
            headers = [*headers, (b"content-length", length)]
        request = partial(
            self._session.request,
            client.scope["method"],
            self._url(target),
            headers=_as_text(headers),
            data=body,
            allow_redirects=False,
        )
        attempt = {"reused_at": -math.inf}
        with _as_cut():
            try:
                return Relayed(await request(trace_request_ctx=attempt))
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                crossed = time.monotonic() < attempt["reused_at"] + CROSSING_SECONDS
                if not (crossed and isinstance(body, bytes)):
                    raise
            return Relayed(await request())

    async def connect(
        self, client: Client, target: bytes, headers: Headers, max_bytes: int
    ) -> aiohttp.ClientWebSocketResponse:
        with _as_cut():
            try:
                return await self._session.ws_connect(
                    self._url(target),
                    headers=_as_text(headers),
                    protocols=client.scope["subprotocols"],
                    max_msg_size=max_bytes,
                )
            except aiohttp.WSServerHandshakeError as error:
                status = error.status if error.status >= 400 else 502
                raise Refusal(status, "refused", "the upstream refused the WebSocket") from None

    async def close(self) -> None:
        await self._session.close()

    def _url(self, target: bytes) -> URL:
        return URL(self._origin + target.decode(errors="replace"), encoded=True)


async def _note_reuse(_: object, context: SimpleNamespace, __: object) -> None:
    if context.trace_request_ctx:
        context.trace_request_ctx["reused_at"] = time.monotonic()


@contextmanager
def _as_cut() -> Iterator[None]:
    """Raise aiohttp's errors as `Cut`, without their text where it might show a key in the URL."""
    try:
        yield
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
        raise Cut(getattr(error, "strerror", None) or type(error).__name__) from None


def _as_text(headers: Headers) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in headers]
