"""Inputs that are nearly valid: seeds with bytes, or whole JSON values, changed at random."""

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

TOKENS = (
    *(bytes([byte]) for byte in b'{}[]",:\\\n\r\t ;=<>/%.-09\x00\xff\xc3'),
    *(b"null", b"NaN", b"1e999", b"9" * 30, b"\\ud800", b"\\u0000", b"\xef\xbb\xbf", b"{{", b"}}"),
    *(b"data: ", b"[DONE]", b"<prompt>", b"</prompt>", b"<think>", "\u2028İ٣😀".encode()),
)
VALUES = (
    None,
    True,
    -1,
    2**64,
    0.5,
    "",
    "\0",
    "\ud800",
    "system",
    "x" * 5000,
    [],
    {},
    [None],
    [[]],
)


def inputs(seeds: Sequence[bytes], rng: random.Random) -> Iterator[bytes]:
    yield from seeds
    while True:
        data = rng.choice(seeds)
        for _ in range(rng.choice([1, 1, 2, 4])):
            data = _reshaped(data, rng) if rng.random() < 0.5 else _spliced(data, seeds, rng)
        yield data


def _spliced(data: bytes, seeds: Sequence[bytes], rng: random.Random) -> bytes:
    start = rng.randint(0, len(data))
    end = start + rng.choice([0, 0, 1, 4, 30, len(data)])
    other = rng.choice(seeds)
    at = rng.randint(0, len(other))
    piece = rng.choice([b"", rng.randbytes(1), rng.choice(TOKENS), other[at : at + 20]])
    repeats = 20_000 if rng.random() < 0.01 else 1  # Long runs find recursion and quadratic time.
    return data[:start] + piece * repeats + data[end:]


def _reshaped(data: bytes, rng: random.Random) -> bytes:
    """Replace one value on one line of JSON, which may be a server-sent event."""
    lines = data.split(b"\n")
    n = rng.randrange(len(lines))
    prefix = b"data: " if lines[n].startswith(b"data: ") else b""
    with suppress(ValueError, RecursionError):
        value = _replaced(json.loads(lines[n].removeprefix(prefix)), rng)
        lines[n] = prefix + json.dumps(value).encode()
        return b"\n".join(lines)
    return _spliced(data, [data], rng)


def _replaced(value: Any, rng: random.Random) -> Any:
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = _replaced(value[key], rng)
        return value
    return rng.choice(VALUES)
