"""OpenAI's Responses. A stream's last event repeats the whole reply."""

from collections.abc import Iterator, Sequence

from msgspec import Raw, Struct, structs
from msgspec.json import Decoder, encode

from gateway.wire import complaints, document
from gateway.wire.content import Content, refuses, spoken
from gateway.wire.document import Json, objects
from gateway.wire.entries import Entry, Identified
from gateway.wire.harness import own_words
from gateway.wire.history import History
from gateway.wire.interface import Format
from gateway.wire.reply import Reply, Stream, ToolCall, billed_output
from gateway.wire.request import Body, ClientRequest, Slot, parse, prompt_slot
from gateway.wire.turns import Turn, pieces_of, role_of
from reward.checks import CUT_SHORT

LAST_EVENTS = ("response.completed", "response.incomplete")
WORDS = ("response.output_text.delta", "response.refusal.delta", "response.audio.transcript.delta")


class ResponsesBody(Body):
    instructions: Raw = Raw()
    input: list[Entry] | str | None = None
    previous_response_id: str | None = None
    conversation: Identified | str | None = None


class Item(Struct, gc=False):
    type: str = ""
    content: Content = None
    phase: str | None = None
    transcript: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | Json | None = None
    input: str | None = None
    action: Json | None = None
    operation: Json | None = None
    queries: list[str] | None = None
    code: str | None = None

    @property
    def text(self) -> str:
        return spoken(self.content) if self.type == "message" else self.transcript or ""


class Retention(Struct, gc=False):
    ttl_12h_tokens: int | None = None


