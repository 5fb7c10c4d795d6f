"""The log's copy of a reply, read as the reply's bytes go by."""

from gateway.wire import chat, responses
from gateway.wire.encodings import Decompressor, Undecodable
from gateway.wire.reply import Reply, Stream
from gateway.wire.request import Wire
from gateway.wire.sse import Events

MAX_BYTES = 128 << 20


def read_reply(wire: Wire, body: bytes) -> Reply:
    """A plain reply. What can't be read is an empty one."""
    return chat.read(body) if wire == "chat" else responses.read(body)


class Transcript:
    """A reply that is corrupt or past `MAX_BYTES` is read up to there, and never called cut."""

    def __init__(self, wire: Wire, *, streamed: bool, encoding: bytes | None = None) -> None:
        self._wire = wire
        self._decompressor: Decompressor | None = Decompressor(encoding, MAX_BYTES)
        self._pieces: list[bytes] = []
        self._stream: Stream | None = None
        if streamed:
            self._events = Events()
            self._stream = chat.Stream() if wire == "chat" else responses.Stream()

    @property
    def closed(self) -> bool:
        """The stream's last event has been fed, so a client may stop reading."""
        return self._stream is not None and self._stream.closed

    def feed(self, piece: bytes) -> None:
        if self._decompressor is None:
            return
        try:
            data = self._decompressor.feed(piece)
        except Undecodable:
            self._decompressor = None
            return
        if self._stream is None:
            self._pieces.append(data)
        else:
            _add(self._stream, self._events.feed(data))

    def finish(self) -> bool:
        """Note that the body ended cleanly, and say whether the reply was whole by then."""
        if self._stream is None or self._decompressor is None:
            return True
        _add(self._stream, self._events.finish())
        return self._stream.whole

    def reply(self) -> Reply:
        if self._stream is None:
            return read_reply(self._wire, b"".join(self._pieces))
        return self._stream.reply()


def _add(stream: Stream, events: list[bytes]) -> None:
    for data in events:
        if not stream.closed:
            stream.add(data)
