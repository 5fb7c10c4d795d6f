"""What is kept of a reply, in the same form for every wire format, plain or streamed."""

from collections.abc import Iterable
from typing import Protocol

import msgspec
from msgspec import Raw, Struct


class ToolCall(Struct, gc=False):
    id: str = ""
    name: str = ""
    arguments: str = ""


class Reply(Struct, gc=False):
    """Of several choices, the first. A count that the upstream never gave is None, not zero."""

    id: str | None = None
    model_version: str | None = None
    text: str = ""
    calls: list[ToolCall] = []
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    failed: bool = False
    """The upstream reported an error in the body, whatever its status was."""

    @property
    def tool_calls(self) -> str | None:
        """The calls as the log keeps them."""
        return msgspec.json.encode(self.calls).decode() if self.calls else None

    @property
    def said(self) -> str:
        return said(self.text, [call.id for call in self.calls])


class Stream(Protocol):
    """Assembles a reply from a stream's events."""

    closed: bool
    """An event has come at which a client stops reading: the last one, or an error."""

    @property
    def whole(self) -> bool:
        """Whether nothing would be missing if the stream ended here."""

    def add(self, data: bytes) -> None: ...

    def reply(self) -> Reply: ...


def logged_calls(tool_calls: str | None) -> list[ToolCall]:
    """The inverse of `Reply.tool_calls`."""
    return msgspec.json.decode(tool_calls or "[]", type=list[ToolCall])


def as_text(arguments: str | dict[str, Raw] | None) -> str | None:
    """A tool call's arguments. Some servers send the object itself in place of its JSON."""
    return msgspec.json.encode(arguments).decode() if isinstance(arguments, dict) else arguments


def said(text: str, call_ids: Iterable[str | None]) -> str:
    """An assistant turn, as it reads both in a reply and when the client sends it back."""
    return "\n".join([text.strip(), *filter(None, call_ids)])
