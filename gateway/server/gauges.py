"""Gauges of what the store knows: each route's state and lift, and the day's spend."""

import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily as Gauge

from gateway.config import Config
from gateway.llm import retirement
from gateway.llm.ledger import Ledger
from gateway.store.learning import runs
from gateway.store.protocol import Store
from gateway.telemetry.metrics import MAX_ROUTES
from gateway.views import status


def gauges(store: Store, config: Config) -> list[Gauge]:
    return [*_of_gateway(store, config), *_of_routes(store, config)]


def _of_gateway(store: Store, config: Config) -> Iterator[Gauge]:
    spend = Ledger(store, config).spend()
    yield Gauge("causeway_learner_up", "Whether a learner is running", runs.learner_alive(store))
    yield Gauge("causeway_spent_calls", "Background calls today", spend.calls)
    yield Gauge("causeway_spent_usd", "Their cost", spend.usd)
    yield Gauge("causeway_daily_calls", "The cap on calls", spend.daily_calls)
    yield Gauge("causeway_daily_usd", "The cap on their cost", spend.daily_usd)


def _of_routes(store: Store, config: Config) -> list[Gauge]:
    state = Gauge("causeway_route_state", "1 for a route's state", labels=["route", "state"])
    lift = Gauge("causeway_route_lift", "Lift over the holdout", labels=["route", "bound"])
    left = Gauge(
        "causeway_model_days_left", "Until a model retires", labels=["role", "route", "model"]
    )
    for role, ending in retirement.of_roles(config).items():
        left.add_metric([role, "", ending.model], ending.days_left(time.time()))
    for route in status.routes(store, config)[:MAX_ROUTES]:
        if route.model and (end := retirement.of_subject(config, route.model, route.model_version)):
            left.add_metric(["subject", route.name, route.model], end.days_left(time.time()))
        state.add_metric([route.name, route.state], 1)
        if route.rollout and route.rollout.lift:
            for bound in ("low", "estimate", "high"):
                lift.add_metric([route.name, bound], getattr(route.rollout.lift, bound))
    return [state, lift, left]
