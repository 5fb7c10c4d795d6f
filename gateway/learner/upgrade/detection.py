"""Turning a change of model into exactly one BudgetAPO run.

A change is recorded and its run queued in one transaction, so neither a restart nor a second
learner repeats it. Fingerprints play no part: they rotate while the model stays the same.
"""

import math
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from gateway.config import Config
from gateway.experiments import releases
from gateway.experiments.editing import Superseded, change
from gateway.store.learning import events, experiments, runs
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.learning.ledger import DAY
from gateway.store.learning.runs import Run
from gateway.store.log import versions
from gateway.store.protocol import Store
from policies.detection.detector import DRIFT_BLOCK, WINDOW, Level, Upgrade, established, successor

CYCLES_PER_PROBE = 24


def detect(store: Store, config: Config, route: str, model: str) -> float:
    """Look for a change in the served or the requested name. Only new traffic can show one."""
    if not model:
        return math.inf
    experiment = experiments.load(store, route, model)
    with suppress(Superseded):  # Another learner saw the change first.
        _follow_served_name(store, config, experiment)
        if not experiment.detector.primary:
            _follow_requested_name(store, config, experiment)
    return math.inf


def check_behaviour(store: Store, config: Config, route: str, model: str) -> float:
    """Where no name would show a change, queue probes when they are due or the holdout drifts.

    A new mix of queries moves outcomes too, so drift decides only where there are no probes.
    Returns when the next check is due, or infinity if there is nothing to check yet.
    """
    now, learning, experiment = time.time(), config.learning, experiments.load(store, route, model)
    learned = experiment.rollout.at_risk or experiment.cycle.latest_fit
    if not (model and learned and _echoes(model, experiment.model_version)):
        return math.inf
    if runs.is_busy(store, route, model):
        return math.inf
    with change(store, config, experiment):
        drift, probed = _drift(store, experiment), experiment.detector.probes and learning.probes
        if drift and not probed and experiment.rollout.at_risk:
            start_over(store, experiment, drift)
            return math.inf
        every = learning.probe_every or CYCLES_PER_PROBE * learning.refit_every
        last = runs.finished(store, route, model, "probe", 1)
        due = drift or not last or last[0].created_at < max(now - every, experiment.since)
        if due and learning.probes and (config.writer.model or config.judge.model):
            _enqueue(store, experiment, "probe", {"drift": bool(drift)}, drift or "it is due")
    return now + learning.refit_every


def declare(store: Store, config: Config, route: str, model: str, reason: str) -> Run:
    """Act on a change that no name shows: an operator, the probes or drift say there was one."""
    experiment = experiments.load(store, route, model)
    with change(store, config, experiment):
        return start_over(store, experiment, reason)


def rehearse(
    store: Store,
    current: Experiment,
    model: str,
    budget: int | None,
    extra: Mapping[str, object] | None = None,
) -> tuple[Run, bool]:
    """Queue BudgetAPO for a model on `current`'s traffic, and say if it is new to the route."""
    route, upgrade = current.route, msgspec.structs.replace(inherit(current), budget=budget)
    known = {each.model: each.model_version for each in experiments.find(store, route)}
    if model != current.model:
        upgrade = msgspec.structs.replace(upgrade, source=current.model)
        experiments.create(store, Experiment(route, model, Baseline(current.template)))
    params = msgspec.to_builtins(upgrade) | dict(extra or {})
    run = runs.enqueue(
        store, route, model, "budgetapo", model_version=known.get(model), params=params
    )
    return run, model not in known


def inherit(old: Experiment) -> Upgrade:
    """What a run should check first: whatever `old` was serving, or else was about to."""
    release = old.rollout.serving or old.rollout.challenger or old.cycle.latest_fit
    return Upgrade(old.model_version or old.model, release, old.rollout.pinned)


def _echoes(requested: str, served: str | None) -> bool:
    """Whether the served name only repeats the request, and so would hide any change."""
    bare = {name.rpartition("/")[2].removesuffix(":latest") for name in (requested, served) if name}
    return len(bare) == 1


