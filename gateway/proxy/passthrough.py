"""Every other API path, relayed untouched and unlogged."""

from collections.abc import AsyncIterator
from contextlib import suppress

from gateway.proxy.client import Client, Presence
from gateway.proxy.upstream.pool import Cut
from gateway.proxy.upstream.relay import Outgoing, UpstreamReply, relayed
from gateway.proxy.upstream.upstreams import Upstreams
from gateway.wire.request import model_of

SMALL_BYTES = 1 << 20


async def relay(client: Client, upstreams: Upstreams, max_bytes: int) -> None:
    """A large body is streamed, whatever its size, unless its `model` has to pick the upstream.

    A small one is read first, so that it can be sent again if a pooled connection proves closed.
    """
    headers = client.headers
    size = int(headers.get(b"content-length", 0))
    names_model = upstreams.several and b"json" in headers.get(b"content-type", b"")
    with Presence(client, delay=None) as presence, suppress(Cut):
        model = ""
        if names_model or 0 < size <= SMALL_BYTES:
            body = await client.body(max_bytes)
            if names_model:
                model = model_of(await client.decompress(body, max_bytes))
            outgoing = Outgoing(client, body)
            presence.watch()
        elif b"transfer-encoding" in headers or size:
            outgoing = Outgoing(client, _upload(client, presence))
        else:
            outgoing = Outgoing(client, None)
            presence.watch()
        reply = await upstreams.serving(model, client).send(outgoing)
        await pass_on(reply, client)


async def pass_on(reply: UpstreamReply, client: Client) -> None:
    try:
        await client.start(reply.status, relayed(reply))
        while chunk := await reply.read():
            await client.write(chunk)
    finally:
        await reply.close()
    await client.write(b"", last=True)


async def _upload(client: Client, presence: Presence) -> AsyncIterator[bytes]:
    async for chunk in client.chunks():
        yield chunk
    presence.watch()
