"""Running leased jobs, in a learner or in a command that finds none alive."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from gateway.config import Config
from gateway.errors import CausewayError, StoreUnavailable
from gateway.learner import edits, schedule, survey
from gateway.learner.comparison import comparing, pricing
from gateway.learner.cycle import expansion, refit
from gateway.learner.steps.job import Job, LeaseLost, Postponed
from gateway.learner.upgrade import optimization, probing
from gateway.store import connect
from gateway.store.learning import events, runs
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store
from reward.embeddings import SentenceEmbedder

log = logging.getLogger(__name__)

JOBS: Mapping[str, Callable[[Job], object]] = {
    "fit": refit.run,
    "search": expansion.run,
    "budgetapo": optimization.run,
    "price": pricing.run,
    "compare": comparing.run,
    "recheck": edits.recheck,
    "probe": probing.run,
}

POLL_SECONDS = 0.2

OnProgress = Callable[[Run], None]


class Worker:
    """Claims jobs and runs them. Several threads may share one."""

    def __init__(self, store: Store, config: Config) -> None:
        self.id = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex[:6]}"
        self._store, self._config = store, config
        self._embedder = SentenceEmbedder(config.learning.embedder)
        self._claiming, self._resigned = threading.Lock(), False

    def work(self, route: str | None = None) -> bool:
        """Run the next job, and say whether there was one. Its failure is recorded, not raised."""
        holder = f"{self.id}/{threading.get_ident()}"
        with self._claiming:
            if self._resigned or (run := runs.claim(self._store, holder, route)) is None:
                return False
        result = error = None
        with self._holding(holder, run):
            try:
                settings = run.params.get("settings")
                config = self._config.overlaid(settings) if settings else self._config
                job = Job(self._store, config, run, self._embedder, holder)
                result = JOBS[run.kind](job)
            except StoreUnavailable:
                raise  # The lease lapses, and the job is resumed.
            except Postponed as wait:
                self._postpone(run, wait)
            except Exception as failure:
                if self._resigned or isinstance(failure, LeaseLost):
                    return True
                expected = isinstance(failure, CausewayError)
                log.warning("%s %s failed: %s", run.kind, run.id, failure, exc_info=not expected)
                error = str(failure).partition("\n")[0] or type(failure).__name__
        if runs.holds(self._store, holder, run.id):
            runs.finish(self._store, run.id, result=result, error=error)
        return True

    def resign(self) -> None:
        """Take no more jobs, and leave those under way for the next learner to resume."""
        with self._claiming:
            self._resigned = True
        runs.resign(self._store, self.id)

    def _postpone(self, run: Run, wait: Postponed) -> None:
        runs.postpone(self._store, run, wait.until, str(wait))
        said = f"The {run.kind} run is put off. It is waiting for {wait}."
        events.record(self._store, run.route, run.model, "postponed", said, id=f"{run.id}_waits")

    @contextmanager
    def _holding(self, holder: str, run: Run) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while not done.wait(runs.LEASE_SECONDS / 5):
                try:
                    runs.renew(self._store, holder, run.id)
                except StoreUnavailable as error:
                    log.warning("can't renew the lease of %s: %s", run.id, error)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def wait(store: Store, config: Config, run: Run, on_progress: OnProgress | None = None) -> Run:
    """A learner has the gateway's flags and keys, so the job runs here only if there is none."""
    worker, thread = Worker(store, config), None
    try:
        while (run := runs.load(store, run.id)).finished_at is None:
            if on_progress:
                on_progress(run)
            if not (thread and thread.is_alive()) and not _learner_expected(store, config):
                thread = threading.Thread(target=worker.work, args=[run.route], daemon=True)
                thread.start()
            time.sleep(POLL_SECONDS)
    finally:
        worker.resign()
    return run


def learn(
    store: Store, config: Config, route: str, on_progress: OnProgress | None = None
) -> list[Run]:
    """One learning cycle now: its fit, and the search that follows where a writer is named."""
    experiment = survey.current(store, config, route)
    done = [wait(store, config, schedule.ask(store, config, experiment), on_progress)]
    for queued in runs.recent(store, route, "search", limit=1):
        if queued.created_at > done[0].created_at:
            done.append(wait(store, config, queued, on_progress))
    for run in done:
        if run.error:
            raise CausewayError(f"the {run.kind} run failed: {run.error}")
    return done


def _learner_expected(store: Store, config: Config) -> bool:
    return connect.is_served(config) or runs.learner_alive(store)
