"""When a learning cycle is due: every `refit_every`, unless nothing is new."""

import math
import time
from itertools import takewhile

from gateway.config import Config
from gateway.experiments import publishing
from gateway.store.learning import runs, triplets
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY, day_of
from gateway.store.log.traffic import RouteTraffic
from gateway.store.protocol import Store

MAX_BACKOFF = 3600.0


def queue_if_due(
    store: Store, config: Config, route: RouteTraffic, experiment: Experiment
) -> float:
    """Queue a `fit` job, unless the `marks` that the last one was queued with still hold.

    Returns when one could next be due with no more rows.
    """
    recent = [run for run in runs.recent(store, route.name) if run.model == experiment.model]
    if any(run.finished_at is None for run in recent):
        return math.inf
    if experiment.rollout.held:
        return _queue_recheck(store, config, experiment, recent)
    fits = [run for run in recent if run.kind == "fit"]
    failures = sum(1 for _ in takewhile(lambda run: run.status == "failed", fits))
    every = config.learning.refit_every
    pause = max(every, min(every * 2**failures, MAX_BACKOFF))
    if time.time() < (due := pause + ((fits[0].finished_at or 0) if fits else route.created_at)):
        return due
    if publishing.suspended(store, config, route.name):
        return math.inf
    last = fits[0].params if fits and not failures else {}
    now = marks(store, config, experiment)
    if now["data"] and now != {key: last.get(key) for key in now}:
        params = now | {"search": now["data"] != last.get("data")}
        runs.enqueue(
            store,
            route.name,
            experiment.model,
            "fit",
            model_version=experiment.model_version,
            params=params,
        )
    return (day_of(time.time()) + 1) * DAY if experiment.awaits_budget else math.inf


def _queue_recheck(
    store: Store, config: Config, experiment: Experiment, recent: list[runs.Run]
) -> float:
    """The judge has yet to see an edit: the route was paused, or the last attempt failed."""
    tried_at = next((run.finished_at or 0 for run in recent if run.kind == "recheck"), 0)
    if time.time() < (due := tried_at + min(config.learning.refit_every, MAX_BACKOFF)):
        return due
    if not publishing.suspended(store, config, experiment.route):
        runs.enqueue(store, experiment.route, experiment.model, "recheck")
    return math.inf


def marks(store: Store, config: Config, experiment: Experiment) -> dict[str, object]:
    """The data, and everything else that would make a cycle come out differently.

    Only new data leads on to a search, or a quiet route would grow its tree for ever.
    """
    tally = triplets.tally(store, experiment.route)
    awaited_day = day_of(time.time()) if experiment.awaits_budget else None
    written = sum(
        variant.origin not in ("pool", "examples", "import") for variant in experiment.tree
    )
    return {
        "data": list(tally) if tally.outcomes or tally.imports else None,
        "setup": [written, experiment.since, awaited_day, config.writer.model, config.judge.model],
    }
