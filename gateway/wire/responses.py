"""OpenAI's Responses. A stream's last event repeats the whole reply."""

from collections.abc import Iterator, Sequence

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from gateway.wire import document
from gateway.wire.content import Content, text_of
from gateway.wire.document import Json, objects
from gateway.wire.interface import Format
from gateway.wire.reply import Reply, Stream, ToolCall, as_text
from gateway.wire.request import Body, ClientRequest, Entry, Identified, Slot, parse, system_message

LAST_EVENTS = ("response.completed", "response.incomplete")


class ResponsesBody(Body):
    instructions: Raw = Raw()
    input: list[Entry] | str | None = None
    previous_response_id: str | None = None
    conversation: Identified | str | None = None


class Item(Struct, gc=False):
    type: str | None = None
    content: Content = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | dict[str, Raw] | None = None
    input: str | None = None

    def call(self) -> ToolCall:
        arguments = as_text(self.arguments) or self.input or ""
        return ToolCall(self.call_id or "", self.name or self.type or "", arguments)


class Details(Struct, gc=False):
    cached_tokens: int | None = None
    reason: str | None = None


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: Details | None = None


class Response(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    incomplete_details: Details | None = None
    output: list[Item] | None = None
    usage: Usage | None = None
    error: dict[str, Raw] | str | None = None

    def reply(self) -> Reply:
        items, usage = self.output or [], self.usage or Usage()
        calls = [item.call() for item in items if item.call_id]
        return Reply(
            id=self.id or None,
            model_version=self.model or None,
            text="".join(text_of(item.content) for item in items if item.type == "message"),
            calls=calls,
            finish_reason=self._finish_reason(bool(calls)),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=(usage.input_tokens_details or Details()).cached_tokens,
            failed=bool(self.error) or self.status == "failed",
        )

    def _finish_reason(self, called: bool) -> str | None:
        """In Chat's words, so that one check serves both formats."""
        if self.status == "completed":
            return "tool_calls" if called else "stop"
        reason = (self.incomplete_details or Details()).reason
        return "length" if reason == "max_output_tokens" else reason


class Event(Struct, gc=False):
    type: str | None = None
    delta: str | dict[str, Raw] | None = None
    item: Item | None = None
    response: Response | None = None
    error: dict[str, Raw] | str | None = None


BODY = Decoder(ResponsesBody)
RESPONSE = Decoder(Response, strict=False)
EVENT = Decoder(Event, strict=False)


class Responses(Format):
    name, title, path, translator = "responses", "Responses", "responses", "responses"
    stateful = True

    def read_request(self, data: bytes) -> ClientRequest | None:
        if (body := document.decode(BODY, data)) is None:
            return None
        items = body.input if isinstance(body.input, list) else []
        slot = Slot(("instructions",), body.instructions) if body.instructions else None
        if slot is None or bytes(slot.raw) in (b"null", b'""'):
            slot = system_message("input", items) or slot
        parsed = parse(self.name, body, items, slot)
        parsed.previous_id = body.previous_response_id
        if isinstance(body.input, str):
            parsed.query = parsed.opening = body.input
        stored = body.conversation
        conversation = stored.id if isinstance(stored, Identified) else stored
        return ClientRequest(data, parsed, _add_prompt, slot, body.end_user, conversation)

    def read_reply(self, data: bytes) -> Reply:
        return (document.decode(RESPONSE, data) or Response()).reply()

    def stream(self) -> Stream:
        return ResponsesStream()

    def entries(self, body: Json) -> list[Json]:
        given = body.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)

    def replay(self, body: Json, history: Sequence[Json]) -> Json:
        whole = {"input": [*history, *self.entries(body)]} if history else {}
        return super().replay(body, history) | whole

    def previous(self, body: Json) -> str | None:
        return body.get("previous_response_id")

    def as_history(self, body: Json, reply: Reply) -> Iterator[Json]:
        """Without the reply's hidden reasoning, which the log never had."""
        yield from self.entries(body)
        if reply.text:
            yield {"role": "assistant", "content": reply.text}
        for call in reply.calls:
            custom = self.tools(body).get(call.name, {}) is None
            kind, key = ("custom_tool_call", "input") if custom else ("function_call", "arguments")
            yield {"type": kind, "call_id": call.id, "name": call.name, key: call.arguments}


class ResponsesStream:
    """Deltas and items are kept too, for a stream that is cut or whose last event omits them."""

    def __init__(self) -> None:
        self.closed = False
        self._failed = False
        self._response = Response()
        self._text: list[str] = []
        self._items: list[Item] = []

    @property
    def whole(self) -> bool:
        return self.closed

    def add(self, data: bytes) -> None:
        event = document.decode(EVENT, data) or Event()
        self._response = event.response or self._response
        if event.type == "response.output_text.delta" and isinstance(event.delta, str):
            self._text.append(event.delta)
        elif event.type == "response.output_item.done" and event.item:
            self._items.append(event.item)
        elif event.type in ("error", "response.failed") or event.error:
            self._failed = True
        self.closed = self._failed or event.type in LAST_EVENTS or data.startswith(b"[DONE]")

    def reply(self) -> Reply:
        self._response.output = self._response.output or self._items
        reply = self._response.reply()
        reply.text = reply.text or "".join(self._text)
        reply.failed |= self._failed
        return reply


def _add_prompt(body: bytes, prompt: str) -> bytes:
    return document.prepend(body, (), b'"instructions":' + encode(prompt))
