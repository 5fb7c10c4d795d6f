"""A client's request in any wire format: what is read from it, and where its system prompt is."""

from collections.abc import Callable, Sequence

from msgspec import Raw, Struct
from msgspec.json import Decoder

from gateway.wire import content, document, history, pieces
from gateway.wire.document import Path
from gateway.wire.entries import Entry
from gateway.wire.history import History

Wire = str
"""A wire format's name, as the log stores it."""
SIGNATURE_CHARS = 1000

ELIDED = "…"
"""Stands for the system prompt in a logged body, so that a long prompt is stored only once."""


class Parsed(Struct, gc=False):
    """The parts of a client's request that decide its prompt."""

    wire: Wire
    model: str
    baseline: str
    history: History
    has_system_prompt: bool = True
    tools: bool = False
    previous_id: str | None = None
    """The id of the reply that it continues, where the provider keeps the earlier turns."""
    prompt_is_held: bool = False
    """The provider keeps the system prompt too, so only a conversation's first turn sets it."""
    signature: str = ""
    """The names of its tools and of its schema's fields, one a line."""
    entries: Sequence[Entry] = ()
    """The conversation, for the request path. Elsewhere `Format.turns` tells more."""

    @property
    def query(self) -> str:
        """The last user message's text. The proxy takes a template's fixed text out of it."""
        return self.history.query


class Named(Struct, gc=False):
    model: str | None = None


class Function(Struct, gc=False):
    name: object = None


class Tool(Function):
    function: Function | None = None


class Schema(Struct, gc=False):
    properties: dict[str, Raw] = {}


class Shape(Struct, gc=False):
    """Where a format states the reply's schema: directly, or one level in."""

    schema: Schema | None = None
    json_schema: "Shape | None" = None
    format: "Shape | None" = None


class Body(Named):
    """The fields that the formats share."""

    tools: list[Tool] | None = None
    response_format: Raw = Raw()
    text: Raw = Raw()
    output_config: Raw = Raw()
    user: str | int | None = None
    safety_identifier: str | None = None

    @property
    def end_user(self) -> str | None:
        return self.safety_identifier or (None if self.user is None else str(self.user))

    @property
    def signature(self) -> str:
        wanted = self.response_format or self.text or self.output_config
        if not (wanted or self.tools):
            return ""
        names = [f"{(tool.function or tool).name}()" for tool in self.tools or ()]
        if wanted and (shape := document.decode(SHAPE, wanted)):
            schema = (shape.json_schema or shape.format or shape).schema
            names += schema.properties if schema else ()
        return "\n".join(sorted(names))[:SIGNATURE_CHARS]


NAMED, SHAPE = Decoder(Named), Decoder(Shape)


class Slot(Struct, gc=False):
    """The place of a system prompt in a body, and the bytes that are there."""

    path: Path
    raw: Raw


class ClientRequest(Struct, gc=False):
    body: bytes
    parsed: Parsed
    add_prompt: Callable[[bytes, str], bytes] | None = None
    """Gives a system prompt to a body that has no `slot`."""
    slot: Slot | None = None
    end_user: str | None = None
    conversation: str | None = None
    """The id of a conversation that the provider stores."""

    @classmethod
    def unreadable(cls, wire: Wire, body: bytes) -> "ClientRequest":
        """A body that goes upstream as it is. The upstream will say if anything is wrong."""
        return cls(body, Parsed(wire, model_of(body), "", History(), has_system_prompt=False))

    @property
    def readable(self) -> bool:
        return self.add_prompt is not None

    def with_prompt(self, prompt: str) -> bytes:
        """The body with this system prompt: in place of its own, else ahead of the first turn."""
        if self.slot is not None:
            return content.rewrite(self.body, self.slot.path, self.slot.raw, prompt)
        if self.add_prompt is None:
            raise ValueError(f"the body is not a {self.parsed.wire} request")
        return self.add_prompt(self.body, prompt)

    def for_log(self) -> bytes:
        """The body from which `with_prompt` and the baseline rebuild this one."""
        if not self.readable:
            return b""
        body = self.body
        if self.slot and self.parsed.baseline:
            body = content.elide(body, self.slot.path, self.slot.raw, ELIDED)
        return pieces.without_huge_attachments(body)


def model_of(body: bytes) -> str:
    return (document.decode(NAMED, body) or Named()).model or ""


def parse(wire: Wire, body: Body, turns: Sequence[Entry], slot: Slot | None) -> Parsed:
    return Parsed(
        wire,
        model=body.model or "",
        baseline=content.read(slot.raw) if slot else "",
        history=history.read(turns),
        has_system_prompt=slot is not None and bytes(memoryview(slot.raw)[:4]) != b"null",
        tools=bool(body.tools),
        signature=body.signature,
        entries=turns,
    )


def without_prefill(turns: Sequence[Entry]) -> Sequence[Entry]:
    """An assistant turn at the very end is the start of the reply, put there by the client."""
    return turns[:-1] if turns and turns[-1].by_assistant else turns


def prompt_slot(field: Slot, key: str, turns: Sequence[Entry]) -> Slot | None:
    """The format's own field for a system prompt, unless it is unused and a message has one."""
    if bytes(memoryview(field.raw)[:4]) not in (b"", b"null", b'""', b"[]"):
        return field
    return system_message(key, turns) or (field if field.raw else None)


def system_message(key: str, turns: Sequence[Entry]) -> Slot | None:
    """Of several system messages, the first is the prompt: later ones tend to carry context."""
    for index, turn in enumerate(turns):
        if turn.role in ("system", "developer") and turn.content:
            return Slot((key, index, "content"), turn.content)
    return None
