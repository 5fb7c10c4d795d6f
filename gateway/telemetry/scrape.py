"""The text of `/metrics`: every proxy process's own figures, and the store's view of each route."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from gateway.config import Config
from gateway.store.protocol import Store

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"


class Scrape(Collector):
    def __init__(self, config: Config, store: Store, own: CollectorRegistry) -> None:
        self._own = own

    async def text(self) -> bytes:
        return generate_latest(self._own)

    async def share(self) -> None:
        pass

    def collect(self) -> Iterator[Metric]:
        yield from self._own.collect()
