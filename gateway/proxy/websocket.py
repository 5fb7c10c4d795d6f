"""WebSockets, such as the Realtime API's, relayed message by message."""

import asyncio
from contextlib import suppress

import aiohttp
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from gateway.proxy.client import Client
from gateway.proxy.upstream.pool import Cut
from gateway.proxy.upstream.relay import forwarded
from gateway.proxy.upstream.upstreams import Upstreams

HANDSHAKE = [b"sec-websocket-" + name for name in (b"key", b"version", b"extensions", b"protocol")]
NO_STATUS, DROPPED, NORMAL, FAILED = 1005, 1006, 1000, 1011


async def relay(client: Client, upstreams: Upstreams, max_bytes: int) -> None:
    """The upstream is connected first, so that its refusal reaches the client as a status."""
    near = WebSocket(client.scope, client.receive, client.send)
    upstream = upstreams.relaying(near.query_params.get("model", ""), client)
    target, headers = upstream.target(client), forwarded(client, HANDSHAKE)
    try:
        far = await upstream.session.connect(client, target, headers, max_bytes)
    except Cut as error:
        raise upstream.unreachable(error) from None
    async with far:
        await near.accept(far.protocol)
        await asyncio.gather(_outward(near, far), _inward(far, near))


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
        if near.client_state is WebSocketState.CONNECTED:
            await near.close(_sendable(far.close_code), message.extra)


def _sendable(code: int | None) -> int:
    """Two close codes describe a close, but may not be sent in one."""
    return FAILED if code == DROPPED else NORMAL if not code or code == NO_STATUS else code
