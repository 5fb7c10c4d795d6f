"""A running gateway as a target, between a hostile client and an upstream that talks nonsense."""

import http.client
import random
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from benchmarks.fuzz import mutation, seeds
from benchmarks.fuzz.parsers import Target
from tests.harness import Gateway, Upstream

PAGES = (
    b"/?page=1",
    b"/requests?text=Hi&outcome=good&before=1e9",
    b"/request?id=a",
    b"/route?name=a",
)


class Babbler(Upstream):
    """Answers anything with 200, so that every 500 is the gateway's own."""

    def __init__(self) -> None:
        super().__init__()
        self._replies = mutation.inputs([*seeds.REPLIES, *seeds.STREAMS], random.Random(0))

    async def _complete(self, request: web.Request) -> web.Response:
        await request.read()
        body = next(self._replies)
        kind = "text/event-stream" if body.startswith(b"data") else "application/json"
        return web.Response(body=body, content_type=kind)


@contextmanager
def targets() -> Iterator[dict[str, Target]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Babbler() as upstream,
        Gateway(Path(folder), upstream.url) as gateway,
    ):

        def send(method: str, path: str, body: bytes | None = None, **headers: bytes) -> str:
            with closing(http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=30)) as link:
                link.request(method, path, body, {f"x-causeway-{k}": v for k, v in headers.items()})
                response = link.getresponse()
                assert response.status != 500, response.read()
                return response.headers.get("x-causeway-request-id", "")

        def inference(data: bytes) -> None:
            label = bytes(byte for byte in data[-12:] if byte > 32 and byte != 127)
            send("POST", "/v1/chat/completions", data, route=label[:1], conversation=label)
            send("POST", "/v1/responses", data)

        def feedback(data: bytes) -> None:
            id = send("POST", "/v1/chat/completions", seeds.REQUESTS[0], conversation=b"c")
            send("POST", "/v1/feedback", data.replace(b'"r"', f'"{id}"'.encode()))

        def console(data: bytes) -> None:
            send("GET", "/" + quote(data[1:2000], safe="/?&=%"))

        yield {
            "http-inference": Target(seeds.REQUESTS, inference),
            "http-feedback": Target(seeds.FEEDBACK, feedback),
            "http-console": Target(PAGES, console),
        }
        assert gateway.sql("SELECT * FROM gaps") == []
        assert "Traceback" not in gateway.log()
