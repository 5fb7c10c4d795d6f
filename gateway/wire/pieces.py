"""The stretches of a request's body that come again in other requests."""

import re
import string
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Raw, Struct
from msgspec.json import Decoder

from gateway.wire import document
from gateway.wire.document import Span

LARGEST_ATTACHMENT = 16 << 20
"""Bytes of base64. The log leaves out one that is larger."""
LEFT_OUT = "causeway-left-out"

_FOUND_BY = 64
# Base64 in a `data:` URL, or in a field such as Anthropic's `data`. Some encoders write `\/`.
_ATTACHMENT = re.compile(rb'(?:;base64,|data": ?")([A-Za-z0-9+/]{2}[A-Za-z0-9+/=\\]{254})')
_BASE64 = f"{string.ascii_letters}{string.digits}+/=".encode()


class _Outline(Struct, gc=False):
    messages: list[Raw] = []
    input: list[Raw] | str = []
    tools: Raw = Raw()
    system: Raw = Raw()


_OUTLINE = Decoder(_Outline)


def by_message(body: bytes) -> list[bytes]:
    """The body, cut around its tool list and after each message. The pieces always add up to it."""
    outline = document.decode(_OUTLINE, body) or _Outline()
    entries = outline.messages or ([] if isinstance(outline.input, str) else outline.input)
    cuts = {0, len(body)}
    for group in ([outline.tools], [outline.system], entries):
        cuts.update(_edges(body, group))
    return [body[start:end] for start, end in pairwise(sorted(cuts))]


def _edges(body: bytes, neighbours: list[Raw]) -> Iterator[int]:
    """Where the first value starts, and where each ends. Only separators lie between them."""
    if neighbours and neighbours[0] and (edge := body.find(neighbours[0])) >= 0:
        yield edge
        for raw in neighbours:
            edge = max(body.find(memoryview(raw)[:_FOUND_BY], edge), edge) + len(raw)
            yield min(edge, len(body))


def attachments(data: bytes) -> Iterator[Span]:
    """Where the base64 of each image, sound or file lies in some JSON."""
    position = 0
    while found := _ATTACHMENT.search(data, position):
        start = found.start(1)
        position = max(data.find(b'"', start), found.end())
        if not data[start:position].replace(b"\\/", b"").translate(None, _BASE64):
            yield Span(start, position)


def is_attachment(key: str, value: str) -> bool:
    """The same question, for one decoded string and the key that it stands under."""
    head, _, data = value.rpartition(";base64,")
    linked = head.startswith("data:") and len(head) < 100 and " " not in head
    if not (linked or (key.endswith("data") and not head and len(data) >= 256)):
        return False
    return data.isascii() and not data.encode().translate(None, _BASE64)


def by_attachment(data: bytes) -> list[bytes]:
    """Some JSON, cut so that its attachments are the pieces at odd places."""
    cuts = [0, *(edge for span in attachments(data) for edge in span), len(data)]
    return [data[start:end] for start, end in pairwise(cuts)]


def without_huge_attachments(body: bytes) -> bytes:
    if len(body) <= LARGEST_ATTACHMENT:
        return body
    pieces = by_attachment(body)
    pieces[1::2] = [LEFT_OUT.encode() if len(p) > LARGEST_ATTACHMENT else p for p in pieces[1::2]]
    return b"".join(pieces)
