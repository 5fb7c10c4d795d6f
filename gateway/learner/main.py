"""The learner: quick looks at the routes that have changed, and long jobs on other threads."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import ParamSpec

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.experiments import prerequisites
from gateway.learner import schedule, watch
from gateway.learner.agenda import Agenda
from gateway.learner.comparison import retiring
from gateway.learner.jobs import Worker
from gateway.learner.problems.listing import Lister
from gateway.learner.survey import Survey
from gateway.learner.upgrade import detection
from gateway.scoring import live
from gateway.scoring.reactions import following
from gateway.store.connect import open_store
from gateway.store.learning import experiments, runs
from gateway.store.log import traffic, versions
from gateway.store.log.traffic import RouteTraffic
from gateway.store.protocol import Store
from policies.detection.detector import WINDOW
from reward.embeddings import SentenceEmbedder

log = logging.getLogger(__name__)

P = ParamSpec("P")
Step = Callable[[Store, Config, str], float]

JOB_THREADS = 2
TICK_SECONDS = 0.5
ROUND_SECONDS = 1.0
FOLLOWING_SECONDS = 4.0
"""A look for reactions costs much the same however few requests are new, so looks are rare."""
REST = 8
"""On a busy machine a round is slow, and the learner rests this many times as long."""
RETRY_SECONDS = 5.0
ANNOUNCE_SECONDS = runs.LEASE_SECONDS / 3
IDLE_SECONDS = 2 * 86_400
"""With no request for this long, a route is no longer probed."""
ABANDONED_SECONDS = 30 * 86_400
"""After this long, its model's retirement is no longer news."""


def main(config: Config, beat: Callable[[], None], notify: Callable[[Store, Config], None]) -> None:
    """Learn until told to stop. `beat` tells a supervisor that the main loop is turning."""
    with open_store(config) as store:
        worker, patrol, setup = (
            Worker(store, config),
            Patrol(store, config, beat),
            prerequisites.unmet(config),
        )
        runs.hasten(store)  # This learner's settings may allow what the last one put off.
        stopping = threading.Event()
        announce = partial(runs.announce, store, worker.id, setup)
        _repeat("announcing", announce, stopping, ANNOUNCE_SECONDS)
        _repeat(
            "dating", lambda: retiring.look_at_roles(store, config, time.time()), stopping, 3600
        )
        pause = min(max(ROUND_SECONDS, config.learning.refit_every / 10), FOLLOWING_SECONDS)
        _repeat("scoring", Scoring(store, config).go_round, stopping, min(pause, 2 * ROUND_SECONDS))
        lister = Lister(SentenceEmbedder(config.learning.embedder, cache_size=10_000))
        steps: dict[str, Step] = {
            "finding reactions on": following.follow,
            "listing the problems of": lister,
        }
        _repeat("following", Scoring(store, config, steps).go_round, stopping, pause)
        _repeat("notifying", partial(notify, store, config), stopping)
        for _ in range(JOB_THREADS):
            _repeat("running jobs", worker.work, stopping, JOB_THREADS * TICK_SECONDS)
        try:
            while True:
                beat()
                started = time.monotonic()
                with _surviving("patrolling"):
                    patrol.go_round()
                time.sleep(max(ROUND_SECONDS, min(REST * (time.monotonic() - started), 5)))
        finally:
            stopping.set()
            with _surviving("resigning"):
                worker.resign()


class Patrol:
    """The quick work, for the routes that need it. Each step says when it next would."""

    def __init__(
        self, store: Store, config: Config, beat: Callable[[], None] = lambda: None
    ) -> None:
        self._store, self._config, self._beat = store, config, beat
        self._survey, self._agenda = Survey(store, config), Agenda(store)
        self._next_check: dict[tuple[str, str], float] = {}

    def go_round(self) -> None:
        due = self._agenda.due()
        known = {route.name: route for route in traffic.routes(self._store)} if due else {}
        for name in due - known.keys():
            self._agenda.reschedule(name, math.inf)
        for route in known.values():
            if route.name in due:
                self._beat()
                self._agenda.reschedule(route.name, min(self._visit(route), default=math.inf))

    def _visit(self, route: RouteTraffic) -> Iterator[float]:
        store, config = self._store, self._config
        yield _attempt(f"surveying {route.name}", self._survey.look, route)
        known = experiments.find(store, route.name)
        in_use = set(versions.requested(store, route.name, WINDOW)) if len(known) > 1 else set()
        for experiment in known:
            where = store, config, route.name, experiment.model
            yield _attempt(f"watching {route.name}", watch.watch, *where)
            if in_use and experiment.model not in in_use:
                continue  # Nothing is spent on a model that the client has left.
            if time.time() - route.last_seen < IDLE_SECONDS:
                yield _attempt(f"following the model of {route.name}", detection.detect, *where)
                yield self._check_behaviour(route.name, experiment.model)
            seen = store, config, route, experiment
            if time.time() - route.last_seen < ABANDONED_SECONDS:
                yield _attempt(f"dating {route.name}", retiring.look, *seen, time.time())
            yield _attempt(f"scheduling {route.name}", schedule.queue_if_due, *seen)

    def _check_behaviour(self, route: str, model: str) -> float:
        """It reads the holdout's outcomes, which is too much for every visit to a busy route."""
        key, config = (route, model), self._config
        if not 0 < self._next_check.get(key, 0) - time.time() <= config.learning.refit_every:
            step = detection.check_behaviour
            self._next_check[key] = _attempt(f"probing {route}", step, self._store, config, *key)
        return self._next_check[key]


class Scoring:
    """Gives each route's live replies outcomes in turn. A slow one carries on beside the others."""

    def __init__(
        self, store: Store, config: Config, steps: Mapping[str, Step] | None = None
    ) -> None:
        """`steps` are keyed by what each is doing to a route."""
        self._store, self._config, self._agenda = store, config, Agenda(store)
        self._steps = steps or {"scoring": live.score_live}
        self._busy: set[str] = set()
        self._again: dict[str, float] = {}

    def go_round(self) -> None:
        waited = {route for route, at in self._again.copy().items() if at <= time.time()}
        for route in (self._agenda.due() | waited) - self._busy:
            self._agenda.reschedule(route, math.inf)
            self._busy.add(route)
            thread = threading.Thread(target=self._score, args=[route], daemon=True)
            thread.start()
            thread.join(ROUND_SECONDS)

    def _score(self, route: str) -> None:
        where = self._store, self._config, route
        steps = self._steps.items()
        self._again[route] = min(_attempt(f"{doing} {route}", s, *where) for doing, s in steps)
        self._busy.remove(route)


def _attempt(doing: str, step: Callable[P, float], *args: P.args, **kwargs: P.kwargs) -> float:
    """When the step is next due: soon, if it failed."""
    with _surviving(doing):
        return step(*args, **kwargs)
    return time.time() + RETRY_SECONDS


def _repeat(
    doing: str, step: Callable[[], object], stopping: threading.Event, pause: float = TICK_SECONDS
) -> None:
    def loop() -> None:
        while not stopping.is_set():
            with _surviving(doing, stopping):
                if step() is True:  # There may be more to do.
                    continue
            stopping.wait(pause)

    threading.Thread(target=loop, name=doing, daemon=True).start()


@contextmanager
def _surviving(doing: str, stopping: threading.Event | None = None) -> Iterator[None]:
    """The learner's fail-open boundary: one step's failure stops no other step or route."""
    try:
        yield
    except Exception as error:
        if not (stopping and stopping.is_set()):
            unexpected = not isinstance(error, CausewayError)
            log.warning("%s failed: %s", doing, error, exc_info=unexpected)
