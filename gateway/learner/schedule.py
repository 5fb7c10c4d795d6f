"""Queuing learning cycles: one every `refit_every`, unless nothing is new."""

import math
import time
from itertools import takewhile

from gateway.config import Config
from gateway.experiments import publishing
from gateway.scoring.reactions import following
from gateway.store.learning import runs, triplets
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.log import readings
from gateway.store.log.traffic import RouteTraffic
from gateway.store.protocol import Store

MAX_BACKOFF = 3600.0
WAITS_FOR_REACTIONS = 20
"""Cycles that a new, judged route may skip while it is seen whether its users say more."""


def queue_if_due(
    store: Store, config: Config, route: RouteTraffic, experiment: Experiment
) -> float:
    """Queue a cycle, or the check that an edited baseline waits for. Returns when one is due."""
    where, kind = (route.name, experiment.model), "recheck" if experiment.rollout.held else "fit"
    if runs.is_busy(store, *where):
        return math.inf
    last, every = runs.finished(store, *where, kind), config.learning.refit_every
    failures = sum(1 for _ in takewhile(lambda run: run.error, last))
    pause = max(every, min(every * 2**failures, MAX_BACKOFF))
    began = (last[0].finished_at or 0) if last else route.created_at
    if began <= time.time() < began + pause and (last or kind == "fit"):
        return began + pause
    if publishing.suspended(store, config, route.name):
        return math.inf
    if kind == "recheck":
        runs.enqueue(store, *where, kind, reason="the judge has yet to see the edited prompt")
        return math.inf
    patience = route.created_at + WAITS_FOR_REACTIONS * every
    if time.time() < patience and following.may_replace_judge(store, config, route.name):
        return time.time() + every
    before = next((run.params for run in last if "data" in run.params and not run.error), {})
    now = _inputs(store, config, experiment, before.get("reactions"))
    changed = {key for key in now if now[key] != before.get(key)}
    if (now["data"] or now["reactions"]) and (failures or changed):
        # Only new data leads on to a search, or a quiet route would grow its tree for ever.
        params = now | {"search": bool(changed - {"setup"})}
        reason = "the last cycle failed" if failures else "there is something new"
        runs.cancel(store, *where, kind)
        version = experiment.model_version
        runs.enqueue(store, *where, kind, model_version=version, params=params, reason=reason)
    return math.inf


def ask(store: Store, config: Config, experiment: Experiment) -> Run:
    """Queue the cycle that an operator asks for. Whatever was put off is tried first."""
    runs.hasten(store, experiment.route)
    where, version = (experiment.route, experiment.model), experiment.model_version
    params = _inputs(store, config, experiment) | {"search": True}
    return runs.enqueue(store, *where, "fit", model_version=version, params=params)


def _inputs(
    store: Store, config: Config, experiment: Experiment, reactions: object = None
) -> dict[str, object]:
    """The data, and everything else that would make a cycle come out differently.

    Reactions never stop coming, so the last cycle's mark for them stands until enough have failed.
    """
    tally = triplets.tally(store, experiment.route, reactions=False)
    reading = readings.load(store, experiment.route)
    if reading.decides and reading.pace.ripe(time.time()) and not experiment.rollout.tested:
        reactions = reading.pace.since
    written = sum(v.origin not in ("pool", "examples", "import") for v in experiment.tree)
    return {
        "data": list(tally) if tally.outcomes or tally.imports else None,
        "reactions": reactions,
        "setup": [written, experiment.since, config.writer.model, config.judge.model],
    }
