"""A message's content: a string, or a list of parts of which some are text."""

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from gateway.wire import document
from gateway.wire.document import Path, Span

BETWEEN_PARTS = "\n"


class Part(Struct, gc=False):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    transcript: str | None = None
    cache_control: object = None  # Anthropic's cache marker
    prompt_cache_breakpoint: object = None  # OpenAI's

    @property
    def ends_cached_prefix(self) -> bool:
        return bool(self.cache_control or self.prompt_cache_breakpoint)

    @property
    def is_text(self) -> bool:
        return self.text is not None and self.type in ("text", "input_text", "output_text")


Content = str | list[Part] | None
CONTENT: Decoder[Content] = Decoder(Content)


def text_of(content: Content, between: str = BETWEEN_PARTS) -> str:
    if isinstance(content, list):
        return between.join([part.text or "" for part in content if part.is_text])
    return content or ""


def spoken(content: Content, between: str = BETWEEN_PARTS) -> str:
    """An assistant's words: its text, else its refusal or the transcript of its audio."""
    if (text := text_of(content, between)) or not isinstance(content, list):
        return text
    return between.join(filter(None, (part.refusal or part.transcript for part in content)))


def refuses(content: Content) -> bool:
    return isinstance(content, list) and any(part.refusal for part in content)


def read(raw: Raw, between: str = BETWEEN_PARTS) -> str:
    """The text of content that was left undecoded, as a long conversation's mostly is."""
    given = document.decode(CONTENT, raw) if raw else ""
    return given if isinstance(given, str) else spoken(given, between)


def is_listed(raw: Raw) -> bool:
    return bytes(memoryview(raw)[:1]) == b"["


def elide(body: bytes, path: Path, raw: Raw, mark: str) -> bytes:
    """Put `mark` in place of the content, unless it has parts whose bounds its text can't show."""
    if not is_listed(raw):
        return document.splice(body, document.locate(body, path, bytes(raw)), encode(mark))
    parts = document.decode(CONTENT, raw)
    return body if parts and len(parts) > 1 else rewrite(body, path, raw, mark)


def rewrite(body: bytes, path: Path, raw: Raw, text: str) -> bytes:
    """Make the content at `path`, whose bytes are `raw`, read as `text`."""
    span = document.locate(body, path, bytes(raw))
    content = document.decode(CONTENT, raw)
    if not (isinstance(content, list) and any(part.is_text for part in content)):
        return document.rewrite_string(body, span, text_of(content), text)
    last, kept = content[-1], text_of(content) + BETWEEN_PARTS
    if last.ends_cached_prefix and text.startswith(kept) and text[len(kept) :].strip():
        # After the marker, so that the baseline and every variant share what is cached.
        added = {"type": last.type if last.is_text else "text", "text": text[len(kept) :]}
        return document.splice(body, Span(span.end - 1, span.end), b",%b]" % encode(added))
    return document.splice(body, span, _rewrite_parts(body[slice(*span)], content, text))


def _rewrite_parts(array: bytes, parts: list[Part], text: str) -> bytes:
    """Leading parts that `text` repeats are kept, and the last text part takes the remainder.

    So a cache marker on either end survives, and no part is left empty, which providers refuse.
    """
    *leading, last = [index for index, part in enumerate(parts) if part.is_text]
    dropped, position = set(leading), 0
    for index in leading:
        if not text.startswith(kept := f"{parts[index].text}{BETWEEN_PARTS}", position):
            break
        dropped.remove(index)
        position += len(kept)
    span = document.locate(array, (last, "text"))
    array = document.rewrite_string(array, span, parts[last].text or "", text[position:])
    return document.without_items(array, dropped) if dropped else array
