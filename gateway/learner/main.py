"""The learner: quick looks at every route once a second, and long jobs on other threads."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.experiments import lacks
from gateway.learner import notify, schedule, watch
from gateway.learner.jobs import Worker
from gateway.learner.survey import Survey
from gateway.learner.upgrade import detection
from gateway.scoring import live
from gateway.store.connect import open_store
from gateway.store.learning import experiments, runs
from gateway.store.log import traffic, versions
from gateway.store.log.traffic import RouteTraffic
from gateway.store.protocol import Store
from policies.upgrades import WINDOW

log = logging.getLogger(__name__)

JOB_THREADS = 2
TICK_SECONDS = 0.5
ROUND_SECONDS = 1.0
REST = 8
"""On a busy machine a round is slow, and the learner rests this many times as long."""
BUSY_FOR_SECONDS = 600.0
QUIET_TICK_SECONDS = 10.0
IDLE_SECONDS = 2 * 86_400
"""With no request for this long, a route is no longer probed."""


def main(config: Config, beat: Callable[[], None] = lambda: None) -> None:
    """Learn until told to stop. `beat` tells a supervisor that the main loop is turning."""
    with open_store(config) as store:
        worker, patrol, setup = Worker(store, config), Patrol(store, config), lacks.of_setup(config)
        stopping = threading.Event()
        _repeat("scoring", lambda: live.score_live(store, config), stopping)
        _repeat("notifying", lambda: notify.deliver(store, config), stopping)
        for _ in range(JOB_THREADS):
            _repeat("running jobs", worker.work, stopping)
        try:
            while True:
                beat()
                started = time.monotonic()
                with _surviving("patrolling"):
                    runs.announce(store, worker.id, setup)
                    patrol.go_round()
                time.sleep(max(ROUND_SECONDS, min(REST * (time.monotonic() - started), 5)))
        finally:
            stopping.set()
            with _surviving("resigning"):
                worker.resign()


class Patrol:
    """The quick work for each route. One that has been quiet is visited less often."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._survey = Survey(store, config)
        self._visited: dict[str, float] = {}

    def go_round(self) -> None:
        now = time.time()
        for route in traffic.routes(self._store):
            busy = now - route.last_seen < BUSY_FOR_SECONDS
            if busy or now - self._visited.get(route.name, 0) > QUIET_TICK_SECONDS:
                self._visited[route.name] = now
                self._visit(route)

    def _visit(self, route: RouteTraffic) -> None:
        store, config = self._store, self._config
        with _surviving(f"surveying {route.name}"):
            self._survey.look(route)
        known = experiments.find(store, route.name)
        in_use = set(versions.requested(store, route.name, WINDOW)) if len(known) > 1 else set()
        for experiment in known:
            with _surviving(f"watching {route.name}"):
                watch.watch(store, config, route.name, experiment.model)
            if in_use and experiment.model not in in_use:
                continue  # Nothing is spent on a model that the client has left.
            with _surviving(f"looking for a model change on {route.name}"):
                if time.time() - route.last_seen < IDLE_SECONDS:
                    detection.detect(store, config, route.name, experiment.model)
            with _surviving(f"scheduling {route.name}"):
                schedule.queue_if_due(store, config, route, experiment)


def _repeat(doing: str, step: Callable[[], object], stopping: threading.Event) -> None:
    def loop() -> None:
        while not stopping.wait(TICK_SECONDS):
            with _surviving(doing, stopping):
                step()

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
