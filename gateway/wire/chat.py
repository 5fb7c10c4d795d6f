"""OpenAI's Chat Completions. Servers omit or null almost any field, so each has a default."""

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from gateway.wire import document
from gateway.wire.content import Content, text_of
from gateway.wire.interface import Format
from gateway.wire.reply import Reply, Stream, ToolCall, as_text
from gateway.wire.request import Body, ClientRequest, Entry, parse, system_message


class ChatBody(Body):
    messages: list[Entry] | None = None
    functions: list[Raw] | None = None


class Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Raw] | None = None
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


class Message(Struct, gc=False):
    content: Content = None
    refusal: str | None = None
    tool_calls: list[Invocation] | None = None

    @property
    def text(self) -> str:
        return text_of(self.content) or self.refusal or ""


class Alternative(Struct, gc=False):
    index: int | None = None
    message: Message | None = None
    delta: Message | None = None
    finish_reason: str | None = None


class Details(Struct, gc=False):
    cached_tokens: int | None = None


class Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: Details | None = None


class Completion(Struct, gc=False):
    """A plain reply, or one chunk of a stream."""

    id: str | None = None
    model: str | None = None
    choices: list[Alternative] | None = None
    usage: Usage | None = None
    error: dict[str, Raw] | str | None = None


BODY = Decoder(ChatBody)
COMPLETION = Decoder(Completion, strict=False)


class Chat(Format):
    name, title, path, translator = "chat", "Chat Completions", "chat/completions", "completion"

    def read_request(self, data: bytes) -> ClientRequest | None:
        if (body := document.decode(BODY, data)) is None or body.messages is None:
            return None
        slot = system_message("messages", body.messages)
        parsed = parse(self.name, body, body.messages, slot)
        parsed.tools |= bool(body.functions)
        return ClientRequest(data, parsed, _add_prompt, slot, body.end_user)

    def read_reply(self, data: bytes) -> Reply:
        reply = Reply()
        if completion := document.decode(COMPLETION, data):
            _note(reply, completion)
            for choice in completion.choices or ():
                if choice.message and not choice.index:
                    reply.text, reply.finish_reason = choice.message.text, choice.finish_reason
                    reply.calls = [call.read() for call in choice.message.tool_calls or ()]
                    break
        return reply

    def stream(self) -> Stream:
        return ChatStream()


class ChatStream:
    def __init__(self) -> None:
        self.closed = False
        self._reply = Reply()
        self._text: list[str] = []
        self._calls: list[list[ToolCall]] = []
        self._call_by_key: dict[str | int | None, list[ToolCall]] = {}
        self._finished: dict[int, bool] = {}

    @property
    def whole(self) -> bool:
        """Some servers send no `[DONE]`. Their streams are whole once every choice has finished."""
        finished = bool(self._finished) and all(self._finished.values())
        return self.closed or finished

    def add(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            self.closed = True
        elif chunk := document.decode(COMPLETION, data):
            _note(self._reply, chunk)
            self.closed = self._reply.failed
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
        self._reply.finish_reason = choice.finish_reason or self._reply.finish_reason
        if choice.delta:
            self._text.append(choice.delta.text)
            for call in choice.delta.tool_calls or ():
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
    reply.id = reply.id or completion.id or None
    reply.model_version = completion.model or reply.model_version
    reply.failed = reply.failed or bool(completion.error)
    if usage := completion.usage:
        reply.input_tokens, reply.output_tokens = usage.prompt_tokens, usage.completion_tokens
        details = usage.prompt_tokens_details
        reply.cached_tokens = details.cached_tokens if details else None
