"""One logged call, as each tool exports it: OpenAI's batches, Langfuse, LangSmith, or plain JSON.

Each function raises `ValueError` for a row that it can't read.
"""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from gateway.files import chats, values
from gateway.files.columns import key
from gateway.wire import translation
from gateway.wire.document import Json, inner, loosely, objects
from gateway.wire.formats import FORMATS
from gateway.wire.request import Wire

MESSAGES = ("messages", "conversation", "conversations")

_SESSION = ("session_id", "thread_id", "conversation_id")
_NUMBERS = ("temperature", "top_p", "max_tokens", "max_completion_tokens")
_PARAMETERS = (*chats.TASK_FIELDS, *_NUMBERS, "stop")
_SENT = {*translation.FIELDS, "model", "system", "output_config"}
"""A traced call's other arguments are its SDK's own, such as a key or a timeout."""
_BESIDE_A_REPLY = {"usage", "usage_metadata", "model", "id", "type"}
_BLOCKS = ("tool_use", "tool_result", "thinking")
_PARTS = ("text", "reasoning", "tool_call", *_BLOCKS)
_NAMING = ("name", "description")
_IN_RESPONSES = dict.fromkeys(("max_tokens", "max_completion_tokens"), "max_output_tokens")


class Logged(NamedTuple):
    """A request with its conversation so far, and the reply to it, if that was kept."""

    wire: Wire
    request: Json
    reply: Json | None
    """A response's whole body."""
    at: float | None = None
    session: str | None = None
    user: str | None = None


class Record:
    """A row's fields, under any spelling of their names. JSON that is held as text is decoded."""

    def __init__(self, fields: Json) -> None:
        self._fields = {key(str(name)): value for name, value in fields.items()}

    def has(self, *names: str) -> bool:
        return any(key(name) in self._fields for name in names)

    def get(self, *names: str) -> object:
        found = (self._fields.get(key(name)) for name in names)
        value = next((each for each in found if not values.is_blank(each)), None)
        with contextlib.suppress(ValueError):
            for _ in range(2):  # Text that was JSON already is encoded again in an export.
                if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
                    value = chats.decoded(value)
        return value

    def part(self, *names: str) -> Json:
        return found if isinstance(found := self.get(*names), dict) else {}

    def text(self, *names: str) -> str | None:
        found = self.get(*names)
        return str(found) if isinstance(found, str | int) else None


def is_export(row: Record) -> bool:
    traced = row.has("trace_id", "session_id", "start_time") and row.has("input", "output")
    return traced or row.has("custom_id", "run_type", "observations")


def logged_in(row: Record) -> Iterator[Logged]:
    """The LLM calls in a row. A span of any other kind has none but those nested in it."""
    nested = objects(row.get("observations", "child_runs"))
    if row.has("run_type"):
        if key(row.text("run_type") or "") == "llm":
            yield _langsmith(row)
    elif row.has("trace_id") and row.has("type"):
        if key(row.text("type") or "") == "generation":
            yield _plain(row)
    elif not nested:
        yield _plain(row)
    for each in nested:
        for call in logged_in(Record(each)):
            yield call._replace(session=call.session or _session(row))


def batched(line: Record, output: Record | None) -> Logged:
    """A line of a batch's input file, with the line of its output file that answers it."""
    response = output.part("response") if output else {}
    reply = inner(response, "body") if response.get("status_code", 200) == 200 else None
    wire, request = _request(line.part("body"))
    at = _time(reply.get("created", reply.get("created_at"))) if reply else None
    return Logged(wire, request, reply or None, at)


def _plain(row: Record) -> Logged:
    """Also Langfuse's generations and traces."""
    given = row.get(*MESSAGES, "request", "body", "input")
    if isinstance(given, str) and not (row.has(*MESSAGES) or chats.holds_messages(given)):
        given = [{"role": "user", "content": given}]
    request = given if isinstance(given, dict) and "role" not in given else {"messages": given}
    beside = {name: row.get(name) for name in (*_PARAMETERS, "system")}
    beside["model"] = row.text("model", "provided_model_name", "model_name")
    settings = Record(row.part("model_parameters"))
    said = row.get("response", "output", "reply", "completion")
    wire, request = _request(_present(_parameters(settings) | _present(beside) | request), said)
    reply = None if row.text("level") == "ERROR" else _reply(wire, said)
    at = _time(row.get("start_time", "timestamp", "created_at"))
    return Logged(wire, request, reply, at, _session(row), row.text("user_id", "user"))


