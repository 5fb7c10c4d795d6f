"""Reading a journal's segments back, whatever a crash or a bad disk has left of them."""

import fcntl
import mmap
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import msgspec

from gateway.store.journal.appending import HEADER, Record

BATCH_BYTES = 16 << 20

_DECODER: msgspec.msgpack.Decoder[Record] = msgspec.msgpack.Decoder(Record)
_TAG = msgspec.msgpack.encode("type")
"""Each record's first key, which follows a map header of one or three bytes."""


@dataclass
class Reading:
    position: int
    """Where the next reading starts."""
    records: list[Record] = field(default_factory=list)
    damaged: list[bytes] = field(default_factory=list)
    """Stretches that hold no readable record."""
    finished: bool = False
    """The writer has gone, and nothing is left to read."""


def read(path: Path, position: int) -> Reading:
    """About `BATCH_BYTES` of the segment's records, from `position` on."""
    with path.open("rb") as file:
        closed = _writer_has_gone(file)
        size = path.stat().st_size
        reading = Reading(position)
        if size > position:
            file.seek(position)
            _parse(file, size, reading, closed)
        reading.finished = closed and reading.position >= size
        return reading


def _parse(file: BinaryIO, size: int, reading: Reading, closed: bool) -> None:
    limit = min(size, reading.position + BATCH_BYTES)
    while reading.position < limit:
        if (payload := _payload(file, size - reading.position)) is not None:
            try:
                reading.records.append(_DECODER.decode(payload))
            except (msgspec.DecodeError, UnicodeDecodeError):
                reading.damaged.append(HEADER.pack(len(payload), zlib.crc32(payload)) + payload)
            reading.position += HEADER.size + len(payload)
        elif closed:
            resume = _next_frame(file, reading.position, size)
            file.seek(reading.position)
            reading.damaged.append(file.read(resume - reading.position))
            reading.position = resume
        else:
            return


def _payload(file: BinaryIO, left: int) -> bytes | None:
    """The next frame's payload, if all of it is there and its checksum holds."""
    header = file.read(HEADER.size)
    if len(header) < HEADER.size:
        return None
    length, checksum = HEADER.unpack(header)
    if not 0 < length <= left - HEADER.size:
        return None
    payload = file.read(length)
    return payload if zlib.crc32(payload) == checksum else None


def _next_frame(file: BinaryIO, broken: int, size: int) -> int:
    """Where the first sound frame after a broken one starts, or else the end of the file."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        tag = broken
        while (tag := data.find(_TAG, tag + 1)) != -1:
            for start in (tag - 3 - HEADER.size, tag - 1 - HEADER.size):
                if start > broken:
                    file.seek(start)
                    if _payload(file, size - start) is not None:
                        return start
    return size


def _writer_has_gone(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
