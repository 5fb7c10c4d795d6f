"""Prometheus metrics of one proxy process."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.store.journal import Journal
from gateway.store.records import Request

MAX_ROUTES = 100
"""Clients can name routes, so those past this many share the label `other`."""

BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Metrics(Collector):
    """Labelled children are looked up once for each route, since that is most of their cost."""

    def __init__(self, journal: Journal) -> None:
        self.in_flight = 0
        self.registry = CollectorRegistry()
        self._journal = journal
        self._requests = self._counter("requests", "Logged requests", "route", "prompt", "ended")
        self._tokens = self._counter("tokens", "Tokens that upstreams reported", "route", "kind")
        self._refusals = self._counter("refusals", "Rewrites that got a 400", "route")
        self.failures = self._counter("failed_open", "Errors that a request outlived", "stage")
        self.feedback = self._counter("feedback", "Feedback, by what came of it", "result")
        self._seconds = Histogram(
            "causeway_request_seconds",
            "From a request's arrival to its reply's last byte",
            ["route"],
            buckets=BUCKETS,
            registry=self.registry,
        )
        self._routes: dict[str, tuple[Histogram, Counter, Counter, Counter]] = {}
        self._counts: dict[tuple[str, str, str], Counter] = {}
        self.registry.register(self)
        ProcessCollector("causeway", registry=self.registry)

    def observe(self, row: Request) -> None:
        route = row.route
        if route not in self._routes:
            route = self._admit(route)
        labels = route, "baseline" if row.prompt is None else "variant", row.ended
        if labels not in self._counts:
            self._counts[labels] = self._requests.labels(*labels)
        self._counts[labels].inc()
        seconds, *tokens = self._routes[route]
        seconds.observe((row.latency_ms or 0) / 1000)
        counts = row.input_tokens, row.output_tokens, row.cached_tokens
        for counter, count in zip(tokens, counts, strict=True):
            if count and 0 < count < 2**63:
                counter.inc(count)
        if row.refused:
            self._refusals.labels(route).inc()

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("causeway_in_flight", "Logged requests under way", self.in_flight)
        yield CounterMetricFamily(
            "causeway_journal_dropped", "Records that the disk refused", self._journal.dropped
        )

    def _admit(self, route: str) -> str:
        label = route if len(self._routes) < MAX_ROUTES else "other"
        self._routes[label] = (
            self._seconds.labels(label),
            self._tokens.labels(label, "input"),
            self._tokens.labels(label, "output"),
            self._tokens.labels(label, "cached"),
        )
        return label

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"causeway_{name}", meaning, labels, registry=self.registry)
