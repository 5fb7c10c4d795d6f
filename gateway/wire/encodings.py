"""Content encodings, undone piece by piece and never past a limit."""

import sys
import zlib
from collections.abc import Callable

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Step = Callable[[bytes, int], bytes]
"""Decompress a piece, into little more than the given number of bytes."""


class Undecodable(ValueError):
    """The bytes are corrupt, or in an encoding that we don't know."""


class TooLarge(Undecodable):
    pass


class Decompressor:
    def __init__(self, encoding: bytes | None, limit: int) -> None:
        self._step = _step(encoding.lower()) if encoding else None
        self._room = limit

    def feed(self, piece: bytes) -> bytes:
        try:
            data = self._step(piece, self._room + 1) if self._step and piece else piece
        except (zlib.error, brotli.error, zstd.ZstdError, EOFError) as error:
            raise Undecodable(str(error)) from error
        self._room -= len(data)
        if self._room < 0:
            raise TooLarge("the body is past the size limit")
        return data


def _step(encoding: bytes) -> Step | None:
    match encoding:
        case b"identity":
            return None
        case b"gzip" | b"x-gzip":
            return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress
        case b"deflate":
            return zlib.decompressobj().decompress
        case b"zstd":
            return zstd.ZstdDecompressor().decompress
        case b"br":
            process = brotli.Decompressor().process
            return lambda piece, limit: process(piece, output_buffer_limit=limit)
    return _unknown


def _unknown(piece: bytes, limit: int) -> bytes:
    raise Undecodable("unknown content encoding")
