"""JSON bodies, read by type and edited by byte offset.

A body is never re-serialized. An edit splices new bytes into the old ones, so key order,
spacing, escapes, huge integers and fields we have never heard of all survive it.
"""

import json
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

import msgspec
import numpy as np

T = TypeVar("T")
Json = dict[str, Any]
Path = tuple[str | int, ...]

# Escaped backslashes and whole pairs match first, so the last branch sees only lone halves.
SURROGATE = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
LETTER = re.compile(r"\\\\|(\\ud[89ab]\w\w\\ud[c-f]\w\w|\\u(?!00[0-9]|d[89a-f])\w{4})", re.I | re.A)
SEPARATORS = re.compile(r"[\s,:]*")
# Integers stay text, because Python refuses to convert very long ones.
SKIPPER = json.JSONDecoder(parse_int=str)
NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')
LONG_BODY = 8 << 10
DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class Span(NamedTuple):
    start: int
    end: int


def decode(decoder: msgspec.json.Decoder[T], body: bytes | msgspec.Raw) -> T | None:
    """The body as the decoder's type, or None if it is anything else."""
    try:
        return decoder.decode(body)
    except msgspec.DecodeError:
        mended = mend(bytes(body))
        return None if mended == bytes(body) else decode(decoder, mended)
    except (UnicodeDecodeError, RecursionError):
        return None


def salvage(decoder: msgspec.json.Decoder[T], body: bytes) -> T | None:
    """As much of a reply as fits the decoder's type, whose every field has a default.

    Clients read more than strict JSON, and ignore the fields that they don't use. So an odd value
    costs the log that value alone.
    """
    try:
        return decoder.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        fitted: T | None = _fitted(decoder.type, loosely(body))
        return fitted


def loosely(body: bytes) -> object:
    """JSON that may hold `NaN`, `-Infinity`, control characters or bad UTF-8. None for the rest."""
    text = mend(body).decode("utf-8-sig", errors="replace")
    try:
        return json.loads(text, strict=False, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None


def _fitted(kind: Any, value: object) -> Any:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, kind, strict=False)
    for option in get_args(kind) or (kind,):
        if isinstance(value, list) and get_origin(option) is list:
            items = (_fitted(get_args(option)[0], item) for item in value)
            return [item for item in items if item is not None]
        if isinstance(value, dict) and hasattr(option, "__struct_fields__"):
            fields = msgspec.structs.fields(option)
            found = {each.name: _fitted(each.type, value.get(each.encode_name)) for each in fields}
            return option(**{name: each for name, each in found.items() if each is not None})
    return None


def objects(value: object) -> list[Json]:
    """The objects in what should be a list of them. The upstream, not we, validated the request."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def inner(value: Json, *keys: str) -> Json:
    """The first object under one of these keys, else an empty one."""
    return next((value[key] for key in keys if isinstance(value.get(key), dict)), {})


def mend(body: bytes) -> bytes:
    """Turn each lone surrogate into U+FFFD, which has the same length.

    JavaScript emits one when it cuts a string inside an emoji. It is legal JSON, but no database
    will store it.
    """
    return SURROGATE.sub(lambda match: match[1] or rb"\ufffd", body)


def nested_beyond(body: bytes, limit: int) -> bool:
    """Whether arrays and objects nest more than `limit` deep. Linear, and never recursive."""
    if len(body) > LONG_BODY:
        body = _punctuation(body)
    if body.count(b"[") + body.count(b"{") <= limit:
        return False
    structure = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, NOT_STRUCTURE)
    outside_strings = b"".join(structure.split(b'"')[::2])
    steps = memoryview(outside_strings.translate(DEPTH_STEPS)).cast("b")
    return max(accumulate(steps), default=0) > limit


def _punctuation(body: bytes) -> bytes:
    """Brackets, quotes and whole escapes: found by vector, far quicker than `bytes` can search."""
    data = np.frombuffer(body, np.uint8)
    kept = data == ord("\\")
    kept[1:] |= kept[:-1].copy()
    for mark in b'"[]{}':
        kept |= data == mark
    return bytes(data[kept])


def locate(body: bytes, path: Path, literal: bytes = b"") -> Span:
    """Where the value at `path` lies in a valid body. Of duplicate keys the last counts.

    `literal` is the value's own bytes, if known. Where they occur once, no walk is needed.
    """
    if literal and (start := body.find(literal)) >= 0 and body.find(literal, start + 1) < 0:
        return Span(start, start + len(literal))
    text = body.decode("latin-1")  # One character a byte, so offsets carry over.
    span = Span(len(body) - len(body.lstrip()), len(body.rstrip()))
    for step in path:
        values = _values(text, span)
        if isinstance(step, int):
            span = next(found for index, (_, found) in enumerate(values) if index == step)
        else:
            span = {key: found for (key, _), (_, found) in zip(values, values, strict=True)}[step]
    return span


def _values(text: str, container: Span) -> Iterator[tuple[object, Span]]:
    """An array's items, or an object's keys and values in turn."""
    position = container.start + 1
    while (start := _skip_separators(text, position)) < container.end - 1:
        value, position = SKIPPER.raw_decode(text, start)
        yield value, Span(start, position)


def _skip_separators(text: str, position: int) -> int:
    match = SEPARATORS.match(text, position)
    return match.end() if match else position


def splice(body: bytes, span: Span, new: bytes) -> bytes:
    return b"".join((body[: span.start], new, body[span.end :]))


def prepend(body: bytes, path: Path, member: bytes) -> bytes:
    """Add a first member to the array or object at `path`."""
    start, end = locate(body, path)
    comma = b"," if body[start + 1 : end - 1].strip() else b""
    return splice(body, Span(start + 1, start + 1), member + comma)


def without_items(array: bytes, dropped: Container[int]) -> bytes:
    items = _values(array.decode("latin-1"), Span(0, len(array)))
    kept = [array[slice(*span)] for index, (_, span) in enumerate(items) if index not in dropped]
    return b"[" + b",".join(kept) + b"]"


def rewrite_string(body: bytes, span: Span, old: str, new: str) -> bytes:
    """Replace the value at `span`. Where `new` extends `old`, the old bytes stay as they are."""
    if old and new.startswith(old):
        closing_quote = Span(span.end - 1, span.end)
        return splice(body, closing_quote, msgspec.json.encode(new[len(old) :])[1:])
    return splice(body, span, msgspec.json.encode(new))


def readable(text: str) -> str:
    """With JSON's escapes for letters beyond ASCII spelled out. All else is left alone."""
    if "\\u" in text and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return LETTER.sub(lambda it: json.loads(f'"{it[1]}"') if it[1] else it[0], text)
    return text
