"""Anthropic's Messages. Tool calls and their results are blocks inside a message."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import Raw, Struct, structs
from msgspec.json import Decoder, encode

from gateway.wire import complaints, content, document
from gateway.wire.document import Json, inner, objects
from gateway.wire.entries import Entry
from gateway.wire.interface import STORED, Format, unsafe_tools
from gateway.wire.reply import Reply, Stream, ToolCall, as_text
from gateway.wire.request import Body, ClientRequest, Slot, parse, prompt_slot, without_prefill
from gateway.wire.turns import REASONING, Piece, Turn, pieces_of, role_of

VERSION = "2023-06-01"
FINISH_REASONS = (
    ("stop", ("end_turn", "stop_sequence")),
    ("length", ("max_tokens", "model_context_window_exceeded")),
    ("tool_calls", ("tool_use",)),
    ("content_filter", ("refusal",)),
)
ERROR_TYPES = (
    (400, "invalid_request_error"),
    (401, "authentication_error"),
    (403, "permission_error"),
    (404, "not_found_error"),
    (413, "request_too_large"),
    (504, "timeout_error"),
)
HARMLESS = ("text", "image", "document", "search_result", "tool_use", "tool_result", *REASONING)
DELIVERY = ("stream", "metadata", "diagnostics", "thread", "resumption", "fallback_credit_token")


class Label(Struct, gc=False):
    type: str = "text"
    id: str | None = None


LABELS: Decoder[list[Label]] = Decoder(list[Label])


class MessagesEntry(Entry, gc=False):
    @property
    def text(self) -> str:
        return content.read(self.content, "" if self.by_assistant else content.BETWEEN_PARTS)

    @property
    def call_ids(self) -> list[str | None]:
        return [label.id for label in self._labels() if label.type == "tool_use"]

    def _labels(self) -> list[Label]:
        return (content.is_listed(self.content) and document.decode(LABELS, self.content)) or []


class Metadata(Struct, gc=False):
    user_id: str | None = None


class Thread(Struct, gc=False):
    previous_message_id: str | None = None


class MessagesBody(Body):
    system: Raw = Raw()
    messages: list[MessagesEntry] | None = None
    metadata: Metadata | None = None
    thread: Thread | None = None


class Block(Struct, gc=False):
    """A block of a reply, or a piece of one in a stream."""

    type: str = ""
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Json | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class Retention(Struct, gc=False):
    ephemeral_1h_input_tokens: int | None = None


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: Retention | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    type: str | None = None
    iterations: "list[Usage] | None" = None

    def fill(self, reply: Reply) -> None:
        """Anthropic's count of the input leaves out the cache, and every count a compaction."""
        parts = [self, *(each for each in self.iterations or () if each.type == "compaction")]
        read = _total(each.cache_read_input_tokens for each in parts)
        written = _total(each.cache_creation_input_tokens for each in parts)
        if (fresh := _total(each.input_tokens for each in parts)) is not None:
            reply.input_tokens = fresh + (read or 0) + (written or 0)
        reply.cached_tokens, reply.cache_write_tokens = read, written
        kept = (each.cache_creation for each in parts if each.cache_creation)
        reply.lasting_write_tokens = _total(each.ephemeral_1h_input_tokens for each in kept)
        reply.output_tokens = _total(each.output_tokens for each in parts)
        reply.service_tier = self.service_tier
        reply.surcharges = tuple(filter(None, (self.speed, self.inference_geo)))


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: list[Block] | None = None
    stop_reason: str | None = None
    usage: Usage | None = None

    def reply(self) -> Reply:
        """Citations cut a sentence into several blocks, so nothing is put between them."""
        blocks = self.content or []
        reasons = (ours for ours, theirs in FINISH_REASONS if self.stop_reason in theirs)
        reply = Reply(
            id=self.id or None,
            model_version=self.model or None,
            text="".join(block.text or "" for block in blocks if block.type == "text"),
            calls=[_call(block) for block in blocks if block.type == "tool_use"],
            hosted=[_call(block) for block in blocks if block.type.endswith("_tool_use")],
            finish_reason=next(reasons, self.stop_reason),
        )
        if self.usage:
            self.usage.fill(reply)
        return reply


class StreamEvent(Struct, gc=False):
    type: str | None = None
    index: int = 0
    message: Message | None = None
    content_block: Block | None = None
    delta: Block | None = None
    usage: Usage | None = None
    error: Json | str | None = None


BODY = Decoder(MessagesBody)
MESSAGE = Decoder(Message, strict=False)
EVENT = Decoder(StreamEvent, strict=False)


