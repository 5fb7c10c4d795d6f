"""The log's copy of a reply, read as the reply's bytes go by."""

from gateway.wire.encodings import Decompressor, Undecodable
from gateway.wire.formats import FORMATS
from gateway.wire.reply import Reply, Stream
from gateway.wire.request import Wire
from gateway.wire.sse import Events

MAX_BYTES = 128 << 20


def read_reply(wire: Wire, body: bytes) -> Reply:
    return FORMATS[wire].read_reply(body)


class Transcript:
    """A reply is read up to any fault in reading it, or `MAX_BYTES`, and then never called cut."""

    def __init__(self, wire: Wire, *, streamed: bool, encoding: bytes | None = None) -> None:
        self._format = FORMATS[wire]
        self._decompressor: Decompressor | None = Decompressor(encoding, MAX_BYTES)
        self._pieces: list[bytes] = []
        self._events = Events()
        self._stream = self._format.stream() if streamed else None

    @property
    def closed(self) -> bool:
        """The stream's last event has been fed, so a client may stop reading."""
        return self._stream is not None and self._stream.closed

    def feed(self, piece: bytes) -> None:
        decompressor, self._decompressor = self._decompressor, None  # Put back if nothing raises.
        if decompressor is None:
            return
        try:
            data = decompressor.feed(piece)
        except Undecodable:
            return
        if self._stream is None:
            self._pieces.append(data)
        else:
            _add(self._stream, self._events.feed(data))
        self._decompressor = decompressor

    def finish(self) -> bool:
        """Note that the body ended cleanly, and say whether the reply was whole by then."""
        if self._stream is None or self._decompressor is None:
            return True
        _add(self._stream, self._events.finish())
        return self._stream.whole

    def reply(self) -> Reply:
        if self._stream is None:
            return self._format.read_reply(b"".join(self._pieces))
        return self._stream.reply()


def _add(stream: Stream, events: list[bytes]) -> None:
    for data in events:
        if not stream.closed:
            stream.add(data)
