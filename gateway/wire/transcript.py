"""The log's copy of a reply, read as the reply's bytes go by."""

from gateway.wire import document
from gateway.wire.encodings import Decompressor, Undecodable
from gateway.wire.formats import FORMATS
from gateway.wire.reply import Reply, Stream
from gateway.wire.request import Wire
from gateway.wire.sse import Events

MAX_BYTES = 128 << 20
EVENT_FIELDS = (b"data:", b"event:", b":")


def read_reply(wire: Wire, body: bytes) -> Reply:
    return FORMATS[wire].read_reply(body)


class Transcript:
    """A reply is read up to any fault in reading it, or `MAX_BYTES`, and then never called cut.

    Servers mislabel streams as plain replies and the reverse, so the bytes have the last word.
    """

    def __init__(self, wire: Wire, *, streamed: bool, encoding: bytes | None = None) -> None:
        self._format = FORMATS[wire]
        self._decompressor: Decompressor | None = Decompressor(encoding, MAX_BYTES)
        self._pieces: list[bytes] = []
        """The body, unless an event has come."""
        self._events = Events() if streamed else None
        self._stream: Stream | None = None
        self._ended = False

    @property
    def begun(self) -> bool:
        """A stream's first event has been fed."""
        return self._stream is not None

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
        if self._events is not None:
            self._add(self._events.feed(data))
        self._decompressor = decompressor

    def finish(self, *, deliberate: bool = False) -> bool:
        """Note that the body has ended, and say whether the reply was whole by then."""
        if self._decompressor is None:
            return True
        self._ended = True
        if self._events is None:
            if (body := b"".join(self._pieces)).startswith(EVENT_FIELDS):
                self._add(Events().feed(body + b"\n\n"))
            return True
        last = self._events.finish()
        self._add(last)
        if self._stream is None:
            body = b"".join(self._pieces).lstrip()
            return bool(body) and not body.startswith(EVENT_FIELDS)
        torn = any(document.loosely(data) is None for data in last)
        return self._stream.whole(deliberate=deliberate and not torn)

    def reply(self) -> Reply:
        if self._stream is not None:
            return self._stream.reply()
        return self._format.read_reply(b"".join(self._pieces)) if self._ended else Reply()

    def _add(self, events: list[bytes]) -> None:
        for data in events:
            if self._stream is None:
                self._stream = self._format.stream()
            if not self._stream.closed:
                self._stream.add(data)
