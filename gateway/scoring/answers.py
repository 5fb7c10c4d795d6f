"""A reply with what a scorer may know about it, and the free checks applied to one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.config import Route
from gateway.llm.cases import Json, objects, tool_calls
from reward import checks


@dataclass(frozen=True)
class Answer:
    """`request` is the client's own, with its baseline: nothing here reveals the variant."""

    request: Json
    baseline: str
    query: str
    reply: str
    logged_tool_calls: str | None = None
    finish_reason: str | None = None
    reference: str | None = None

    @property
    def tool_calls(self) -> list[tuple[str, str]]:
        return [(call["name"], call["arguments"]) for call in tool_calls(self.logged_tool_calls)]

    @property
    def turns(self) -> list[str]:
        """The conversation as lines of text, without the message that holds the baseline."""
        items = objects(self.request.get("messages") or self.request.get("input"))
        return [line for item in items for line in _lines(item, self.baseline)]


def check(name: str, answer: Answer, route: Route) -> str | None:
    """What is wrong with the answer: "" if nothing is, and None if the check doesn't apply."""
    try:
        match name:
            case "complete":
                return checks.complete(answer.finish_reason) if answer.finish_reason else None
            case "tool_call" if answer.tool_calls:
                return checks.valid_tool_calls(answer.tool_calls, _tools(answer.request))
            case _ if answer.tool_calls and not answer.reply:
                return None
            case "json":
                return checks.valid_json(answer.reply)
            case "schema" if (schema := route.json_schema or _format(answer.request)) is not None:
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
        call = _inner(call, "function", "custom")
        yield f"assistant: {call.get('name')}({call.get('arguments') or call.get('input') or ''})"


def _tools(request: Json) -> dict[str, Json | None]:
    """Each tool's schema by name. A custom tool takes free text, and has none."""
    found: dict[str, Json | None] = {}
    for tool in objects(request.get("tools")) + objects(request.get("functions")):
        spec = _inner(tool, "function", "custom")
        free_text = tool.get("type", "function") != "function"
        found[str(spec.get("name"))] = None if free_text else _object(spec.get("parameters"))
    return found


def _format(request: Json) -> Json | None:
    """The schema that the request asks for, in either wire format. JSON mode asks for an object."""
    wanted = _object(request.get("response_format") or _object(request.get("text")).get("format"))
    if wanted.get("type") == "json_object":
        return {"type": "object"}
    return _object(_inner(wanted, "json_schema").get("schema")) or None


def _inner(value: Json, *keys: str) -> Json:
    """Chat nests under a key what Responses keeps flat."""
    return next((value[key] for key in keys if isinstance(value.get(key), dict)), value)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
