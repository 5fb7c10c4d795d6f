"""The proxy on a real socket in this process, before an upstream that a test scripts."""

import asyncio
import json
import socket
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

import httpx
import openai
from aiohttp import web

from gateway.config import Config
from gateway.server.app import Server, create_app
from gateway.store.folder import Folder
from gateway.store.journal.appending import Journal
from gateway.store.journal.ingest import Ingest
from gateway.store.learning import splits
from gateway.store.log import requests
from gateway.store.mirror import Mirror
from policies.rollout.split import Share, Split
from policies.routes.templates import Template
from policies.variants.tree import Variant
from tests.harness.gateway import eventually

BASELINE = "You answer questions for a shop."
BRIEF, WARM = Variant.of("Be brief."), Variant.of("Be warm.")
REWRITTEN = f"{BASELINE}\n\n{BRIEF.text}"
SSE = {"content-type": "text/event-stream"}


def messages(query="Hi", system=BASELINE):
    return [{"role": "system", "content": system}, {"role": "user", "content": query}]


def completion(text="ok", **fields):
    message = {"role": "assistant", "content": text}
    return {
        "id": f"chatcmpl-{time.monotonic_ns()}",
        "object": "chat.completion",
        "created": 1,
        "model": "m-2026",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
    } | fields


def chunk(finish=None, index=0, **delta):
    head = {"id": "chatcmpl-s", "object": "chat.completion.chunk", "created": 1, "model": "m-2026"}
    return head | {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def events(*items):
    lines = (item if isinstance(item, str) else json.dumps(item) for item in items)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class Script:
    """An upstream whose every path is answered by `handler(request)`, and noted in `seen`."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.reset()

    def reset(self):
        self.seen = []
        self.reply(None)

    def reply(self, document, **options):
        async def handler(request):
            return web.json_response(document or completion(), **options)

        self.handler = handler

    def stream(self, *pieces, headers=SSE, abort=False):
        """A piece is bytes to send, or an event to wait for first."""

        async def handler(request):
            response = web.StreamResponse(headers=headers)
            await response.prepare(request)
            for piece in pieces:
                if isinstance(piece, bytes):
                    await response.write(piece)
                    await asyncio.sleep(0.001)
                else:
                    await asyncio.to_thread(piece.wait, 30)
            if abort:
                request.transport.close()
            return response

        self.handler = handler

    def __enter__(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._note)
        self._runner = web.AppRunner(
            app, handler_cancellation=True, auto_decompress=False, shutdown_timeout=0.1
        )
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _note(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.seen.append(Seen(request.method, request.raw_path, headers, await request.read()))
        return await self.handler(request)


class Rig:
    """The route `shop` always gets `BRIEF`, and `mixed` either variant. It binds only loopback."""

    def __init__(self, folder, store, url, /, *, models=("m",), **settings):
        self.store, self.folder = store, Folder.create(folder)
        routes = {"shop": {"match": "^You answer"}} | settings.pop("routes", {})
        self.config = Config(data=folder, upstream={"url": url}, routes=routes, **settings)
        self.journal = Journal(self.folder.journal)
        self._ingest = Ingest(store, self.config, self.folder)
        for model in models:
            self.explore("shop", BRIEF, model=model)
        self.explore("mixed", BRIEF, WARM)

    def explore(self, route, *variants, baseline=BASELINE, model="m"):
        split = Split(
            template=Template.literal(baseline),
            shares=tuple(Share("explore", 1 / len(variants), variant=v.id) for v in variants),
            variants={variant.id: variant for variant in variants},
        )
        splits.save(self.store, route, model, split)
        Mirror(self.store, self.folder.releases).sync()

    def serve(self, store=None, board=None):
        """`store` stands in for the real one on the request path."""
        self._stack = stack = ExitStack()
        stack.enter_context(closing(self.journal))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        app = create_app(self.config, self.journal, store or self.store, board)
        server = Server(app, self.config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        self.http = stack.enter_context(httpx.Client(base_url=self.url, timeout=60, verify=False))
        self.sdk = openai.OpenAI(base_url=f"{self.url}/v1", api_key="sk-client", max_retries=0)
        stack.enter_context(self.sdk)
        return self

    def __enter__(self):
        return self if hasattr(self, "_stack") else self.serve()

    def __exit__(self, *_):
        self._stack.close()

    def chat(self, headers=None, **fields):
        body = {"model": "m", "messages": messages()} | fields
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def feedback(self, headers=None, **fields):
        return self.http.post("/v1/feedback", json=fields, headers=headers)

    def sql(self, query, *params):
        self._ingest.catch_up()
        return self.store.query(query, params)

    def row(self, response):
        """The reply's row as it is now, with no waiting; None if it isn't in the journal."""
        self._ingest.catch_up()
        rows = requests.load(self.store, [response.headers["x-causeway-request-id"]])
        return rows[0] if rows else None

    def row_of(self, query):
        [found] = eventually(lambda: self.sql("SELECT id FROM requests WHERE query = ?", query))
        return requests.load(self.store, [found["id"]])[0]
