"""Every other API path, relayed untouched and unlogged: uploads, downloads and WebSockets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from msgspec import Struct
from msgspec.json import Decoder
from starlette.websockets import WebSocket, WebSocketDisconnect

from gateway.proxy.client import Client, Presence, Refusal
from gateway.proxy.relay import Call, Cut, forwarded
from gateway.proxy.upstreams import Upstreams
from gateway.wire import document

HANDSHAKE = [b"sec-websocket-" + name for name in (b"key", b"version", b"extensions", b"protocol")]
NO_STATUS, DROPPED, NORMAL, FAILED = 1005, 1006, 1000, 1011


class Named(Struct):
    model: str = ""


NAMED = Decoder(Named)


class Passthrough:
    def __init__(self, upstreams: Upstreams, max_bytes: int) -> None:
        self._upstreams, self._max_bytes = upstreams, max_bytes

    async def http(self, client: Client) -> None:
        """A body is streamed, whatever its size, unless its `model` has to pick the upstream."""
        with Presence(client, delay=None) as presence, suppress(Cut):
            body: bytes | AsyncIterator[bytes] | None = None
            model = ""
            if self._upstreams.several and b"json" in client.headers.get(b"content-type", b""):
                body = await client.body(self._max_bytes)
                named = document.decode(NAMED, await client.decompress(body, self._max_bytes))
                model = named.model if named else ""
            elif b"transfer-encoding" in client.headers or int(
                client.header(b"content-length") or 0
            ):
                body = _upload(client, presence)
            if not isinstance(body, AsyncIterator):
                presence.watch()
            answer = await self._upstreams.relaying(model).send(Call(client, body))
            try:
                await client.start(answer.status, answer.headers)
                while chunk := await answer.read():
                    await client.write(chunk)
            finally:
                await answer.close()
            await client.write(b"", last=True)

    async def websocket(self, client: Client) -> None:
        """The upstream is connected first, so that its refusal reaches the client as a status."""
        near = WebSocket(client.scope, client.receive, client.send)
        upstream = self._upstreams.relaying(near.query_params.get("model", ""))
        try:
            far = await upstream.session.ws_connect(
                upstream.url(client),
                headers=forwarded(client, HANDSHAKE),
                protocols=client.scope["subprotocols"],
                proxy=upstream.proxy,
                max_msg_size=self._max_bytes,
            )
        except aiohttp.WSServerHandshakeError as error:
            status = error.status if error.status >= 400 else 502
            raise Refusal(
                status, "upstream_refused", "the upstream refused the WebSocket"
            ) from None
        except aiohttp.ClientError as error:
            raise upstream.unreachable(error) from None
        async with far:
            await near.accept(far.protocol)
            await asyncio.gather(_outward(near, far), _inward(far, near))


async def _upload(client: Client, presence: Presence) -> AsyncIterator[bytes]:
    async for chunk in client.chunks():
        yield chunk
    presence.watch()


async def _outward(near: WebSocket, far: aiohttp.ClientWebSocketResponse) -> None:
    with suppress(aiohttp.ClientError, ConnectionError):
        while (message := await near.receive())["type"] == "websocket.receive":
            if (text := message.get("text")) is not None:
                await far.send_str(text)
            else:
                await far.send_bytes(message["bytes"])
        reason = message.get("reason") or ""
        await far.close(code=_sendable(message["code"]), message=reason.encode())


async def _inward(far: aiohttp.ClientWebSocketResponse, near: WebSocket) -> None:
    with suppress(WebSocketDisconnect):
        while True:
            message = await far.receive()
            if message.type is aiohttp.WSMsgType.TEXT:
                await near.send_text(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await near.send_bytes(message.data)
            else:
                break
        if near.client_state.name == "CONNECTED":
            await near.close(_sendable(far.close_code), message.extra)


def _sendable(code: int | None) -> int:
    """Two close codes describe a close, but may not be sent in one."""
    return FAILED if code == DROPPED else NORMAL if not code or code == NO_STATUS else code
