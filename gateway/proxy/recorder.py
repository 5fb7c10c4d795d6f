"""Everything that is done with a finished request: its metrics, and its row in the journal."""

import asyncio
import logging
import os
from typing import TYPE_CHECKING

from gateway.config import Config
from gateway.errors import MissingExtra
from gateway.proxy.client import Client
from gateway.store.journal.appending import Journal
from gateway.store.records import Request
from gateway.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from gateway.telemetry.spans import Spans

LOGGED = (
    *("id", "route", "model", "model_version", "variant", "arm", "status", "ended"),
    *("input_tokens", "output_tokens", "cached_tokens", "latency_ms"),
)

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, config: Config, journal: Journal, metrics: Metrics) -> None:
        self._journal, self._metrics = journal, metrics
        self._log_requests = config.telemetry.log_requests
        self._spans = _spans(config.telemetry.otlp_url)

    async def record(self, row: Request, client: Client, provider: str) -> None:
        """A large row is journaled on a thread, which goes on even if the client leaves."""
        try:
            if self._journal.is_slow(row):
                await asyncio.shield(asyncio.to_thread(self._journal.append, row))
            else:
                self._journal.append(row)
        finally:
            self._observe(row, client, provider)

    def _observe(self, row: Request, client: Client, provider: str) -> None:
        self._metrics.observe(row)
        if self._log_requests:
            fields = {name: getattr(row, name) for name in LOGGED}
            log.info("%s %s %d", row.route, row.ended, row.status, extra={"fields": fields})
        if self._spans:
            self._spans.observe(row, provider, client.headers)

    def close(self) -> None:
        if self._spans:
            self._spans.close()


def _spans(collector: str | None) -> "Spans | None":
    """A cluster may set OpenTelemetry's variables in every pod, so they never stop a start."""
    variable = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{s}ENDPOINT") for s in ("", "TRACES_"))
    if not (collector or (variable and os.environ.get("OTEL_TRACES_EXPORTER") != "none")):
        return None
    try:
        from gateway.telemetry.spans import Spans
    except ImportError:
        if collector:
            raise MissingExtra("telemetry.otlp_url", "otel") from None
        log.warning("no spans are sent: %s", MissingExtra("OTEL_EXPORTER_OTLP_ENDPOINT", "otel"))
        return None
    return Spans(collector)
