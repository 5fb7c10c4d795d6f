"""One logged call, as each tool exports it: OpenAI's batches, Langfuse, LangSmith, or plain JSON.

Each function raises `ValueError` for a row that it can't read.
"""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from gateway.files import chats, values
from gateway.files.columns import key
from gateway.wire.document import Json, inner, objects
from gateway.wire.formats import FORMATS
from gateway.wire.request import Wire

MESSAGES = ("messages", "conversation", "conversations")

_SESSION = ("session_id", "thread_id", "conversation_id")
_PARAMETERS = (*chats.TASK_FIELDS, "temperature", "top_p", "max_completion_tokens", "stop")
_BLOCKS = ("tool_use", "tool_result", "thinking")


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
        if isinstance(value, str) and value.lstrip()[0] in '[{"':
            with contextlib.suppress(ValueError):
                return chats.decoded(value)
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
        if row.text("run_type") == "llm":
            yield _langsmith(row)
    elif row.has("trace_id") and row.has("type"):
        if row.text("type") == "GENERATION":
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
    wire, request = _request(_present(_parameters(settings) | _present(beside) | request))
    reply = _reply(wire, row.get("response", "output", "reply", "completion"))
    at = _time(row.get("start_time", "timestamp", "created_at"))
    return Logged(wire, request, reply, at, _session(row), row.text("user_id", "user"))


def _langsmith(row: Record) -> Logged:
    """Its own `session_id` is the project, and the conversation is in its metadata."""
    extra = row.part("extra")
    about, settings = (Record(inner(extra, name)) for name in ("metadata", "invocation_params"))
    model = settings.text("model", "model_name") or about.text("ls_model_name")
    wire, request = _request(
        _present(_parameters(settings) | {"model": model}) | row.part("inputs")
    )
    reply = _reply(wire, row.get("outputs"))
    session = about.text(*_SESSION) or row.text("thread_id")
    return Logged(
        wire, request, reply, _time(row.get("start_time")), session, about.text("user_id")
    )


def _request(given: Json) -> tuple[Wire, Json]:
    listed = given.get("messages", given.get("input"))
    typed = any("role" not in each and "call_id" in each for each in objects(listed))
    if typed or ("input" in given and "messages" not in given):
        return "responses", {k: v for k, v in given.items() if k != "messages"} | {"input": listed}
    request = chats.request_of(given)
    # Langfuse lists the tools of a LangChain call among its messages.
    if tools := [each for each in objects(listed) if inner(inner(each, "content"), "function")]:
        turns = [each for each in objects(listed) if each not in tools]
        request = chats.request_of(given | {"messages": turns})
        request["tools"] = [each["content"] for each in tools]
    parts = [part for turn in request["messages"] for part in objects(turn["content"])]
    if not any(part.get("type") in _BLOCKS for part in parts):
        return "chat", request
    system, turns = chats.without_prompt(request["messages"])
    return "messages", request | {"system": system, "messages": turns}


def _reply(wire: Wire, given: object) -> Json | None:
    """A response's body, from one or from the message in it."""
    match given:
        case None | {"error": str() | dict()}:
            return None
        case {"choices": list()} | {"object": "response"} if isinstance(given, dict):
            return given
        case {"generations": [[first, *_], *_] | [first, *_]} if isinstance(first, dict):
            return _reply(wire, first.get("message") or first.get("text"))
        case {"messages": [*_, last]} | {"output": last} if wire != "responses":
            return _reply(wire, last)
        case {"output": list(items)} | list(items) if wire == "responses":
            return {"status": "completed", "output": items}
        case [{"role": _}, *_] if isinstance(given, list):
            return _reply(wire, given[-1])
    if not (isinstance(given, dict) and chats.is_message(given)):
        given = {"content": given if isinstance(given, list) else values.reference(given, "reply")}
    return as_reply(wire, [given])


def as_reply(wire: Wire, entries: list[Json]) -> Json:
    """The response that would have put these entries in a conversation."""
    if wire == "responses":
        return {"status": "completed", "output": [*map(_output_item, entries)]}
    message = chats.message_of(entries[-1] | {"role": "assistant"})
    parts = objects(message["content"])
    if wire == "messages" or any(part.get("type") in _BLOCKS for part in parts):
        text = [{"type": "text", "text": chats.text_of(message, "reply")}]
        return {"type": "message", "content": parts or text}
    return {"choices": [{"message": message}]}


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
