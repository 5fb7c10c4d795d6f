"""What is kept of a reply, in the same form for every wire format, plain or streamed."""

import json
from collections.abc import Iterable
from typing import Protocol

import msgspec
from msgspec import UNSET, Struct, UnsetType

from gateway.wire.document import Json


class ToolCall(Struct, gc=False):
    id: str = ""
    name: str = ""
    arguments: str = ""
    namespace: str | UnsetType = UNSET

    @classmethod
    def of(cls, id: object, call: Json) -> "ToolCall":
        """From a request's JSON. A built-in tool is named by its type, and takes an action."""
        keys = ("arguments", "input", "action", "operation", "queries", "code")
        given = next(filter(None, map(call.get, keys)), "")
        name, namespace = str(call.get("name") or call.get("type") or ""), call.get("namespace")
        return cls(str(id or ""), name, as_text(given), str(namespace) if namespace else UNSET)

    @property
    def full_name(self) -> str:
        """Its tool's key in `Format.tools`."""
        return f"{self.namespace}.{self.name}" if self.namespace else self.name


class Reply(Struct, gc=False):
    """Of several choices, the first. A count that the upstream never gave is None, not zero."""

    id: str | None = None
    model_version: str | None = None
    text: str = ""
    commentary: str = ""
    """What the model said of its progress, ahead of `text`."""
    calls: list[ToolCall] = []
    hosted: list[ToolCall] = []
    """Calls that the provider ran itself, such as a web search."""
    finish_reason: str | None = None
    error: str | None = None
    """The upstream's message, if the body reports a failure or is no reply, whatever its status."""
    queued: bool = False
    """The provider took the request, and the client will fetch the answer later."""

    input_tokens: int | None = None
    """All of them, whether read from a cache, written to one or neither."""
    output_tokens: int | None = None
    """All that are billed, reasoning included."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    lasting_write_tokens: int | None = None
    """The part of `cache_write_tokens` that is kept for an hour or more, which costs extra."""
    service_tier: str | None = None
    surcharges: tuple[str, ...] = ()
    """The speed and the region that the provider says it bills for, such as "fast" and "us"."""
    latency_ms: float | None = None
    """Of a background call, without its wait for a turn."""

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def tool_calls(self) -> str | None:
        """The calls as the log keeps them."""
        return msgspec.json.encode(self.calls).decode() if self.calls else None

    @property
    def hosted_calls(self) -> str | None:
        return msgspec.json.encode(self.hosted).decode() if self.hosted else None

    @property
    def said(self) -> str:
        return said(self.commentary + self.text, [call.id for call in self.calls])


class Stream(Protocol):
    """Assembles a reply from a stream's events."""

    closed: bool
    """An event has come at which a client stops reading: the last one, or an error."""

    def whole(self, *, deliberate: bool) -> bool:
        """Whether nothing is missing, now that it has ended.

        An end is `deliberate` where HTTP marked it, as against a connection that just closed.
        """

    def add(self, data: bytes) -> None: ...

    def reply(self) -> Reply: ...


def logged_calls(tool_calls: str | None) -> list[ToolCall]:
    """The inverse of `Reply.tool_calls`."""
    return msgspec.json.decode(tool_calls or "[]", type=list[ToolCall])


def as_text(arguments: object) -> str:
    """A tool call's arguments. Some servers send the object itself in place of its JSON."""
    if isinstance(arguments, str | None):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


def billed_output(output: int | None, given: int | None, total: int | None) -> int | None:
    """Gemini and xAI count reasoning in the total alone, and bill it as output."""
    return output if given is None or not total else max(output or 0, total - given)


def said(text: str, call_ids: Iterable[str | None]) -> str:
    """An assistant turn, as it reads both in a reply and when the client sends it back."""
    return "\n".join([text.strip(), *filter(None, call_ids)])
