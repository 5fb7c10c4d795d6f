"""The text of `/metrics`: every proxy process's own figures, then the store's."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from gateway.config import Config
from gateway.errors import StoreError
from gateway.store.protocol import Store

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
SHARE_SECONDS = 2
STORE_SECONDS = 15
"""The store's figures are read at most this often, however often they are scraped."""
PATIENCE_SECONDS = 3


@dataclass
class Families(Collector):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Scrape:
    """Workers share a port, so each leaves its figures in a file for whichever one is scraped."""

    def __init__(self, config: Config, store: Store, own: CollectorRegistry) -> None:
        self._config, self._store, self._own = config, store, own
        self._folder = config.data / "metrics"
        self._reading: asyncio.Future[None] | None = None
        self._read_at = 0.0
        self._answered = False
        self._figures = b""

    async def text(self) -> bytes:
        if self._reading is None or (self._reading.done() and time.monotonic() > self._read_at):
            self._read_at, self._answered = time.monotonic() + STORE_SECONDS, False
            self._reading = asyncio.ensure_future(asyncio.to_thread(self._read_store))
        for finished in (await asyncio.wait([self._reading], timeout=PATIENCE_SECONDS))[0]:
            finished.result()
        own = self._own if self._config.server.workers == 1 else Families(self._all_workers())
        up = GaugeMetricFamily("causeway_store_up", "Whether the store answers", self._answered)
        figures = self._figures if self._answered else b""
        return generate_latest(own) + generate_latest(Families([up])) + figures

    async def share(self) -> None:
        """Keep this worker's file fresh until cancelled."""
        while self._config.server.workers > 1:
            with suppress(OSError):
                self._write()
            await asyncio.sleep(SHARE_SECONDS)

    def _write(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        partial = self._folder / f"{os.getpid()}.partial"
        partial.write_bytes(generate_latest(self._own))
        partial.replace(partial.with_suffix(".prom"))

    def _all_workers(self) -> list[Metric]:
        """Every worker's metrics, labelled by worker: a sum would dip whenever one restarts."""
        with suppress(OSError):
            self._write()
        merged: dict[str, Metric] = {}
        for worker, text in self._fresh_files():
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    sample.labels["worker"] = worker
                if merged.setdefault(family.name, family) is not family:
                    merged[family.name].samples += family.samples
        return list(merged.values())

    def _fresh_files(self) -> Iterator[tuple[str, str]]:
        for path in self._folder.glob("*.prom"):
            with suppress(OSError):
                if path.stat().st_mtime > time.time() - 5 * SHARE_SECONDS:
                    yield path.stem, path.read_text(encoding="utf-8")
                else:
                    path.unlink()

    def _read_store(self) -> None:
        """A store that answers is up, however long its figures take. The last ones do till then."""
        try:
            self._store.query("SELECT 1")
            self._answered = True
            from gateway.server import gauges

            self._figures = generate_latest(Families(gauges.gauges(self._store, self._config)))
        except StoreError:
            self._answered = False
