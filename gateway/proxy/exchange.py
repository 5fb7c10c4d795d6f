"""One request on its way through the proxy, and the row that it leaves in the log."""

import json
import os
import textwrap
import time
from collections.abc import Iterator
from dataclasses import dataclass

from gateway.proxy.choice import Choice
from gateway.proxy.client import Client, Headers
from gateway.proxy.routes import printable
from gateway.store.log.conversations import Turn
from gateway.store.records import Ended, Request
from gateway.wire import thinking
from gateway.wire.reply import Reply
from gateway.wire.request import ClientRequest
from gateway.wire.transcript import Transcript
from policies.variants.tree import BASELINE

CLIENT_CLOSED = 499  # nginx's status for a client that left before any reply.
ERROR_CHARS = 2000
SHORTEST_KEY = 8  # Shorter ones are stand-ins, such as "x", for a server that wants none.


def new_id(now: float) -> str:
    """Unguessable, but in time order, which lets the store find one without an index."""
    return f"{int(now):08x}{os.urandom(10).hex()}"


@dataclass(slots=True)
class Exchange:
    """What is known so far about one request."""

    client: Client
    request: ClientRequest
    id: str
    created_at: float
    choice: Choice
    rewritten: bytes | None = None
    resent: bool = False
    """The rewrite got a 400, and the client's original was sent in its place."""
    provider: str = ""
    status: int = CLIENT_CLOSED
    served_model: bytes | None = None
    transcript: Transcript | None = None
    error: str | None = None
    """What went wrong, where the upstream's body can't say."""
    recorded: bool = False

    def headers(self) -> Headers:
        return [
            (b"x-causeway-request-id", self.id.encode()),
            (b"x-causeway-route", self.choice.route.encode()),
            (b"x-causeway-variant", (BASELINE if self.resent else self.choice.variant).encode()),
        ]

    def attempts(self) -> Iterator[bytes]:
        """The bodies to send, each only if the one before got a 400.

        Thinking is left out once the provider refuses it, where Causeway may be why. What was left
        out then stays out, which keeps the conversation's later thinking valid.
        """
        choice, own = self.choice, self.request.body
        unbound = choice.unbound or 0
        for body in (own,) if self.rewritten is None else (self.rewritten, own):
            self.resent = self.rewritten is not None and body is own
            sent, count = thinking.strip(body, unbound) if unbound else (body, 0)
            choice.unbound = count or None
            yield sent
            if choice.may_unbind and (bare := thinking.strip(body)).messages > count:
                choice.unbound = bare.messages
                yield bare.body

    def turn(self, reply: Reply, key_hash: str | None) -> Turn:
        """A 400 is the variant's fault only if the client's own prompt then succeeded."""
        served, client_id = self.status < 400, self.client.header(b"x-client-request-id")
        if self.resent and served:
            self.choice.missed = "refused"
        key_hash = key_hash if served else None  # An error vouches for no key.
        client_id = client_id and printable(client_id)
        return self.choice.turn(self.id, self.created_at, reply, client_id, key_hash)

    def row(self, ended: Ended, body: bytes, reply: Reply, turn: Turn) -> Request:
        request, parsed, choice = self.request, self.request.parsed, self.choice
        if ended == "completed" and (reply.failed or self.status >= 300):
            ended = "upstream_error"
        elif ended == "completed" and reply.queued:
            ended = "queued"
        error = self.error or reply.error
        served = self.served_model
        return Request(
            id=self.id,
            created_at=self.created_at,
            route=choice.route,
            wire=parsed.wire,
            model=parsed.model,
            query=parsed.query if choice.query is None else choice.query,
            baseline=parsed.baseline,
            body=body,
            conversation=choice.conversation,
            ended=ended,
            status=self.status,
            error=error and _for_log(error, self.client.key),
            first_turn=choice.first_turn,
            exchange=turn.exchange,
            follows=choice.follows,
            asked=choice.trail.asked if choice.trail else None,
            unbound=choice.unbound,
            tools=parsed.tools,
            end_user=request.end_user,
            key_hash=turn.key_hash,
            client_id=turn.client_id,
            headers=json.dumps(carried) if (carried := self.client.carried) else None,
            signature=parsed.signature,
            size=len(self.rewritten or request.body),
            baseline_version=choice.baseline_version,
            arm=choice.arm,
            release=choice.release,
            epoch=choice.epoch,
            variant=choice.variant,
            propensity=choice.propensity,
            chances=choice.chances,
            prompt=None if self.resent else choice.prompt,
            shots=choice.shots,
            forecast=choice.forecast,
            missed=choice.missed,
            refused=self.resent and self.status < 400,
            model_version=served.decode("latin-1") if served else reply.model_version,
            reply_id=reply.id,
            reply=reply.text,
            tool_calls=reply.tool_calls,
            hosted_calls=reply.hosted_calls,
            finish_reason=reply.finish_reason,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cached_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            service_tier=reply.service_tier,
            latency_ms=(time.time() - self.created_at) * 1000,
        )


def _for_log(error: str, key: bytes | None) -> str:
    """Without the key, which a 401 may quote. Cut between words, so redaction sees whole ones."""
    if key and len(key) >= SHORTEST_KEY:
        error = error.replace(key.decode("latin-1"), "[key]")
    return textwrap.shorten(error[: 4 * ERROR_CHARS], ERROR_CHARS, placeholder=" …")
