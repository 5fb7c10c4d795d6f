"""A stand-in for a provider's aliases: model names, behind which the model can be swapped."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from gateway.cli.demo import local
from gateway.llm import transport
from gateway.llm.endpoints import Endpoint
from gateway.llm.http import Response


@dataclass
class Provider:
    """Passes each call on to a real model. Like many servers, it takes no notice of a schema."""

    aliases: dict[str, str]
    upstream: str | None = None
    """Unset, the models run here."""
    key_env: str = ""
    url: str = ""

    def complete(self, request: dict[str, Any]) -> Response:
        request["model"] = self.aliases[request["model"]]
        request.pop("response_format", None)
        if self.upstream is None:
            return Response(200, json.dumps(local.complete(request)).encode())
        endpoint = Endpoint(request["model"], self.upstream, self.key_env)
        return transport.send(endpoint, "chat", json.dumps(request).encode())


@contextmanager
def listening(provider: Provider, key: str) -> Iterator[None]:
    """Serve on loopback. It may hold a real key, so callers must present the demo's own."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if self.headers.get("authorization") != f"Bearer {key}":
                self.send_error(401)
                return
            response = provider.complete(json.loads(body))
            self.send_response(response.status or 502)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(response.body)))
            self.end_headers()
            self.wfile.write(response.body)

        def handle(self) -> None:
            with suppress(ConnectionError):  # the gateway stops first
                super().handle()

        def log_message(self, format: str, *args: Any) -> None:
            """The demo's own output says what is happening."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        provider.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
