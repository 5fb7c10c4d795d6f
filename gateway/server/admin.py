"""What only an operator may see: metrics, the OpenAPI document and the console."""

import asyncio
from importlib.resources import files

import msgspec
from starlette.datastructures import QueryParams
from starlette.types import ASGIApp

from gateway.config import Config
from gateway.proxy.access import Access
from gateway.proxy.client import Client, Refusal
from gateway.server import openapi
from gateway.server.scrape import CONTENT_TYPE, Scrape
from gateway.store.journal.appending import Journal
from gateway.store.protocol import Store
from gateway.telemetry.metrics import Metrics


class Admin:
    def __init__(self, config: Config, journal: Journal, store: Store, metrics: Metrics) -> None:
        self._config, self._journal, self._store = config, journal, store
        self._scrape = Scrape(config, store, metrics.registry)
        self._console: ASGIApp | None = None

    async def __call__(self, client: Client, access: Access) -> None:
        try:
            await self._serve(client, access)
        except Refusal as refusal:
            if b"text/html" not in client.headers.get(b"accept", b""):
                raise
            page = (files("gateway.console") / "static/locked.html").read_bytes()
            await client.answer(refusal.status, page, refusal.headers, b"text/html; charset=utf-8")

    async def _serve(self, client: Client, access: Access) -> None:
        match client.scope["path"]:
            case "/metrics":
                access.require_scraper(client)
                await client.answer(200, await self._scrape.text(), content_type=CONTENT_TYPE)
            case "/openapi.json":
                access.require_scraper(client)
                await client.answer(200, msgspec.json.encode(openapi.document()))
            case "/" if token := QueryParams(client.scope["query_string"]).get("token"):
                cookie = access.sign_in(client, token)
                await client.answer(303, b"", [(b"location", b"/"), (b"set-cookie", cookie)])
            case _:
                access.require_admin(client)
                self._console = self._console or await asyncio.to_thread(self._load_console)
                await self._console(client.scope, client.receive, client.send)

    async def share(self) -> None:
        await self._scrape.share()

    def _load_console(self) -> ASGIApp:
        """Import the console on first use, so that the gateway starts without waiting for it."""
        from gateway.console.app import create_console

        return create_console(self._store, self._config, self._journal)
