"""Read chat messages as people's tools write them. Each function raises `ValueError`."""

import ast
import json
import re

from gateway.files.values import MAX_TEXT_CHARS, text
from gateway.wire.document import Json, inner, objects
from gateway.wire.reply import as_text

TASK_FIELDS = ("tools", "tool_choice", "response_format")
"""What a request says of its task, beside its messages."""

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_BESIDE_CONTENT = {
    *("type", "tool_calls", "function_call", "refusal", "reasoning_content", "usage"),
    *("stop_reason", "finish_reason", "additional_kwargs", "response_metadata"),
}
_CLAUDES_PARTS = ("tool_use", "thinking", "redacted_thinking")
_UNREAD_PARTS = {"tool-call", "tool-result"}
_SERIALIZED = re.compile(r"\s*[\[{]\s*+\{?\s*[\"']")
_ROLE = re.compile(rf"[\"']role[\"']\s*:\s*[\"'](?:{'|'.join(_ROLES)})[\"']", re.IGNORECASE)


def holds_messages(value: object) -> bool:
    """Whether a cell that should be a query is a whole chat, or the text of one."""
    if isinstance(value, str):
        return bool(_SERIALIZED.match(value) and _ROLE.search(value) and "content" in value)
    return isinstance(value, list)


def request_of(value: object) -> Json:
    """A request with OpenAI's `messages`, from a request or from the messages alone."""
    request = decoded(value) if isinstance(value, str) else value
    if not isinstance(request, dict) or "role" in request:
        request = {"messages": [request] if isinstance(request, dict) else request}
    messages = request.get("messages", request.get("input"))
    if isinstance(messages, list) and len(messages) == 1 and isinstance(messages[0], list):
        messages = messages[0]  # LangChain logs a batch of one.
    if messages is None:
        raise ValueError("it has no messages")
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise ValueError("the messages are not a list of objects")
    turns = [*map(message_of, messages)]
    prompt = request.get("system") or request.get("instructions")
    if prompt and not any(turn["role"] == "system" for turn in turns):
        turns.insert(0, {"role": "system", "content": prompt})
    others = request.keys() - {"messages", "input", "system", "instructions"}
    return {key: request[key] for key in sorted(others)} | {"messages": turns}


def message_of(given: Json) -> Json:
    """OpenAI's shape of a message, from that, LangChain's or ShareGPT's."""
    named = given.get("role") or given.get("from")
    if isinstance(given.get("id"), list) and inner(given, "kwargs"):
        named = str(given["id"][-1]).removesuffix("Chunk").removesuffix("Message")
    elif named is None and str(given.get("type")) in _ROLES:
        named = given["type"]
    fields = inner(given, "kwargs", "data") or given
    if (role := _ROLES.get(spelled := str(named or "tool").strip().lower())) is None:
        raise ValueError(f"a message's role is {spelled[:40]!r}, not one of {tuple(_ROLES)}")
    if not fields.keys() & {"content", "value"}:
        for name in filter(fields.get, ("parts", "text", "message")):
            raise ValueError(f"a message has its words under {name!r}: put them under 'content'")
    message = {"role": role, "content": fields.get("content", fields.get("value"))}
    if not isinstance(message["content"], str | list | None):
        message["content"] = as_text(message["content"])
    extra = inner(fields, "additional_kwargs")
    older = [fields.get("function_call") or extra.get("function_call")]
    inline = [each for each in objects(message["content"]) if each.get("type") == "tool_call"]
    if calls := objects(fields.get("tool_calls") or extra.get("tool_calls") or inline or older):
        message["tool_calls"] = [*map(_call, calls)]
    if isinstance(message["content"], list):
        message["content"] = _content(message["content"], own=fields is given and not calls)
    if answers := fields.get("tool_call_id") or extra.get("tool_call_id"):
        message["tool_call_id"] = answers
    return message | ({"name": fields["name"]} if fields.get("name") else {})


def is_message(given: Json) -> bool:
    """A model's own JSON may have a field named `role` or `content` too."""
    if "role" in given:
        return str(given["role"]).lower() in _ROLES
    others = given.keys() - {"content"}
    if "content" in given and (not others or others & _BESIDE_CONTENT):
        return True
    return bool(others & {"kwargs", "call_id"})


def without_prompt(messages: list[Json]) -> tuple[str, list[Json]]:
    """The first system message's text, and the other messages."""
    first = next((each for each in messages if each["role"] == "system"), {})
    return text_of(first, "prompt"), [each for each in messages if each is not first]


def text_of(message: Json, field: str = "query") -> str:
    if not isinstance(content := message.get("content"), list):
        return text(content, field)
    pieces = (piece.get("text") if isinstance(piece, dict) else piece for piece in content)
    return "\n".join(text(piece, field) for piece in pieces if piece is not None)


def answer_in(message: Json) -> str:
    """Its text, or else the arguments of its last call."""
    calls = (call["function"]["arguments"] for call in reversed(message.get("tool_calls", [])))
    return text_of(message, "reply") or next(calls, "")


def parts(value: object) -> dict[str, str]:
    """The `prompt` and the last `query`, of messages or of a request."""
    prompt, turns = without_prompt(request_of(value)["messages"])
    asked = next((each for each in reversed(turns) if each["role"] == "user"), {})
    return {"prompt": prompt, "query": text_of(asked)}


def _content(parts: list[object], *, own: bool) -> list[object] | str:
    """Unless it is the provider's `own` message, it keeps neither calls nor thinking there."""
    kinds = [str(part.get("type")) if isinstance(part, dict) else "" for part in parts]
    if unread := set(kinds) & _UNREAD_PARTS:
        raise ValueError(f"a message has a {min(unread)!r} part: give OpenAI's tool calls")
    idle = {"reasoning"} if own else {"reasoning", "tool_call", "function_call", *_CLAUDES_PARTS}
    return [part for part, kind in zip(parts, kinds, strict=True) if kind not in idle] or ""


def _call(call: Json) -> Json:
    spec = inner(call, "function") or call
    arguments = as_text(spec.get("arguments", spec.get("args")))
    function = {"name": spec.get("name"), "arguments": arguments}
    return {"id": call.get("id"), "type": "function", "function": function}


def decoded(cell: str) -> object:
    """JSON, or the Python literal that pandas writes for a column of lists."""
    try:
        is_python = len(cell) <= MAX_TEXT_CHARS and re.match(r"[\s\[{]*'", cell)
        return ast.literal_eval(cell.strip()) if is_python else json.loads(cell, strict=False)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("the messages are not whole JSON") from None
