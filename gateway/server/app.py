"""The gateway's addresses, and the server that listens on them."""

import asyncio
import gc
import logging
import re
import resource
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from gateway.config import Config
from gateway.proxy import passthrough
from gateway.proxy.access import Access
from gateway.proxy.choice import Chooser
from gateway.proxy.client import Client, ClientLeft, Refusal
from gateway.proxy.conversations.board import Board, PrivateBoard
from gateway.proxy.conversations.memory import Conversations
from gateway.proxy.feedback import FeedbackDesk
from gateway.proxy.handler import Handler
from gateway.proxy.recorder import Recorder
from gateway.proxy.upstream.upstreams import Upstreams
from gateway.server.admin import Admin
from gateway.server.joining import JoiningProtocol
from gateway.server.supervisor import DRAIN_SECONDS
from gateway.store.journal.appending import Journal
from gateway.store.protocol import Store
from gateway.telemetry.metrics import Metrics
from gateway.wire.formats import BY_PATH

# Azure's clients use `/openai`, and its older API names the deployment in the path.
API = re.compile(
    r"/(?:v1|openai(?:/v1|/deployments/(?P<deployment>[^/]+))?)/(?P<endpoint>.*)", re.S
)
DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")

KEEP_ALIVE_SECONDS = 620
"""Longer than any common load balancer's, so that it is never we who close as it sends."""

log = logging.getLogger(__name__)


class Gateway:
    """Dispatches by hand, because a router and its middleware would double the request's cost."""

    def __init__(self, config: Config, journal: Journal, store: Store, board: Board) -> None:
        self._max_bytes = config.server.max_body_mb << 20
        self._upstreams = Upstreams(config)
        self._access = Access(config)
        self._metrics = Metrics(journal)
        conversations = Conversations(store, board, replicated=bool(config.store))
        self._chooser = Chooser(config, conversations)
        self._feedback = FeedbackDesk(journal, conversations, self._access)
        self._recorder = Recorder(config, journal, self._metrics)
        self._admin = Admin(config, journal, store, self._metrics)
        self._handler = Handler(
            self._chooser,
            conversations,
            self._upstreams,
            self._recorder,
            self._access,
            self._metrics,
            self._max_bytes,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Starlette(lifespan=self._lifespan)(scope, receive, send)
            return
        try:
            await self._dispatch(Client(scope, receive, send))
        except Refusal as refusal:
            headers = {name.decode(): value.decode() for name, value in refusal.headers}
            body = refusal.body(scope["path"])
            response = Response(body, refusal.status, headers, "application/json")
            await response(scope, receive, send)
        except ClientLeft:
            pass

    async def _dispatch(self, client: Client) -> None:
        path, method = client.scope["path"], client.scope.get("method")
        if api := API.fullmatch(path):
            await self._serve_api(client, method, api["endpoint"], api["deployment"] or "")
        elif method is None:
            raise Refusal(404, "not_found", "WebSockets are relayed under /v1/ only")
        elif path in ("/healthz", "/readyz"):
            await client.answer(200, b'{"status":"ok"}')
        elif path[1:] in (*BY_PATH, "models", "embeddings", "feedback"):
            raise Refusal(404, "not_found", f"try /v1{path}: the client's base_url must end in /v1")
        else:
            await self._admin(client, self._access)

    async def _serve_api(
        self, client: Client, method: str | None, endpoint: str, deployment: str
    ) -> None:
        scope = client.scope
        if DOT_SEGMENT.search(scope["path"]) or not scope["raw_path"].startswith(
            (b"/v1/", b"/openai/")
        ):
            raise Refusal(400, "invalid_path", "the path leads out of the upstream's base URL")
        match method, endpoint:
            case "POST", _ if wire := BY_PATH.get(endpoint):
                await self._handler(client, wire.name, deployment)
            case "POST", "messages/count_tokens":
                await self._handler.count_tokens(client, "messages")
            case "POST", "feedback":
                await self._take_feedback(client)
            case _, "feedback":
                raise Refusal(405, "method_not_allowed", "use POST", [(b"allow", b"POST")])
            case None, _:
                from gateway.proxy import websocket

                await websocket.relay(client, self._upstreams, self._max_bytes)
            case _:
                await passthrough.relay(client, self._upstreams, self._max_bytes)

    async def _take_feedback(self, client: Client) -> None:
        try:
            await self._feedback(client)
        except Refusal as refusal:
            self._metrics.feedback.labels(refusal.code).inc()
            raise
        self._metrics.feedback.labels("accepted").inc()

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(job) for job in (self._chooser.follow(), self._admin.share())]
        yield
        for task in tasks:
            task.cancel()
        await self._upstreams.close()
        self._recorder.close()


def create_app(
    config: Config, journal: Journal, store: Store, board: Board | None = None
) -> ASGIApp:
    """`store` may be down: only the console, feedback and a lost conversation ever ask it."""
    return Gateway(config, journal, store, board or PrivateBoard())


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, config: Config) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http=JoiningProtocol,
                lifespan="on",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                backlog=4096,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=DRAIN_SECONDS,
                ws_max_size=config.server.max_body_mb << 20,
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again once drained, before our caller has tidied up."""
        with super().capture_signals():
            yield
            self._captured_signals.clear()


def run(config: Config, journal: Journal, store: Store, board: Board, sock: socket.socket) -> None:
    """Serve a bound socket until SIGTERM or SIGINT, then let the requests under way finish."""
    server = Server(create_app(config, journal, store, board), config)
    _allow_many_connections()
    gc.freeze()  # What is loaded by now lives for good, so the collector needn't look at it.
    gc.set_threshold(20_000)  # Most of what a request allocates is gone before it would look.
    host, port = sock.getsockname()[:2]
    log.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    log.info(_summary(config))
    server.run([sock])


def _summary(config: Config) -> str:
    url = config.upstream.url
    upstream = URL(url).with_user(None).with_query(None) if url else "chosen by model"
    return (
        f"the upstream is {upstream}, the writer {config.writer.model or 'unset'}, "
        f"the judge {config.judge.model or 'unset'}, and the data in {config.data.resolve()}"
    )


def _allow_many_connections() -> None:
    """A stream takes two descriptors, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1 << 20), hard))
