"""The life of a request in any wire format: read, choose, rewrite, relay, record."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType

from msgspec.structs import replace

from gateway.proxy import passthrough
from gateway.proxy.access import Access
from gateway.proxy.choice import Caller, Choice, Chooser
from gateway.proxy.client import Client, Presence, Refusal
from gateway.proxy.conversations.memory import Conversations
from gateway.proxy.exchange import Exchange, new_id
from gateway.proxy.recorder import Recorder
from gateway.proxy.upstream.pool import Cut, framed
from gateway.proxy.upstream.relay import Outgoing, UpstreamReply, relayed
from gateway.proxy.upstream.upstreams import Upstreams
from gateway.store.records import Ended
from gateway.telemetry.metrics import Metrics
from gateway.wire import document, thinking
from gateway.wire.formats import read_request
from gateway.wire.reply import Reply
from gateway.wire.request import ClientRequest, Wire
from gateway.wire.transcript import Transcript

MAX_NESTING = 200
UNROUTED = "unrouted"
NO_REPLY = Reply()

log = logging.getLogger(__name__)


class FailOpen:
    """The boundary where a failure of ours is logged and counted, and the request goes on."""

    def __init__(self, metrics: Metrics, stage: str) -> None:
        self._stage, self._failures = stage, metrics.failures.labels(stage)
        self._quiet_until = 0.0

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        self._failures.inc()
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + 10
            log.error("failed to %s, and let the request through", self._stage, exc_info=error)
        return True


class Handler:
    def __init__(
        self,
        chooser: Chooser,
        conversations: Conversations,
        upstreams: Upstreams,
        recorder: Recorder,
        access: Access,
        metrics: Metrics,
        max_bytes: int,
    ) -> None:
        self._chooser, self._upstreams, self._recorder = chooser, upstreams, recorder
        self._conversations = conversations
        self._access, self._metrics, self._max_bytes = access, metrics, max_bytes
        self._parsing, self._choosing = FailOpen(metrics, "parse"), FailOpen(metrics, "choose")
        self._recording = FailOpen(metrics, "record")

    async def __call__(self, client: Client, wire: Wire, deployment: str = "") -> None:
        """`deployment` is the model that an Azure client names in the path."""
        original = await client.body(self._max_bytes)
        exchange = await self._read(client, wire, original, deployment)
        await self._choose(exchange)
        self._metrics.in_flight += 1
        try:
            with Presence(client) as presence:
                reply = await self._send(exchange, original)
                try:
                    last = await self._relay(exchange, reply, presence)
                finally:
                    await reply.close()
            await self._record(exchange, "completed")
            await client.write(last, last=True)
        except Refusal as refusal:
            exchange.status, exchange.error = refusal.status, str(refusal)
            await self._record(exchange, "upstream_error")
            await client.answer(
                refusal.status, refusal.body(client.scope["path"]), exchange.headers()
            )
        except Cut as cut:
            exchange.error = f"the upstream's reply stopped short: {cut}"
            await self._record(exchange, "upstream_cut")
        finally:
            self._metrics.in_flight -= 1
            if not exchange.recorded:
                await self._record(exchange, "client_left")

    async def count_tokens(self, client: Client, wire: Wire) -> None:
        """Relayed as it is, unless that is refused for thinking that a rewritten turn made."""
        original = await client.body(self._max_bytes)
        exchange = await self._read(client, wire, original, "")
        with Presence(client), suppress(Cut):
            reply = await self._send(exchange, original)
            if reply.status == 400 and thinking.strip(exchange.request.body).messages:
                await self._choose(exchange, is_turn=False)
                if exchange.choice.may_unbind:
                    await reply.close()
                    reply = await self._send(exchange, original)
            await passthrough.pass_on(reply, client)

    async def _read(self, client: Client, wire: Wire, original: bytes, deployment: str) -> Exchange:
        now = time.time()
        body = await client.decompress(original, self._max_bytes)
        if document.nested_beyond(body, MAX_NESTING):
            raise Refusal(400, "nested_too_deeply", f"the body nests more than {MAX_NESTING} deep")
        request = None
        with self._parsing:
            request = read_request(wire, body)
        request = request or ClientRequest.unreadable(wire, body)
        request.parsed.model = deployment or self._upstreams.model(request.parsed.model, client)
        id = new_id(now)
        return Exchange(client, request, id, now, Choice(UNROUTED, id))

    async def _choose(self, exchange: Exchange, *, is_turn: bool = True) -> None:
        """A choice is kept only once its rewrite is made, so that the log tells what was sent."""
        client, request = exchange.client, exchange.request
        with self._choosing:
            caller = Caller(
                client.key,
                request.end_user,
                client.header(b"x-causeway-route"),
                client.header(b"x-causeway-conversation") or request.conversation,
                _bypassed(client) or not request.readable,
            )
            choice = await self._chooser.choose(request.parsed, caller, is_turn=is_turn)
            exchange.choice.route = choice.route
            if choice.prompt is not None:
                exchange.rewritten = request.with_prompt(choice.prompt)
            exchange.choice = choice

    async def _send(self, exchange: Exchange, original: bytes) -> UpstreamReply:
        """The proxy's only retry: a client's SDK has its own, and ours would multiply them."""
        client, parsed = exchange.client, exchange.request.parsed
        upstream = self._upstreams.serving(parsed.model, client)
        exchange.provider = upstream.provider
        if exchange.rewritten is None and not exchange.choice.may_unbind:
            return await upstream.send(Outgoing(client, original, parsed.wire))
        attempts, own = exchange.attempts(), exchange.request.body
        body = self._next(attempts) or own
        while True:
            edited = body is not own
            outgoing = Outgoing(client, body if edited else original, parsed.wire, edited)
            reply = await upstream.send(outgoing)
            if reply.status != 400 or not (body := self._next(attempts)):
                return reply
            await reply.close()

    def _next(self, attempts: Iterator[bytes]) -> bytes:
        with self._choosing:
            return next(attempts, b"")
        return b""

    async def _relay(self, exchange: Exchange, reply: UpstreamReply, presence: Presence) -> bytes:
        """Pass on all but the reply's end, which may go only after the row is in the journal.

        A stream's bytes are never held back. Of a plain reply, the last read is, and is returned.
        """
        client, headers = exchange.client, dict(reply.headers)
        streamed = headers.get(b"content-type", b"").lower().startswith(b"text/event-stream")
        exchange.status, exchange.served_model = reply.status, headers.get(b"x-ms-served-model")
        exchange.transcript = transcript = Transcript(
            exchange.request.parsed.wire,
            streamed=streamed,
            encoding=headers.get(b"content-encoding"),
        )
        if streamed:
            presence.watch()
        # Without a length, a stream that stops short can still be aborted.
        await client.start(reply.status, relayed(reply, sized=not streamed) + exchange.headers())
        held, introduced = b"", False
        while chunk := await reply.read():
            with self._parsing:
                transcript.feed(chunk)
            if not streamed:
                chunk, held = held, chunk
            elif transcript.closed:
                await self._record(exchange, "completed")
            elif not introduced:
                introduced = self._introduce(exchange, transcript)
            if chunk:
                await client.write(chunk)
        cut = False
        with self._parsing:
            cut = not transcript.finish(deliberate=framed(reply.headers)) and reply.status < 300
        if cut:
            raise Cut("the stream ended before its last event")
        return held

    def _introduce(self, exchange: Exchange, transcript: Transcript) -> bool:
        """Let feedback name a reply that is still streaming. True once that is settled."""
        with self._choosing:
            if not transcript.begun:
                return False
            turn = exchange.turn(transcript.reply(), self._access.hash(exchange.client.key))
            self._conversations.remember(replace(turn, exchange=None))
        return True

    async def _record(self, exchange: Exchange, ended: Ended) -> None:
        """Only the first call counts: what happens after a reply was whole doesn't change it."""
        if exchange.recorded:
            return
        exchange.recorded = True
        reply, body = NO_REPLY, b""
        with self._parsing:
            reply = exchange.transcript.reply() if exchange.transcript else reply
        with self._parsing:
            body = exchange.request.for_log()
        with self._recording:
            turn = exchange.turn(reply, self._access.hash(exchange.client.key))
            with self._choosing:
                self._conversations.remember(turn)
            row = exchange.row(ended, body, reply, turn)
            await self._recorder.record(row, exchange.client, exchange.provider)


def _bypassed(client: Client) -> bool:
    return client.headers.get(b"x-causeway-bypass", b"0").lower() not in (b"0", b"false", b"")
