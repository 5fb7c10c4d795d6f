"""An experiment for each route and requested model, with a template that fits its prompts."""

import math
import time
from collections import deque
from dataclasses import dataclass, field

from gateway.config import Config
from gateway.experiments.editing import change
from gateway.learner import edits, shipping
from gateway.learner.upgrade import detection
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import texts, traffic
from gateway.store.log.traffic import RouteTraffic, Sent
from gateway.store.protocol import Store
from policies.routes import templates
from policies.routes.discovery import UNSORTED

WINDOW = 200
REST = 10
"""Inferring a template from long prompts is slow, so a route rests this many times as long."""


@dataclass
class _Recent:
    sent: deque[Sent] = field(default_factory=lambda: deque(maxlen=WINDOW))
    requests: int = 0
    rested_at: float = 0.0


class Survey:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._routes: dict[str, _Recent] = {}

    def look(self, route: RouteTraffic) -> float:
        """Take in whatever a route has logged since the last look. Returns when one is next due."""
        recent = self._routes.setdefault(route.name, _Recent())
        started = time.monotonic()
        if route.name == UNSORTED or route.requests == recent.requests:
            return math.inf
        if (rest := recent.rested_at - time.monotonic()) > 0:
            return time.time() + rest
        if recent.sent and recent.sent[-1].created_at > traffic.horizon():
            recent.sent.clear()
        after = recent.sent[-1].created_at if recent.sent else 0.0
        new = traffic.latest(self._store, route.name, after, WINDOW)
        recent.sent += new
        for model in dict.fromkeys(sent.model for sent in new if sent.model):
            hashes = [sent.baseline_hash for sent in recent.sent if sent.model == model]
            found = texts.load(self._store, set(hashes))
            self._revise(route.name, model, [found[key] for key in hashes if key in found])
        recent.requests = route.requests
        recent.rested_at = started + REST * (time.monotonic() - started)
        return math.inf

    def _revise(self, route: str, model: str, prompts: list[str]) -> None:
        store, known = self._store, {e.model: e for e in experiments.find(self._store, route)}
        current = known[model].template if model in known else None
        if current is None and len(known) >= experiments.MAX_MODELS:
            return
        if (template := templates.revise(current, prompts)) == current:
            return
        experiments.create(store, Experiment(route, model, Baseline(template)))
        for other in () if known else experiments.with_whole_prompts(store):
            if own := shipping.shipped(other, template):  # So large an edit is a new route.
                shipping.record(store, other, own, route)
        experiment = experiments.load(store, route, model)
        with change(store, self._config, experiment):
            if experiment.template != template:
                edits.follow(store, self._config, experiment, template)


def current(store: Store, config: Config, route: str, model: str | None = None) -> Experiment:
    """The route's experiment, by default the current one, even if no learner has seen it yet."""
    if not experiments.find(store, route):
        for logged in traffic.routes(store):
            if logged.name == route:
                Survey(store, config).look(logged)
                for experiment in experiments.find(store, route):
                    detection.detect(store, config, route, experiment.model)
    if model is None:
        return experiments.current(store, route)
    return experiments.load(store, route, model)
