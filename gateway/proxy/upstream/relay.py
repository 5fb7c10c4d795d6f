"""Bytes to and from an upstream that needs no translation."""

import re
from collections.abc import AsyncIterator, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct
from yarl import URL

from gateway.llm import catalog
from gateway.llm.http import proxy_for
from gateway.proxy.client import Client, Headers, Refusal
from gateway.proxy.upstream.pool import Cut, Pool
from gateway.wire.request import Wire

if TYPE_CHECKING:
    from gateway.proxy.upstream.session import Session

HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
    | {b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"}
)
OURS = frozenset(
    b"x-causeway-" + name
    for name in (b"route", b"conversation", b"bypass", b"request-id", b"variant")
)
NOT_RELAYED = HOP_BY_HOP | OURS
NOT_FORWARDED = NOT_RELAYED | {b"host", b"expect", b"content-length"}
KEYS = (b"authorization", b"api-key", b"x-api-key")
POST = b"POST %b HTTP/1.1\r\nhost: %b\r\ncontent-length: %d\r\n%b\r\n%b"


class Outgoing(Struct, gc=False):
    """A client's request, with the body that is to go upstream."""

    client: Client
    body: bytes | AsyncIterator[bytes] | None
    wire: Wire = ""
    rewritten: bool = False
    """A rewritten body is no longer in the client's content encoding."""
    credentials: Headers | None = None
    """Sent in place of the client's."""


class UpstreamReply(Protocol):
    status: int
    headers: Headers
    """With names in lower case."""

    async def read(self) -> bytes:
        """The next bytes as soon as there are any, and none at the end. Raises `Cut`."""

    async def close(self) -> None:
        """End the call, whether or not it has all been read."""


class Upstream(Protocol):
    provider: str

    async def send(self, outgoing: Outgoing) -> UpstreamReply:
        """Returns with the reply's headers, or raises a `Refusal`."""

    async def close(self) -> None: ...


class Direct:
    """An upstream that speaks the client's own format, and is sent the client's key.

    A reply has no time limit: the call ends when the client leaves.
    """

    def __init__(self, base_url: str) -> None:
        base, self.provider = URL(base_url), catalog.provider_at(base_url) or ""
        self._origin, self._host = str(base.origin()), (base.host_port_subcomponent or "").encode()
        self._v1, self._query = base.raw_path.rstrip("/").encode(), base.raw_query_string.encode()
        self._azure = re.sub(rb"(/openai(/deployments/[^/]+)?)?(/v1)?$", b"", self._v1, count=1)
        self._proxy = proxy_for(base)
        self._pool = Pool(base.raw_host or "", base.port or 0, secure=base.scheme == "https")

    @cached_property
    def session(self) -> "Session":
        """The client for all but a plain POST. It loads on first use, as aiohttp slows a start."""
        from gateway.proxy.upstream.session import Session

        return Session(self._origin, self._proxy)

    def target(self, client: Client) -> bytes:
        """`/v1/x` is `x` under the base URL. Azure's `/openai/x` keeps its prefix."""
        path: bytes = client.scope["raw_path"]
        path = self._v1 + path[3:] if path.startswith(b"/v1/") else self._azure + path
        query = b"&".join(filter(None, (self._query, client.scope["query_string"])))
        return path + b"?" + query if query else path

    async def send(self, outgoing: Outgoing) -> UpstreamReply:
        client, body = outgoing.client, outgoing.body
        headers = forwarded(client, [b"content-encoding"] if outgoing.rewritten else ())
        if outgoing.credentials is not None:
            headers = [each for each in headers if each[0] not in KEYS] + outgoing.credentials
        try:
            if self._proxy or not isinstance(body, bytes) or client.scope["method"] != "POST":
                return await self.session.send(client, self.target(client), headers, body)
            lines = b"".join([b"%b: %b\r\n" % header for header in headers])
            return await self._pool.send(
                POST % (self.target(client), self._host, len(body), lines, body)
            )
        except (OSError, Cut) as error:
            raise self.unreachable(error) from None

    def unreachable(self, error: OSError | Cut) -> Refusal:
        status = 504 if isinstance(error, TimeoutError) else 502
        cause = str(error) or "it took too long to connect"
        message = f"Causeway got no reply from the upstream {self._origin}: {cause}"
        return Refusal(status, "upstream_unreachable", message)

    async def close(self) -> None:
        self._pool.close()
        if "session" in vars(self):
            await self.session.close()


def forwarded(client: Client, also_dropped: Iterable[bytes] = ()) -> Headers:
    """The client's headers that are meant for the upstream."""
    dropped = NOT_FORWARDED
    connection = client.headers.get(b"connection", b"").lower()
    if also_dropped or connection not in (b"", b"keep-alive"):
        dropped = dropped.union(also_dropped, connection.replace(b",", b" ").split())
    return [header for header in client.scope["headers"] if header[0] not in dropped]


def relayed(reply: UpstreamReply, *, sized: bool = True) -> Headers:
    """The upstream's headers that are meant for the client."""
    dropped = NOT_RELAYED if sized else NOT_RELAYED | {b"content-length"}
    return [header for header in reply.headers if header[0] not in dropped]