class Details(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_tokens_details: Retention | None = None
    reason: str | None = None


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: Details | None = None

    def fill(self, reply: Reply) -> None:
        details, given = self.input_tokens_details or Details(), self.input_tokens
        retention = details.cache_write_tokens_details or Retention()
        reply.input_tokens, reply.cached_tokens = given, details.cached_tokens
        reply.output_tokens = billed_output(self.output_tokens, given, self.total_tokens)
        reply.cache_write_tokens = details.cache_write_tokens
        reply.lasting_write_tokens = retention.ttl_12h_tokens


class Response(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    service_tier: str | None = None
    incomplete_details: Details | None = None
    output: list[Item] | None = None
    usage: Usage | None = None
    error: Json | str | None = None

    def reply(self) -> Reply:
        """A call that comes with its result was run by the provider, and isn't the client's."""
        items = self.output or []
        run = {None, *(item.call_id for item in items if item.type.endswith("_output"))}
        calls = [ToolCall.of(i.call_id, structs.asdict(i)) for i in items if i.call_id not in run]
        hosted = (i for i in items if i.call_id in run and i.type.endswith("_call"))
        reply = Reply(
            id=self.id or None,
            model_version=self.model or None,
            text="".join(item.text for item in items if item.phase != "commentary"),
            commentary="".join(item.text for item in items if item.phase == "commentary"),
            calls=calls,
            hosted=[ToolCall.of(item.call_id, structs.asdict(item)) for item in hosted],
            finish_reason=self._finish_reason(bool(calls)),
            error=complaints.in_field(self.error),
            service_tier=self.service_tier,
        )
        if self.status in ("failed", "cancelled"):
            reply.error = reply.error or f"the response's status is {self.status}"
        if calls and not reply.text:  # With no answer yet, it is what Chat would call the text.
            reply.text, reply.commentary = reply.commentary, ""
        if self.usage:
            self.usage.fill(reply)
        return reply

    def _finish_reason(self, called: bool) -> str | None:
        """In Chat's words, so that one check serves both formats."""
        if any(refuses(item.content) for item in self.output or ()):
            return complaints.FILTERED
        if self.status == "completed":
            return "tool_calls" if called else "stop"
        reason = (self.incomplete_details or Details()).reason
        if self.status == "incomplete" and reason not in CUT_SHORT:
            return "incomplete"
        return "length" if reason == "max_output_tokens" else reason


class StreamEvent(Struct, gc=False):
    type: str | None = None
    delta: str | Json | None = None
    message: str | None = None
    item: Item | None = None
    response: Response | None = None
    error: Json | str | None = None


BODY = Decoder(ResponsesBody)
RESPONSE = Decoder(Response, strict=False)
EVENT = Decoder(StreamEvent, strict=False)


class Responses(Format):
    name, title, path, translator = "responses", "Responses", "responses", "responses"
    stateful = True

    def read_request(self, data: bytes) -> ClientRequest | None:
        if (body := document.decode(BODY, data)) is None:
            return None
        items = body.input if isinstance(body.input, list) else []
        slot = prompt_slot(Slot(("instructions",), body.instructions), "input", items)
        parsed = parse(self.name, body, items, slot)
        parsed.previous_id = body.previous_response_id
        if isinstance(body.input, str):
            parsed.history = History.asking(own_words(body.input))
        stored = body.conversation
        conversation = stored.id if isinstance(stored, Identified) else stored
        return ClientRequest(data, parsed, _add_prompt, slot, body.end_user, conversation)

    def read_reply(self, data: bytes) -> Reply:
        response = document.salvage(RESPONSE, data) or Response()
        reply = response.reply()
        reply.queued = response.status in ("queued", "in_progress")
        if response.output is None and not (reply.queued or reply.failed):
            reply.error = complaints.in_body(data)
        return reply

    def stream(self) -> Stream:
        return ResponsesStream()

    def turns(self, body: Json) -> list[Turn]:
        prompt = Turn("system", list(pieces_of(body.get("instructions"))))
        turns = (prompt, *map(_turn, self.entries(body)))
        return [turn for turn in turns if turn.pieces or turn.answers]

    def tools(self, body: Json) -> dict[str, Json | None]:
        """Items can offer tools too. One that is built in goes by the type of its calls."""
        found: dict[str, Json | None] = {}
        for tool in (t for each in (body, *self.entries(body)) for t in objects(each.get("tools"))):
            kind = str(tool.get("type", "function"))
            if kind == "namespace":
                members = super().tools(tool).items()
                found |= {f"{tool.get('name')}.{name}": schema for name, schema in members}
            elif "name" in tool:
                found |= super().tools({"tools": [tool]})
            else:
                found[f"{kind.removesuffix('_use_preview')}_call"] = None
        return found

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
            custom = self.tools(body).get(call.full_name, {}) is None
            kind, key = ("custom_tool_call", "input") if custom else ("function_call", "arguments")
            item = {"type": kind, "call_id": call.id, "name": call.name, key: call.arguments}
            yield item | ({"namespace": call.namespace} if call.namespace else {})


class ResponsesStream:
    """Deltas and items are kept too, for a stream that is cut or whose last event omits them."""

    def __init__(self) -> None:
        self.closed = False
        self._error: str | None = None
        self._response = Response()
        self._items: list[Item] = []
        self._open: Item | None = None
        self._words: list[str] = []

    def whole(self, *, deliberate: bool) -> bool:
        """Without its last event, it must stop after a finished answer or call."""
        if self.closed:
            return True
        reply = Response(output=self._items).reply()
        return deliberate and self._open is None and bool(reply.text or reply.calls)

    def add(self, data: bytes) -> None:
        event = document.salvage(EVENT, data) or StreamEvent()
        self._response = event.response or self._response
        if event.type in WORDS and isinstance(event.delta, str):
            if not (self._open and self._open.phase == "commentary"):
                self._words.append(event.delta)
        elif event.type == "response.output_item.added":
            self._open = event.item
        elif event.type == "response.output_item.done" and event.item:
            self._items.append(event.item)
            self._open = None
        elif event.type in ("error", "response.failed") or event.error:
            error = event.error or event.message or self._response.error
            self._error = complaints.in_field(error) or complaints.NO_MESSAGE
        self.closed = bool(self._error) or event.type in LAST_EVENTS or data.startswith(b"[DONE]")

    def reply(self) -> Reply:
        self._response.output = self._response.output or self._items
        reply = self._response.reply()
        reply.text = reply.text or "".join(self._words)
        reply.error = self._error or reply.error
        return reply


def _turn(item: Json) -> Turn:
    kind = str(item.get("type") or "message")
    if kind.endswith("_output"):
        return Turn("tool", list(pieces_of(item.get("output"))), str(item.get("call_id") or ""))
    if kind.endswith("_call"):
        return Turn("assistant", [ToolCall.of(item.get("call_id") or item.get("id"), item)])
    return Turn(role_of(item), list(pieces_of(item.get("content"))) if "role" in item else [])


def _add_prompt(body: bytes, prompt: str) -> bytes:
    return document.prepend(body, (), b'"instructions":' + encode(prompt))
