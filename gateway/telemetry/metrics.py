"""Prometheus metrics of one proxy process."""

import shutil
from bisect import bisect_left
from collections import Counter as Tally
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gateway.store.journal.appending import Journal
from gateway.store.records import Request

MAX_ROUTES = 100
"""Clients can name routes, so those past this many share the label `other`."""

BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, float("inf"))
TOKENS = ("input", "output", "cached")


@dataclass(slots=True)
class _Route:
    requests: Tally[tuple[str, str]] = field(default_factory=Tally)
    tokens: list[int] = field(default_factory=lambda: [0] * len(TOKENS))
    buckets: list[int] = field(default_factory=lambda: [0] * len(BUCKETS))
    seconds: float = 0.0


class Metrics(Collector):
    """What every request counts is kept in plain numbers: the library's each take a lock."""

    def __init__(self, journal: Journal) -> None:
        self.in_flight = 0
        self.registry = CollectorRegistry()
        self._journal = journal
        self._refusals = self._counter("refusals", "Rewrites that got a 400", "route")
        self.failures = self._counter("failed_open", "Errors that a request outlived", "stage")
        self.feedback = self._counter("feedback", "Feedback, by what came of it", "result")
        self._routes: dict[str, _Route] = {}
        self.registry.register(self)
        ProcessCollector("causeway", registry=self.registry)

    def observe(self, row: Request) -> None:
        label = row.route
        if label not in self._routes:
            label = label if len(self._routes) < MAX_ROUTES else "other"
            self._routes.setdefault(label, _Route())
        route, seconds = self._routes[label], (row.latency_ms or 0) / 1000
        route.requests["baseline" if row.prompt is None else "variant", row.ended] += 1
        route.buckets[bisect_left(BUCKETS, seconds)] += 1
        route.seconds += seconds
        for kind, count in enumerate((row.input_tokens, row.output_tokens, row.cached_tokens)):
            if count and 0 < count < 2**63:
                route.tokens[kind] += count
        if row.refused:
            self._refusals.labels(label).inc()

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "causeway_requests", "Logged requests", labels=["route", "prompt", "ended"]
        )
        tokens = CounterMetricFamily(
            "causeway_tokens", "Tokens that upstreams reported", labels=["route", "kind"]
        )
        seconds = HistogramMetricFamily(
            "causeway_request_seconds", "From arrival to the reply's last byte", labels=["route"]
        )
        for label, route in list(self._routes.items()):
            for kinds, count in list(route.requests.items()):
                requests.add_metric([label, *kinds], count)
            for kind, count in zip(TOKENS, route.tokens, strict=True):
                tokens.add_metric([label, kind], count)
            buckets = zip(map(floatToGoString, BUCKETS), accumulate(route.buckets), strict=True)
            seconds.add_metric([label], list(buckets), route.seconds)
        yield from (requests, tokens, seconds)
        yield GaugeMetricFamily("causeway_in_flight", "Logged requests under way", self.in_flight)
        yield CounterMetricFamily(
            "causeway_journal_dropped", "Records that the disk refused", self._journal.refused
        )
        total, _, free = shutil.disk_usage(self._journal.folder.parent)
        yield GaugeMetricFamily("causeway_disk_bytes", "The size of the data folder's disk", total)
        yield GaugeMetricFamily("causeway_disk_free_bytes", "What is free on it", free)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"causeway_{name}", meaning, labels, registry=self.registry)