def _follow_served_name(store: Store, config: Config, experiment: Experiment) -> None:
    route, model, seen = experiment.route, experiment.model, experiment.detector.version
    names = versions.served(store, route, model, WINDOW)
    known = seen or established(names)
    latest = known and (successor(known, names, experiment.shelved) or known)
    commonest = (name for name, _ in Counter(names).most_common(1))
    shown = latest or next(commonest, experiment.model_version)
    if (latest, shown) == (seen, experiment.model_version):
        return
    with change(store, config, experiment):
        if experiment.detector.version != seen:
            return
        if known and latest and latest != known:
            experiment.model_version = known
            _change_version(store, experiment, latest)
        experiment.detector.version, experiment.model_version = latest, shown


def _change_version(store: Store, experiment: Experiment, version: str) -> None:
    """Put away what the last version proved, and take out what this one did, or else search."""
    reason = f"the served model changed from {experiment.model_version} to {version}"
    experiment.shelve()
    upgrade = _leave(store, experiment, reason)
    experiment.model_version = version
    if experiment.resume():
        releases.discard_empty(store, experiment)
        return
    # A provider that flaps between two versions gets one run a day for each.
    where = experiment.route, experiment.model
    if not versions.optimized_since(store, *where, version, time.time() - DAY):
        _queue(store, experiment, upgrade, reason)


def _follow_requested_name(store: Store, config: Config, new: Experiment) -> None:
    """Each requested model learns by itself. Only one that takes over a route is an upgrade."""
    route, names = new.route, versions.requested(store, new.route, WINDOW)
    old = next((each for each in experiments.find(store, route) if each.detector.primary), None)
    if new.model != (successor(old.model, names) if old else established(names)):
        return
    with change(store, config, new):
        if new.detector.primary:
            return
        prepared = new.detector.was_primary or new.rollout.serving or new.rollout.challenger
        new.detector.primary = new.detector.was_primary = True
        if old is None:
            return
        with change(store, config, old):
            old.detector.primary = False
        reason = f"the client now asks for {new.model} in place of {old.model}"
        events.record(store, route, new.model, "upgrade", f"A model change: {reason}.")
        if not (
            prepared or versions.optimized_since(store, route, new.model, new.model_version, 0)
        ):
            _queue(store, new, msgspec.structs.replace(inherit(old), source=old.model), reason)


def _drift(store: Store, experiment: Experiment) -> str | None:
    """How the holdout's outcomes have moved, if they have. They are read a block at a time."""
    detector, route, model = experiment.detector, experiment.route, experiment.model
    new = versions.holdout(
        store, route, model, sent_after=experiment.since, after=detector.drift_read_to
    )
    for scorer, block in new.outcomes.items():
        if len(block) >= DRIFT_BLOCK:
            detector.drift_read_to = new.until
            level = detector.levels.setdefault(scorer, Level())
            before = level.usual.mean
            if level.drifted(block):
                after = level.usual.mean
                return f"the holdout's mean outcome moved from {before:.2f} to {after:.2f}"
    return None


def start_over(store: Store, experiment: Experiment, reason: str) -> Run:
    """Inside a `change`, return to the baseline and queue BudgetAPO."""
    return _queue(store, experiment, _leave(store, experiment, reason), reason)


def _leave(store: Store, experiment: Experiment, reason: str) -> Upgrade:
    """Return to the baseline. The result is what BudgetAPO starts from."""
    where, upgrade = (experiment.route, experiment.model), inherit(experiment)
    experiment.start_over(reason)
    runs.cancel(store, *where, "budgetapo")
    events.record(store, *where, "upgrade", f"A model change: {reason}.")
    return upgrade


def _queue(store: Store, experiment: Experiment, upgrade: Upgrade, reason: str) -> Run:
    params = msgspec.to_builtins(msgspec.structs.replace(upgrade, since=experiment.known_since))
    return _enqueue(store, experiment, "budgetapo", params, reason)


def _enqueue(
    store: Store, experiment: Experiment, kind: str, params: Mapping[str, object], reason: str
) -> Run:
    where, version = (experiment.route, experiment.model), experiment.model_version
    runs.cancel(store, *where, kind)
    return runs.enqueue(store, *where, kind, model_version=version, params=params, reason=reason)