def _langsmith(row: Record) -> Logged:
    """Its own `session_id` is the project, and the conversation is in its metadata."""
    extra = row.part("extra")
    about, settings = (Record(inner(extra, name)) for name in ("metadata", "invocation_params"))
    model = settings.text("model", "model_name") or about.text("ls_model_name")
    sent = {name: value for name, value in row.part("inputs").items() if name in _SENT}
    wire, request = _request(_present(_parameters(settings) | {"model": model} | sent))
    reply = None if row.get("error") else _reply(wire, row.get("outputs") or None)
    session = about.text(*_SESSION) or row.text("thread_id")
    return Logged(
        wire, request, reply, _time(row.get("start_time")), session, about.text("user_id")
    )


def _request(given: Json, said: object = None) -> tuple[Wire, Json]:
    """Its format may show only in what was `said` in reply."""
    listed = given.get("messages", given.get("input"))
    items = [*objects(listed), *objects(said if isinstance(said, list) else [said])]
    if any(map(_is_an_item, items)) or ("input" in given and "messages" not in given):
        others = {_IN_RESPONSES.get(k, k): v for k, v in given.items() if k != "messages"}
        return "responses", others | {"input": listed}
    request = chats.request_of(given)
    # Langfuse lists the tools of a LangChain call among its messages.
    if tools := [each for each in objects(listed) if _is_a_tool(inner(each, "content"))]:
        turns = [each for each in objects(listed) if each not in tools]
        request = chats.request_of(given | {"messages": turns})
        request["tools"] = [each["content"] for each in tools]
    parts = [part for turn in request["messages"] for part in objects(turn["content"])]
    claudes = any("input_schema" in each for each in objects(request.get("tools")))
    # LangChain's messages are in no provider's format, though its tools are.
    as_sent = objects(listed) and not tools and all("role" in each for each in objects(listed))
    as_sent = as_sent and not any(turn["role"] == "tool" for turn in request["messages"])
    if not (as_sent and (claudes or any(part.get("type") in _BLOCKS for part in parts))):
        return "chat", _with_functions(request) if claudes else request
    system, turns = chats.without_prompt(request["messages"])
    return "messages", request | _present({"system": system or None, "messages": turns})


def _is_an_item(entry: Json) -> bool:
    """Whether only the Responses API has such an entry."""
    kinds = {part.get("type") for part in objects(entry.get("content"))}
    called = "role" not in entry and "call_id" in entry and "type" in entry
    return called or "input_text" in kinds or "output_text" in kinds


def _is_a_tool(content: Json) -> bool:
    return bool(inner(content, "function") or inner(content, "input_schema"))


def _with_functions(request: Json) -> Json:
    """With Anthropic's tools, and its choice of one, as Chat has them."""
    functions = (
        {"parameters": each.get("input_schema")} | {k: each[k] for k in _NAMING if k in each}
        for each in objects(request["tools"])
    )
    tools = [{"type": "function", "function": each} for each in functions]
    choice = inner(request, "tool_choice")
    forced = {"type": "function", "function": {"name": choice.get("name")}}
    chosen = {"tool": forced, "any": "required", "none": "none"}.get(str(choice.get("type")))
    return _present(request | {"tools": tools, "tool_choice": chosen})


