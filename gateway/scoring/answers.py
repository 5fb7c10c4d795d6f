"""A reply with what a scorer may know about it, and the free checks applied to one."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from gateway.config import Route
from gateway.llm.cases import Case, NotReplayable, client_request
from gateway.store.learning import replays
from gateway.store.protocol import Store
from gateway.store.records import Request
from gateway.wire.answer import text_of, to_compare
from gateway.wire.document import Json
from gateway.wire.formats import FORMATS
from gateway.wire.reply import logged_calls
from gateway.wire.request import Wire
from gateway.wire.turns import Attachment, Turn
from reward import checks


@dataclass(frozen=True)
class Answer:
    """`request` is the client's own, with its baseline: nothing here reveals the variant.

    `reply` loses any thinking that the model wrote ahead of its answer, and gains any start of JSON
    that the request gave it.
    """

    request: Json
    baseline: str
    query: str
    reply: str
    logged_tool_calls: str | None = None
    finish_reason: str | None = None
    reference: str | None = None
    wire: Wire = "chat"

    def __post_init__(self) -> None:
        object.__setattr__(self, "reply", text_of(self.wire, self.request, self.reply))

    @classmethod
    def logged(
        cls, request: Request, reference: str | None = None, body: Json | None = None
    ) -> "Answer":
        reply = (request.reply, request.tool_calls, request.finish_reason)
        body = body or client_request(request)
        return cls(body, request.baseline, request.query, *reply, reference, request.wire)

    @classmethod
    def in_full(cls, store: Store, request: Request, reference: str | None = None) -> "Answer":
        """With the turns behind `previous_response_id` too, where the log has them."""
        earlier = functools.partial(replays.earlier_turn, store, key_hash=request.key_hash)
        with contextlib.suppress(NotReplayable):
            body = Case.logged(request, None, earlier).request(request.model, request.baseline)
            return cls.logged(request, reference, body)
        return cls.logged(request, reference)

    @property
    def compared(self) -> str:
        """What stands against the reference: the text, or a tool call's arguments."""
        return to_compare(self.request, self.reply, self.logged_tool_calls, self.reference or "")

    @property
    def tool_calls(self) -> list[tuple[str, str]]:
        return [(call.full_name, call.arguments) for call in logged_calls(self.logged_tool_calls)]

    @property
    def turns(self) -> list[str]:
        """The conversation as lines of text, without the message that holds the baseline."""
        turns = FORMATS[self.wire].turns(self.request)
        shown = (turn for turn in turns if (turn.role, turn.text) != ("system", self.baseline))
        return [line for turn in shown for line in _lines(turn)]


def check(name: str, answer: Answer, route: Route) -> str | None:
    """What is wrong with the answer: "" if nothing is, and None if the check doesn't apply."""
    wire, request = FORMATS[answer.wire], answer.request
    try:
        match name:
            case "complete":
                return checks.complete(answer.finish_reason) if answer.finish_reason else None
            case "tool_call" if "tools" in wire.held and wire.previous(request):
                return None  # The tools were given with an earlier turn.
            case "tool_call" if answer.tool_calls:
                return checks.valid_tool_calls(answer.tool_calls, wire.tools(request))
            case _ if answer.tool_calls and not answer.reply:
                return None
            case "json":
                return checks.valid_json(answer.reply)
            case "schema" if (schema := route.json_schema or wire.schema(request)) is not None:
                return checks.valid_json(answer.reply, schema)
            case "regex" if route.regex:
                return checks.matches(answer.reply, route.regex)
    except checks.BadSchema:
        return None
    return None


def _lines(turn: Turn) -> Iterator[str]:
    shown = (f"[{each.kind}]" if isinstance(each, Attachment) else each for each in turn.pieces)
    if text := "\n".join(each for each in shown if isinstance(each, str)):
        yield f"{turn.role}: {text}"
    for call in turn.calls:
        yield f"assistant: {call.name}({call.arguments})"
