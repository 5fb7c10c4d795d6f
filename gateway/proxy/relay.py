"""Bytes to and from an upstream that speaks the OpenAI wire."""

from collections.abc import AsyncIterator, Iterable
from typing import Protocol
from urllib.request import getproxies, proxy_bypass

import aiohttp
from msgspec import Struct
from yarl import URL

from gateway.proxy.client import Client, Headers, Refusal

HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer"
    b" transfer-encoding upgrade".split()
)
NOT_FORWARDED = HOP_BY_HOP | {b"host", b"expect", b"content-length"}
OURS = b"x-causeway-"

CONNECT_SECONDS = 10
IDLE_SECONDS = 4
"""Under the 5 s after which uvicorn, and so vLLM, closes a connection that we might be reusing."""


class Cut(Exception):
    """The upstream stopped in the middle of a reply."""


class Call(Struct, gc=False):
    """A client's request, with the body that is to go upstream."""

    client: Client
    body: bytes | AsyncIterator[bytes] | None
    rewritten: bool = False
    """A rewritten body is no longer in the client's content encoding."""


class Answer(Protocol):
    status: int
    headers: Headers

    async def read(self) -> bytes:
        """The next bytes as soon as there are any, and none at the end. Raises `Cut`."""

    async def close(self) -> None:
        """End the call, whether or not it has all been read."""


class Upstream(Protocol):
    provider: str

    async def send(self, call: Call) -> Answer:
        """Returns with the reply's headers, or raises a `Refusal`."""


def open_session() -> aiohttp.ClientSession:
    """A client that adds, keeps and decodes nothing. Only the caller's patience limits a reply."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_field_size=65536,
    )


class Direct:
    """An OpenAI-wire upstream. It is sent the client's key, and never one of the gateway's."""

    provider = "openai"

    def __init__(self, session: aiohttp.ClientSession, base_url: str) -> None:
        self.session, self._base = session, URL(base_url).with_user(None)
        self._v1 = self._base.raw_path.rstrip("/")
        self._azure = self._v1.removesuffix("/v1").removesuffix("/openai")
        self._origin = str(self._base.origin())
        # Looked up once: aiohttp's `trust_env` would do it on a thread for every request.
        bypassed = proxy_bypass(self._base.host or "")
        self.proxy = None if bypassed else getproxies().get(self._base.scheme)

    def url(self, client: Client) -> URL:
        """`/v1/x` is `x` under the base URL. Azure's `/openai/x` keeps its prefix."""
        path = client.scope["raw_path"].decode("latin-1")
        path = self._v1 + path[3:] if path.startswith("/v1/") else self._azure + path
        queries = self._base.raw_query_string, client.scope["query_string"].decode("latin-1")
        query = "&".join(filter(None, queries))
        return URL(f"{self._origin}{path}?{query}" if query else self._origin + path, encoded=True)

    async def send(self, call: Call) -> Answer:
        client = call.client
        headers = forwarded(client, [b"content-encoding"] if call.rewritten else ())
        if not isinstance(call.body, bytes) and (length := client.header(b"content-length")):
            headers.append(("content-length", length))
        try:
            response = await self.session.request(
                client.scope["method"],
                self.url(client),
                headers=headers,
                data=call.body,
                proxy=self.proxy,
                allow_redirects=False,
            )
        except aiohttp.ClientError as error:
            raise self.unreachable(error) from None
        return Relayed(response)

    def unreachable(self, error: aiohttp.ClientError) -> Refusal:
        """Only an OS error is quoted, since others spell out a URL that may hold a key."""
        cause = (isinstance(error, OSError) and error.strerror) or type(error).__name__
        status = 504 if isinstance(error, TimeoutError) else 502
        message = f"Causeway got no reply from the upstream {self._origin}: {cause}"
        return Refusal(status, "upstream_unreachable", message)


class Relayed:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers = relayed(response.raw_headers)

    async def read(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise Cut from error

    async def close(self) -> None:
        self._response.release()  # Closes the connection, unless the reply was read to its end.


def forwarded(client: Client, also_dropped: Iterable[bytes] = ()) -> list[tuple[str, str]]:
    dropped = NOT_FORWARDED.union(also_dropped, _named_by(client.headers.get(b"connection")))
    return [
        (name.decode("latin-1"), value.decode(errors="replace"))
        for name, value in client.scope["headers"]
        if name not in dropped and not name.startswith(OURS)
    ]


def relayed(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [
        (lower, value)
        for name, value in headers
        if (lower := name.lower()) not in HOP_BY_HOP and not lower.startswith(OURS)
    ]


def _named_by(connection: bytes | None) -> list[bytes]:
    return connection.lower().replace(b",", b" ").split() if connection else []
