"""A request's conversation, in the same form for every wire format."""

from collections.abc import Iterator

from msgspec import Struct

from gateway.wire.content import BETWEEN_PARTS
from gateway.wire.document import Json, inner, objects
from gateway.wire.reply import ToolCall

REASONING = ("reasoning", "thinking", "redacted_thinking")


class Attachment(Struct):
    """Content that isn't text."""

    kind: str
    """`image`, `audio` or `file`, else the provider's own word."""
    url: str = ""
    """A `data:` URL or a link; empty for what the provider stores."""
    name: str = ""


Piece = str | Attachment | ToolCall


class Turn(Struct):
    """A message, a tool call or a tool's result. A model's reasoning is left out."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    pieces: list[Piece]
    answers: str = ""
    """The id of the call that a tool's turn is the result of."""
    failed: bool = False
    """The client marked that result as an error."""

    @property
    def text(self) -> str:
        return BETWEEN_PARTS.join(piece for piece in self.pieces if isinstance(piece, str))

    @property
    def calls(self) -> list[ToolCall]:
        return [piece for piece in self.pieces if isinstance(piece, ToolCall)]

    @property
    def attachments(self) -> list[Attachment]:
        return [piece for piece in self.pieces if isinstance(piece, Attachment)]


def role_of(message: Json) -> str:
    role = str(message.get("role") or "user")
    return {"developer": "system", "function": "tool"}.get(role, role)


def pieces_of(content: object) -> Iterator[Piece]:
    """The formats' parts have distinct types, so one reader serves them all."""
    if isinstance(content, str) and content:
        yield content
    for part in [content] if isinstance(content, dict) else objects(content):
        if part.get("type") in REASONING:
            continue
        text = part.get("text", part.get("refusal"))
        if not isinstance(text, str):
            yield _attachment(part)
        elif text:
            yield text


def _attachment(part: Json) -> Attachment:
    kind = str(part.get("type")).removeprefix("input_").removesuffix("_url")
    kind = {"document": "file", "computer_screenshot": "image"}.get(kind, kind)
    fields = part | inner(part, "source", "image_url", "input_audio", "file")
    url = fields.get("url") or fields.get("image_url") or fields.get("file_url")
    if data := fields.get("data") or fields.get("file_data"):
        media = fields.get("media_type") or f"{kind}/{fields.get('format', 'octet-stream')}"
        encoding = "" if fields.get("type") == "text" else ";base64"
        url = data if str(data).startswith("data:") else f"data:{media}{encoding},{data}"
    name = fields.get("filename") or fields.get("title") or fields.get("file_id") or ""
    return Attachment(kind, url if isinstance(url, str) else "", str(name))