def _reply(wire: Wire, given: object) -> Json | None:
    """A response's body, from one or from the message in it. Other JSON is the model's own."""
    match given:
        case None | {"error": str() | dict()} | {"generations": [] | [[]]}:
            return None
        case {"choices": [] | [dict(), *_]} | {"object": "response"} if isinstance(given, dict):
            return given
        case {"generations": [[first, *_], *_] | [first, *_]} if isinstance(first, dict):
            message = inner(first, "message") or {"content": first.get("text")}
            return as_reply(wire, [inner(first, "generation_info") | message])
        case ["assistant", str(text)]:
            return _reply(wire, text)
        case dict() if len(own := given.keys() - _BESIDE_A_REPLY) == 1 and _wraps(given, *own):
            return _reply(wire, given[own.pop()])
    entries = objects(given if isinstance(given, list) else [given])
    if wire == "responses" and any(map(_is_an_item, entries)):
        return as_reply(wire, entries)
    if entries and chats.is_message(entries[-1]):
        return as_reply(wire, entries[-1:])
    parts = isinstance(given, list) and entries and all(e.get("type") in _PARTS for e in entries)
    return as_reply(wire, [{"content": given if parts else values.reference(given, "reply")}])


def _wraps(holder: Json, name: str) -> bool:
    """Tracing puts what a function returned under a name."""
    held = objects(holder[name] if name == "messages" else [holder[name]])
    is_message = name in ("message", "messages") and any(map(chats.is_message, held))
    return is_message or name in ("output", "outputs")


def as_reply(wire: Wire, entries: list[Json]) -> Json:
    """The response that would have put these entries in a conversation."""
    if wire == "responses":
        return {"status": "completed", "output": [*map(_output_item, entries)]}
    message = chats.message_of((last := entries[-1]) | {"role": "assistant"})
    parts = objects(message["content"])
    if (
        wire == "messages"
        or last.get("stop_reason")
        or any(p.get("type") in _BLOCKS for p in parts)
    ):
        text = [{"type": "text", "text": chats.text_of(message, "reply")}]
        calls = (
            {"type": "tool_use", "id": call["id"], "name": call["function"]["name"]}
            | {"input": loosely(call["function"]["arguments"].encode())}
            for call in message.get("tool_calls", ())
        )
        content = [*(parts or text), *calls]
        return {"type": "message", "content": content, "stop_reason": last.get("stop_reason")}
    return {"choices": [{"message": message, "finish_reason": last.get("finish_reason")}]}


def tool(wire: Wire, name: str, arguments: set[str]) -> Json:
    """As much of a tool's definition as its calls show."""
    schema = {"type": "object", "properties": {each: {} for each in sorted(arguments)}}
    if wire == "messages":
        return {"name": name, "input_schema": schema}
    function = {"name": name, "parameters": schema}
    return {"type": "function"} | (function if wire == "responses" else {"function": function})


def wire_of(call: Logged) -> Wire:
    """The format of its reply, which may show Anthropic's where a plain request didn't."""
    return "messages" if call.reply and call.reply.get("type") == "message" else call.wire


def entries_of(call: Logged) -> list[Json]:
    if isinstance(text := call.request.get("input"), str):
        return [{"role": "user", "content": text}]
    return FORMATS[call.wire].entries(call.request)


def _output_item(entry: Json) -> Json:
    if entry.get("type", "message") != "message":
        return entry
    text = [{"type": "output_text", "text": chats.text_of(entry, "reply")}]
    return {"type": "message", "role": "assistant", "content": text}


def _parameters(settings: Record) -> Json:
    """Those whose values are as a provider takes them. Langfuse writes some numbers as text."""
    found = {name: settings.get(name) for name in _PARAMETERS}
    found |= {k: loosely(v.encode()) for k in _NUMBERS if isinstance(v := found[k], str)}
    return {k: v for k, v in found.items() if k == "tool_choice" or not isinstance(v, str)}


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _session(row: Record) -> str | None:
    return None if row.has("run_type") else row.text(*_SESSION)


def _time(value: object) -> float | None:
    """From ISO 8601, which is in UTC unless it says otherwise, or from Unix's time."""
    if isinstance(value, str):
        try:
            value = float(value) if value.isdigit() else datetime.fromisoformat(value.strip())
        except ValueError:
            raise ValueError(f"its time, {value!r:.40}, is not in ISO 8601") from None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, int | float) and value > 0:
        return value / 1000 if value > 1e11 else value
    return None
