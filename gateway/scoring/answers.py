"""A reply with what a scorer may know about it, and the free checks applied to one."""

from collections.abc import Iterator
from dataclasses import dataclass

from gateway.config import Route
from gateway.wire.document import Json, inner, objects
from gateway.wire.formats import FORMATS
from gateway.wire.reply import logged_calls
from gateway.wire.request import Wire
from reward import checks
from reward.replies import without_thinking


@dataclass(frozen=True)
class Answer:
    """`request` is the client's own, with its baseline: nothing here reveals the variant.

    `reply` loses any thinking that the model wrote ahead of its answer.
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
        object.__setattr__(self, "reply", without_thinking(self.reply))

    @property
    def tool_calls(self) -> list[tuple[str, str]]:
        return [(call.name, call.arguments) for call in logged_calls(self.logged_tool_calls)]

    @property
    def turns(self) -> list[str]:
        """The conversation as lines of text, without the message that holds the baseline."""
        items = FORMATS[self.wire].entries(self.request)
        return [line for item in items for line in _lines(item, self.baseline)]


def check(name: str, answer: Answer, route: Route) -> str | None:
    """What is wrong with the answer: "" if nothing is, and None if the check doesn't apply."""
    wire, request = FORMATS[answer.wire], answer.request
    try:
        match name:
            case "complete":
                return checks.complete(answer.finish_reason) if answer.finish_reason else None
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


def _lines(item: Json, baseline: str) -> Iterator[str]:
    role, content = item.get("role", "tool"), item.get("content") or item.get("output")
    parts = (str(part.get("text", f"[{part.get('type')}]")) for part in objects(content))
    text = content if isinstance(content, str) else "\n".join(parts)
    is_baseline = role in ("system", "developer") and text == baseline
    if text and not is_baseline and item.get("type") != "reasoning":
        yield f"{role}: {text}"
    is_call = "call_id" in item and "name" in item
    for call in [item] if is_call else objects(item.get("tool_calls")):
        call = inner(call, "function", "custom") or call
        yield f"assistant: {call.get('name')}({call.get('arguments') or call.get('input') or ''})"
