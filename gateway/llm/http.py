"""Outgoing HTTP: the settings that every connection shares, and one blocking request."""

import asyncio
import contextlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from gateway.wire import complaints

CONNECT_SECONDS = 10
MAX_REPLY_BYTES = 64 * 2**20
PARAM = re.compile(rb'"param": ?"([\w.]{1,100})"')
NO_REPLY = 0  # the status of a request that got no HTTP response; the body then says why


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def retry_after(self) -> float | None:
        """The header's delay in seconds, whether it was given as a number or as a date."""
        value = self.headers.get("retry-after", "")
        if value.replace(".", "", 1).isdecimal():
            return float(value)
        with contextlib.suppress(ValueError):
            return parsedate_to_datetime(value).timestamp() - time.time()
        return None

    @property
    def complaint(self) -> str:
        """An error's message, on one short line, with the field that it is about."""
        said = " ".join(complaints.in_body(self.body).split())[:300]
        field = PARAM.search(self.body)
        return f"{said} ({name})" if field and (name := field[1].decode()) not in said else said


def below(base_url: str, path: str) -> str:
    """A path under a `base_url`, whose query (Azure's `?api-version=`) stays at the end."""
    base, mark, query = base_url.partition("?")
    return f"{base.rstrip('/')}/{path}{mark}{query}"


def proxy_for(url: URL) -> str | None:
    """The HTTP proxy that the environment names for this URL, unless `NO_PROXY` exempts it."""
    return None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)


def fetch(
    url: str,
    body: bytes = b"",
    *,
    timeout: float,
    key: str | None = None,
    headers: Mapping[str, str] | None = None,
    direct: bool = False,
) -> Response:
    """POST JSON, or GET. `direct` skips any HTTP proxy. No failure quotes the URL or the key."""
    import aiohttp  # Here, so that the proxy and the commands start without it.

    async def exchange(url: URL) -> Response:
        sent = {**(headers or {}), **({"content-type": "application/json"} if body else {})}
        if key and not url.user:  # A user and password in the URL take the key's place.
            sent["authorization"] = f"Bearer {key}"
        async with aiohttp.request(
            "POST" if body else "GET",
            url,
            data=body or None,
            headers=sent,
            allow_redirects=False,
            proxy=None if direct else proxy_for(url),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS),
        ) as reply:
            received = bytearray()
            async for chunk in reply.content.iter_any():
                received += chunk
                if len(received) > MAX_REPLY_BYTES:
                    return Response(NO_REPLY, b"the reply is larger than 64 MiB")
            return Response(reply.status, bytes(received), reply.headers)

    try:
        return asyncio.run(exchange(URL(url)))
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        return Response(NO_REPLY, cause.encode())