class Messages(Format):
    name, title, path, provider = "messages", "Anthropic's Messages", "messages", "anthropic"
    held = ("system", "tools")

    def read_request(self, data: bytes) -> ClientRequest | None:
        if (body := document.decode(BODY, data)) is None or (turns := body.messages) is None:
            return None
        previous = body.thread.previous_message_id if body.thread else None
        slot = None if previous else prompt_slot(Slot(("system",), body.system), "messages", turns)
        parsed = parse(self.name, body, without_prefill(turns), slot)
        parsed.previous_id, parsed.prompt_is_held = previous, bool(previous)
        return ClientRequest(data, parsed, _add_prompt, slot, (body.metadata or Metadata()).user_id)

    def read_reply(self, data: bytes) -> Reply:
        message = document.salvage(MESSAGE, data) or Message()
        reply = message.reply()
        if message.content is None:
            reply.error = complaints.in_body(data)
        return reply

    def stream(self) -> Stream:
        return MessagesStream()

    def error(self, status: int, code: str, message: str) -> Json:
        kind = dict(ERROR_TYPES).get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": VERSION} | ({"x-api-key": key} if key else {})

    def turns(self, body: Json) -> list[Turn]:
        messages = [{"role": "system", "content": body.get("system")}, *self.entries(body)]
        return [turn for each in messages for turn in _turns(each) if turn.pieces or turn.answers]

    def tools(self, body: Json) -> dict[str, Json | None]:
        tools = objects(body.get("tools"))
        return {str(tool.get("name")): inner(tool, "input_schema") or None for tool in tools}

    def schema(self, body: Json) -> Json | None:
        wanted = inner(inner(body, "output_config"), "format") or inner(body, "output_format")
        return inner(wanted, "schema") or None

    def obstacles(self, body: Json) -> Iterator[str]:
        yield from unsafe_tools(body)
        if body.get("mcp_servers") or body.get("container"):
            yield "offer a server or a container that the provider runs"
        for block in (b for entry in self.entries(body) for b in _blocks(entry)):
            if block.get("type") not in HARMLESS:
                yield f"hold a block that may not be safe to repeat ({block.get('type')!s:.40})"
            if inner(block, "source").get("file_id"):
                yield STORED

    def replay(self, body: Json, history: Sequence[Json]) -> Json:
        whole = {"messages": [*history, *self.entries(body)]} if history else {}
        return {key: value for key, value in body.items() if key not in DELIVERY} | whole

    def previous(self, body: Json) -> str | None:
        return inner(body, "thread").get("previous_message_id")

    def as_history(self, body: Json, reply: Reply) -> Iterator[Json]:
        blocks: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
        for call in reply.calls:
            given = document.loosely(call.arguments.encode()) or {}
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given})
        yield from self.entries(body)
        if blocks:
            yield {"role": "assistant", "content": blocks}


class MessagesStream:
    def __init__(self) -> None:
        self.closed = False
        self._error: str | None = None
        self._message = Message()
        self._blocks: dict[int, tuple[Block, list[str]]] = {}

    def whole(self, *, deliberate: bool) -> bool:
        return self.closed or self._message.stop_reason is not None

    def add(self, data: bytes) -> None:
        match event := document.salvage(EVENT, data) or StreamEvent():
            case StreamEvent("content_block_delta", delta=Block() as delta):
                _, pieces = self._blocks.setdefault(event.index, (Block("text"), []))
                pieces.append(delta.text or delta.partial_json or "")
            case StreamEvent("content_block_start", content_block=Block() as block):
                self._blocks[event.index] = block, [block.text or ""]
            case StreamEvent("message_start", message=Message() as message):
                self._message = message
            case StreamEvent("message_delta"):
                self._message.stop_reason = (event.delta or Block()).stop_reason
                self._count(event.usage or Usage())
            case StreamEvent("message_stop"):
                self.closed = True
            case StreamEvent() if event.type == "error" or event.error:
                self._error = complaints.in_field(event.error) or complaints.NO_MESSAGE
                self.closed = True

    def reply(self) -> Reply:
        for block, pieces in self._blocks.values():
            block.text = block.partial_json = "".join(pieces)
        self._message.content = [block for block, _ in self._blocks.values()]
        reply = self._message.reply()
        reply.error = self._error
        if self._message.stop_reason is None:  # The first event's count is a placeholder.
            reply.output_tokens = None
        return reply

    def _count(self, usage: Usage) -> None:
        """Counts are running totals, and an event may repeat only some of them."""
        given = {name: count for name, count in structs.asdict(usage).items() if count is not None}
        self._message.usage = structs.replace(self._message.usage or Usage(), **given)


def _total(counts: Iterable[int | None]) -> int | None:
    given = [count for count in counts if count is not None]
    return sum(given) if given else None


def _add_prompt(body: bytes, prompt: str) -> bytes:
    return document.prepend(body, (), b'"system":' + encode(prompt))


def _call(block: Block) -> ToolCall:
    return ToolCall(block.id or "", block.name or "", block.partial_json or as_text(block.input))


def _blocks(holder: Json) -> Iterator[Json]:
    for block in objects(holder.get("content")):
        yield block
        yield from _blocks(block)


def _turns(message: Json) -> Iterator[Turn]:
    """Each tool's result is a turn of its own, between those of the message's other blocks."""
    role, given = role_of(message), message.get("content")
    if isinstance(given, str):
        yield Turn(role, list(pieces_of(given)))
    for results, blocks in groupby(objects(given), lambda block: "tool_use_id" in block):
        if results:
            for block in blocks:
                pieces = list(pieces_of(block.get("content")))
                yield Turn("tool", pieces, str(block["tool_use_id"]), bool(block.get("is_error")))
        else:
            yield Turn(role, [piece for block in blocks for piece in _pieces(block)])


def _pieces(block: Json) -> Iterator[Piece]:
    if str(block.get("type")).endswith("tool_use"):
        yield ToolCall.of(block.get("id"), block)
    else:
        yield from pieces_of(block)
