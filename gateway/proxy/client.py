"""The client's side of one request, straight on ASGI: Starlette's objects cost too much here."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from types import TracebackType
from typing import NoReturn

import msgspec
from starlette.types import Receive, Scope, Send

from gateway.wire import formats, translation
from gateway.wire.encodings import Decompressor, TooLarge, Undecodable

Headers = list[tuple[bytes, bytes]]

WATCH_AFTER_SECONDS = 0.05
_CARRIED = [(name, name.encode()) for name in translation.CARRIED_HEADERS]


class Refusal(Exception):
    """An error of the gateway's own, in the shape of the API that the client called."""

    def __init__(
        self, status: int, code: str, message: str, headers: Sequence[tuple[bytes, bytes]] = ()
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers

    def body(self, path: str = "") -> bytes:
        return msgspec.json.encode(formats.at(path).error(self.status, self.code, str(self)))


class ClientLeft(Exception):
    pass


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        headers: dict[bytes, bytes] = dict(scope["headers"])
        bearer = headers.get(b"authorization", b"").partition(b" ")[2].strip()
        self.headers = headers
        self.key = headers.get(b"api-key") or bearer or headers.get(b"x-api-key") or None
        """The API key, wherever an OpenAI, Azure or Anthropic client puts it."""

    @classmethod
    def absent(cls) -> "Client":
        """For a request that comes from a file: it has no headers, and can't be spoken to."""

        async def gone(*_: object) -> NoReturn:
            raise ClientLeft

        return cls({"headers": []}, gone, gone)

    def header(self, name: bytes) -> str | None:
        value = self.headers.get(name)
        return value.decode(errors="replace") if value else None

    @property
    def carried(self) -> dict[str, str]:
        """The headers that must go with its body wherever that is sent again."""
        return {
            name: value.decode("latin-1")
            for name, raw in _CARRIED
            if (value := self.headers.get(raw))
        }

    @property
    def protocol(self) -> str:
        """Whose API it calls. Anthropic's files and models have OpenAI's paths, and a header."""
        path = self.scope["path"]
        if b"anthropic-version" in self.headers and not path.endswith("/completions"):
            return "anthropic"
        return formats.at(path).provider

    async def chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            chunk, more = await self._next_chunk()
            yield chunk

    async def body(self, limit: int) -> bytes:
        pieces, size, more = [], 0, True
        while more:
            chunk, more = await self._next_chunk()
            if (size := size + len(chunk)) > limit:
                raise _too_large(limit)
            pieces.append(chunk)
        return b"".join(pieces)

    async def decompress(self, body: bytes, limit: int) -> bytes:
        """The body without its content encoding, or nothing where that can't be undone."""
        if (encoding := self.headers.get(b"content-encoding")) is None:
            return body
        try:
            return await asyncio.to_thread(Decompressor(encoding, limit).feed, body)
        except TooLarge:
            raise _too_large(limit) from None
        except Undecodable:
            return b""

    async def start(self, status: int, headers: Headers) -> None:
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes, *, last: bool = False) -> None:
        """A reply left without a `last` chunk is aborted, which a client sees as an error."""
        await self.send({"type": "http.response.body", "body": chunk, "more_body": not last})

    async def answer(
        self,
        status: int,
        body: bytes,
        headers: Sequence[tuple[bytes, bytes]] = (),
        content_type: bytes = b"application/json",
    ) -> None:
        own = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
        await self.start(status, [*own, *headers])
        await self.write(body, last=True)

    async def _next_chunk(self) -> tuple[bytes, bool]:
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise ClientLeft
        return message["body"], message.get("more_body", False)


class Presence:
    """Interrupts its block with `ClientLeft` when the client hangs up.

    Listening for that takes a task, which a quick reply is spared: it begins after `delay`, or
    on `watch()`. By then the request's body must have been read.
    """

    def __init__(self, client: Client, delay: float | None = WATCH_AFTER_SECONDS) -> None:
        self._client, self._delay = client, delay
        self._watcher: asyncio.Task[None] | None = None
        self._left = False

    def __enter__(self) -> "Presence":
        task = asyncio.current_task()
        assert task is not None
        self._task: asyncio.Task[object] | None = task
        loop = task.get_loop()
        self._timer = None if self._delay is None else loop.call_later(self._delay, self.watch)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        task, self._task = self._task, None
        if self._timer is not None:
            self._timer.cancel()
        if self._watcher is not None:
            self._watcher.cancel()
        if self._left and task and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise ClientLeft from None

    def watch(self) -> None:
        if self._watcher is None and self._task is not None:
            self._watcher = asyncio.create_task(self._interrupt(self._task))

    async def _interrupt(self, task: "asyncio.Task[object]") -> None:
        while (await self._client.receive())["type"] != "http.disconnect":
            pass
        self._left = True
        task.cancel()


def _too_large(limit: int) -> Refusal:
    return Refusal(413, "request_too_large", f"the body is larger than {limit:,} bytes")
