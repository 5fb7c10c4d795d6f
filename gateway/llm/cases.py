"""Turning a logged request into one that can be sent again faithfully, with no side effects."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from gateway.store.records import Request
from gateway.wire import thinking
from gateway.wire.document import Json
from gateway.wire.formats import FORMATS, with_prompt
from gateway.wire.interface import Format
from gateway.wire.pieces import LARGEST_ATTACHMENT, LEFT_OUT
from gateway.wire.reply import Reply, logged_calls
from gateway.wire.request import Wire

LONGEST_CHAIN = 100


class NotReplayable(Exception):
    """The message completes "these requests ..."."""


@dataclass(frozen=True)
class Case:
    """A request that can be sent again and scored. `id` is its row in the log or the imports."""

    id: str
    query: str
    baseline: str
    wire: Wire
    body: bytes
    reference: str | None = None
    history: tuple[Json, ...] = ()
    """The earlier turns, where the provider kept them and the request only pointed there."""
    headers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def logged(
        cls, request: Request, reference: str | None, earlier: Callable[[str], Request | None]
    ) -> "Case":
        """`earlier` finds the request whose reply has an id. Raises `NotReplayable`."""
        request = _unsigned(request)
        history: list[Json] = []
        wire = FORMATS[request.wire]
        own = body = _checked(request)
        link = wire.previous(own)
        for _ in range(LONGEST_CHAIN):
            if not link:
                sent = _resumed(wire, own, body) if history and wire.held else request.body
                facts = (request.id, request.query, request.baseline, request.wire, sent)
                headers = tuple(json.loads(request.headers or "{}").items())
                return cls(*facts, reference, tuple(history), headers)
            if (turn := earlier(link)) is None or turn.ended != "completed":
                raise NotReplayable("continue a response that isn't in the log")
            body, calls = _checked(_unsigned(turn)), logged_calls(turn.tool_calls)
            history[:0] = wire.as_history(body, Reply(text=turn.reply, calls=calls))
            link = wire.previous(body)
        raise NotReplayable(f"continue a chain of {LONGEST_CHAIN} responses or more")

    @classmethod
    def imported(
        cls, id: str, query: str, baseline: str, reference: str | None, request: str | None = None
    ) -> "Case":
        body = request or json.dumps({"messages": [{"role": "user", "content": query}]})
        return cls(id, query, baseline, "chat", body.encode(), reference)

    def request(self, model: str, prompt: str) -> Json:
        """The client's request under this prompt, for one plain reply that nobody stores."""
        own = with_prompt(self.wire, self.body, self.baseline) if self.baseline else self.body
        # In two steps, as a cache marker may divide them.
        body = _with_prompt(self.wire, own, prompt)
        return FORMATS[self.wire].replay(body, self.history) | {"model": model}


def tool_calls(logged: str | None) -> list[Json]:
    return list(json.loads(logged or "[]"))


def client_request(request: Request) -> Json:
    """A logged request as the client sent it; empty if the log doesn't have it."""
    try:
        return _with_prompt(request.wire, request.body, request.baseline)
    except (ValueError, RecursionError):
        return {}


def _with_prompt(wire: Wire, body: bytes, prompt: str) -> Json:
    return dict(json.loads(with_prompt(wire, body, prompt) if prompt else body))


def _resumed(wire: Format, own: Json, first: Json) -> bytes:
    """A later turn with what the provider held for it from the first, and no tie to that."""
    held = {key: first[key] for key in wire.held if key in first}
    return json.dumps(wire.replay(own, ()) | held).encode()


def _unsigned(request: Request) -> Request:
    """Signed thinking holds only under the prompt that made it, and only if nothing is redacted."""
    return replace(request, body=thinking.strip(request.body).body)


def _checked(request: Request) -> Json:
    if not (body := client_request(request)):
        raise NotReplayable("have no body in the log")
    if f'{LEFT_OUT}"'.encode() in request.body:
        raise NotReplayable(f"had an attachment of over {LARGEST_ATTACHMENT >> 20} MiB, not kept")
    if reason := next(FORMATS[request.wire].obstacles(body), None):
        raise NotReplayable(reason)
    return body
