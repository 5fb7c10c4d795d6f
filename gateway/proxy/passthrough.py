"""Every other API path, relayed untouched and unlogged."""

from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec import Struct
from msgspec.json import Decoder

from gateway.proxy.client import Client, Presence
from gateway.proxy.upstream.pool import Cut
from gateway.proxy.upstream.relay import Call, relayed
from gateway.proxy.upstream.upstreams import Upstreams
from gateway.wire import document


class Named(Struct):
    model: str = ""


NAMED = Decoder(Named)


async def relay(client: Client, upstreams: Upstreams, max_bytes: int) -> None:
    """A body is streamed, whatever its size, unless its `model` has to pick the upstream."""
    headers = client.headers
    with Presence(client, delay=None) as presence, suppress(Cut):
        named = None
        if upstreams.several and b"json" in headers.get(b"content-type", b""):
            body = await client.body(max_bytes)
            named = document.decode(NAMED, await client.decompress(body, max_bytes))
            call = Call(client, body)
            presence.watch()
        elif b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0":
            call = Call(client, _upload(client, presence))
        else:
            call = Call(client, None)
            presence.watch()
        answer = await upstreams.relaying(named.model if named else "").send(call)
        try:
            await client.start(answer.status, relayed(answer))
            while chunk := await answer.read():
                await client.write(chunk)
        finally:
            await answer.close()
        await client.write(b"", last=True)


async def _upload(client: Client, presence: Presence) -> AsyncIterator[bytes]:
    async for chunk in client.chunks():
        yield chunk
    presence.watch()
