"""A Chat or Responses request: what is read from it, and where its system prompt lives."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from gateway.wire import content, document
from gateway.wire.document import Path
from gateway.wire.reply import said

Wire = Literal["chat", "responses"]
ELIDED = "…"
"""Stands for the system prompt in a logged body, so that a long prompt is stored only once."""


class Parsed(Struct, gc=False):
    """The parts of a client's request that decide its prompt."""

    wire: Wire
    model: str
    baseline: str
    query: str
    has_system_prompt: bool = True
    tools: bool = False
    opening: str = ""
    """The first user message's text."""
    first_reply: str | None = None
    """The first assistant turn's text and tool call ids; `None` on a first turn."""
    previous_id: str | None = None
    """Responses' `previous_response_id`."""
    follow_up: str = ""
    """The first user message after the first assistant turn."""


class Identified(Struct, gc=False):
    id: str | None = None


class Turn(Struct, gc=False):
    """A Chat message, or a Responses input item."""

    role: str | None = None
    content: Raw = Raw()
    tool_calls: list[Identified] | None = None
    type: str | None = None
    call_id: str | None = None

    @property
    def by_assistant(self) -> bool:
        if self.role is not None:
            return self.role == "assistant"
        return self.type is not None and not self.type.endswith(("_output", "_response"))


class Body(Struct, gc=False):
    model: str | None = None
    messages: list[Turn] | None = None
    instructions: Raw = Raw()
    input: list[Turn] | str | None = None
    tools: list[Raw] | None = None
    functions: list[Raw] | None = None
    previous_response_id: str | None = None
    conversation: Identified | str | None = None
    user: str | int | None = None
    safety_identifier: str | None = None


BODY = Decoder(Body)


class Slot(Struct, gc=False):
    """The place of a system prompt in a body, and the bytes that are there."""

    path: Path
    raw: Raw


class ClientRequest(Struct, gc=False):
    body: bytes
    parsed: Parsed
    readable: bool = False
    """False for a body that isn't a request of its wire format. The upstream will say why."""
    slot: Slot | None = None
    end_user: str | None = None
    conversation: str | None = None
    """The id of a conversation that the provider stores."""

    def with_prompt(self, prompt: str) -> bytes:
        """The body with this system prompt: in place of its own, else ahead of the first turn."""
        if self.slot is not None:
            return content.rewrite(self.body, self.slot.path, self.slot.raw, prompt)
        if not self.readable:
            raise ValueError(f"the body is not a {self.parsed.wire} request")
        if self.parsed.wire == "responses":
            return document.prepend(self.body, (), b'"instructions":' + msgspec.json.encode(prompt))
        message = msgspec.json.encode({"role": "system", "content": prompt})
        return document.prepend(self.body, ("messages",), message)

    def for_log(self) -> bytes:
        if not self.readable:
            return b""
        return self.with_prompt(ELIDED) if self.parsed.baseline else self.body


def read_request(wire: Wire, data: bytes) -> ClientRequest:
    body = document.decode(BODY, data)
    if body is None or (wire == "chat" and body.messages is None):
        return ClientRequest(data, Parsed(wire, (body and body.model) or "", "", "", False))
    given = body.messages if wire == "chat" else body.input
    turns = given if isinstance(given, list) else []
    slot = _system_turn("messages", turns) if wire == "chat" else _instructions(body, turns)
    parsed = Parsed(
        wire,
        model=body.model or "",
        baseline=content.read(slot.raw) if slot else "",
        query=given if isinstance(given, str) else _first_user_text(turns[::-1]),
        has_system_prompt=slot is not None and bytes(slot.raw) != b"null",
        tools=bool(body.tools or body.functions),
        previous_id=body.previous_response_id,
    )
    _read_first_exchange(parsed, turns)
    stored = body.conversation
    return ClientRequest(
        data,
        parsed,
        readable=True,
        slot=slot,
        end_user=body.safety_identifier or (None if body.user is None else str(body.user)),
        conversation=stored.id if isinstance(stored, Identified) else stored,
    )


def with_prompt(wire: Wire, body: bytes, prompt: str) -> bytes:
    """Put a system prompt into a body, whether the client's or a logged one."""
    return read_request(wire, body).with_prompt(prompt)


def _system_turn(key: str, turns: Sequence[Turn]) -> Slot | None:
    """Of several system messages, the first is the prompt: later ones tend to carry context."""
    for index, turn in enumerate(turns):
        if turn.role in ("system", "developer") and turn.content:
            return Slot((key, index, "content"), turn.content)
    return None


def _instructions(body: Body, turns: Sequence[Turn]) -> Slot | None:
    slot = Slot(("instructions",), body.instructions) if body.instructions else None
    if slot and bytes(slot.raw) not in (b"null", b'""'):
        return slot
    return _system_turn("input", turns) or slot


def _first_user_text(turns: Sequence[Turn]) -> str:
    for turn in turns:
        if turn.role == "user":
            return content.read(turn.content)
    return ""


def _read_first_exchange(parsed: Parsed, turns: Sequence[Turn]) -> None:
    """An assistant turn ahead of the first user message is the application's own greeting."""
    roles = [turn.role for turn in turns]
    rest = turns[roles.index("user") :] if "user" in roles else turns
    parsed.opening = _first_user_text(rest) if len(rest) > 1 else parsed.query
    for index, turn in enumerate(rest):
        if turn.by_assistant:
            parsed.first_reply = _said(list(takewhile(lambda t: t.by_assistant, rest[index:])))
            parsed.follow_up = _first_user_text(rest[index:])
            return


def _said(reply: Sequence[Turn]) -> str:
    """One reply is one Chat message, but may be several Responses items."""
    text = "".join(content.read(turn.content) for turn in reply if turn.role)
    ids = [call.id for turn in reply for call in turn.tool_calls or ()]
    return said(text, ids + [turn.call_id for turn in reply])
