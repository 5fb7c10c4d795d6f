"""OpenAI's Chat Completions. Servers omit or null almost any field, so each has a default."""

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from gateway.wire import complaints, document
from gateway.wire.content import Content, refuses, spoken
from gateway.wire.document import Json, inner, objects
from gateway.wire.entries import Entry
from gateway.wire.interface import Format
from gateway.wire.reply import Reply, Stream, ToolCall, as_text, billed_output
from gateway.wire.request import Body, ClientRequest, parse, system_message, without_prefill
from gateway.wire.turns import Turn, pieces_of, role_of


class ChatBody(Body):
    messages: list[Entry] | None = None
    functions: list[Raw] | None = None


class Function(Struct, gc=False):
    name: str | None = None
    arguments: str | Json | None = None
    input: str | None = None


class Invocation(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    custom: Function | None = None

    def read(self) -> ToolCall:
        target = self.function or self.custom or Function()
        arguments = as_text(target.arguments) or target.input or ""
        return ToolCall(str(self.id or ""), target.name or "", arguments)


class Audio(Struct, gc=False):
    transcript: str | None = None


class Message(Struct, gc=False):
    content: Content = None
    refusal: str | None = None
    audio: Audio | None = None
    tool_calls: list[Invocation] | None = None
    function_call: Function | None = None

    @property
    def text(self) -> str:
        return spoken(self.content) or self.refusal or (self.audio and self.audio.transcript) or ""

    @property
    def ending(self) -> str | None:
        """OpenAI reports a refusal in the message, under the finish reason of any other reply."""
        return complaints.FILTERED if self.refusal or refuses(self.content) else None

    @property
    def invocations(self) -> list[Invocation]:
        older = self.function_call
        return self.tool_calls or ([Invocation(function=older)] if older else [])


class Alternative(Struct, gc=False):
    index: int | None = None
    message: Message | None = None
    delta: Message | None = None
    finish_reason: str | None = None
    error: Json | str | None = None


class Details(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: Details | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's
    cache_creation_input_tokens: int | None = None  # litellm's, for Anthropic
    speed: str | None = None  # likewise
    inference_geo: str | None = None

    def fill(self, reply: Reply) -> None:
        details, given = self.prompt_tokens_details or Details(), self.prompt_tokens
        reply.input_tokens = given
        reply.output_tokens = billed_output(self.completion_tokens, given, self.total_tokens)
        reply.cached_tokens = self.prompt_cache_hit_tokens or details.cached_tokens
        reply.cache_write_tokens = self.cache_creation_input_tokens or details.cache_write_tokens
        reply.surcharges = tuple(filter(None, (self.speed, self.inference_geo)))


class Completion(Struct, gc=False):
    """A plain reply, or one chunk of a stream."""

    id: str | int | None = None
    model: str | None = None
    service_tier: str | None = None
    choices: list[Alternative] | None = None
    usage: Usage | None = None
    error: Json | str | None = None


BODY = Decoder(ChatBody)
COMPLETION = Decoder(Completion, strict=False)


class Chat(Format):
    name, title, path, translator = "chat", "Chat Completions", "chat/completions", "completion"

    def read_request(self, data: bytes) -> ClientRequest | None:
        if (body := document.decode(BODY, data)) is None or body.messages is None:
            return None
        slot = system_message("messages", body.messages)
        parsed = parse(self.name, body, without_prefill(body.messages), slot)
        parsed.tools |= bool(body.functions)
        return ClientRequest(data, parsed, _add_prompt, slot, body.end_user)

    def read_reply(self, data: bytes) -> Reply:
        reply, completion = Reply(), document.salvage(COMPLETION, data) or Completion()
        _note(reply, completion)
        if not completion.choices:
            reply.error = complaints.in_body(data)
            return reply
        first, *others = completion.choices
        if others:
            first = min(completion.choices, key=lambda choice: choice.index or 0)
        message = first.message or Message()
        reply.text, reply.finish_reason = message.text, message.ending or first.finish_reason
        reply.calls = [call.read() for call in message.invocations]
        return reply

    def stream(self) -> Stream:
        return ChatStream()

    def turns(self, body: Json) -> list[Turn]:
        return [_turn(message) for message in self.entries(body)]


class ChatStream:
    def __init__(self) -> None:
        self.closed = False
        self._reply = Reply()
        self._text: list[str] = []
        self._calls: list[list[ToolCall]] = []
        self._call_by_key: dict[str | int | None, list[ToolCall]] = {}
        self._finished: dict[int, bool] = {}
        self._last = Completion()

    def whole(self, *, deliberate: bool) -> bool:
        """Some servers send no `[DONE]`, and some no finish reason either.

        Those close with a chunk of usage alone, or simply end the response.
        """
        if self.closed or any(self._finished.values()):
            return self.closed or all(self._finished.values())
        last, reply = self._last, self.reply()
        signed_off = last.usage and not any(c.delta and c.delta.text for c in last.choices or ())
        broken = any(document.loosely(c.arguments.encode() or b"{}") is None for c in reply.calls)
        return bool((deliberate or signed_off) and (reply.text or reply.calls) and not broken)

    def add(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            self.closed = True
        elif chunk := document.salvage(COMPLETION, data):
            _note(self._reply, chunk)
            self._last, self.closed = chunk, self._reply.error is not None
            for choice in chunk.choices or ():
                index = choice.index or 0
                self._finished[index] = bool(choice.finish_reason or self._finished.get(index))
                if index == 0:
                    self._extend(choice)

    def reply(self) -> Reply:
        self._reply.text = "".join(self._text)
        self._reply.calls = [_joined(pieces) for pieces in self._calls]
        return self._reply

    def _extend(self, choice: Alternative) -> None:
        if self._reply.finish_reason != complaints.FILTERED:
            ending = choice.delta and choice.delta.ending
            self._reply.finish_reason = ending or choice.finish_reason or self._reply.finish_reason
        if choice.delta:
            self._text.append(choice.delta.text)
            for call in choice.delta.invocations:
                self._pieces_of(call).append(call.read())

    def _pieces_of(self, call: Invocation) -> list[ToolCall]:
        """An id says which call a piece belongs to, for some servers give every call index 0."""
        key = call.id or call.index
        if key not in self._call_by_key:
            self._calls.append(self._call_by_key.setdefault(key, []))
        self._call_by_key[call.index] = self._call_by_key[key]
        return self._call_by_key[key]


def _add_prompt(body: bytes, prompt: str) -> bytes:
    return document.prepend(body, ("messages",), encode({"role": "system", "content": prompt}))


def _joined(pieces: list[ToolCall]) -> ToolCall:
    name = next((piece.name for piece in pieces if piece.name), "")
    return ToolCall(pieces[0].id, name, "".join(piece.arguments for piece in pieces))


def _note(reply: Reply, completion: Completion) -> None:
    """Azure opens a stream with a chunk whose id and model are empty."""
    reply.id = reply.id or str(completion.id or "") or None
    reply.model_version = completion.model or reply.model_version
    reply.service_tier = completion.service_tier or reply.service_tier
    if completion.usage:
        completion.usage.fill(reply)
    error = completion.error
    for choice in completion.choices or ():
        if choice.error or choice.finish_reason == "error":
            error = error or choice.error or complaints.NO_MESSAGE
    if error:
        reply.error = complaints.in_field(error)


def _turn(message: Json) -> Turn:
    pieces = list(pieces_of(message.get("content") or message.get("refusal")))
    calls = objects(message.get("tool_calls")) or objects([message.get("function_call")])
    pieces += [
        ToolCall.of(call.get("id"), inner(call, "function", "custom") or call) for call in calls
    ]
    return Turn(role_of(message), pieces, str(message.get("tool_call_id") or ""))
