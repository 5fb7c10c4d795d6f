"""Turning a change of model into exactly one BudgetAPO run.

A change is recorded and its run queued in one transaction, so neither a restart nor a second
learner repeats it. Fingerprints play no part: they rotate while the model stays the same.
"""

import time
from collections import Counter

import msgspec

from gateway.config import Config
from gateway.experiments import publishing
from gateway.store.learning import events, experiments, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY
from gateway.store.learning.runs import Run
from gateway.store.log import versions
from gateway.store.protocol import Store
from policies.upgrades import DRIFT_BLOCK, WINDOW, Level, Upgrade, established, successor

CYCLES_PER_PROBE = 24


def detect(store: Store, config: Config, route: str, model: str) -> None:
    """Look for each sign of a change. Nothing is written unless one is found or a check is due."""
    if not model:
        return
    experiment = experiments.load(store, route, model)
    _follow_served_name(store, config, experiment)
    if not experiment.detector.primary:
        _follow_requested_name(store, config, experiment)
    if experiment.detector.postponed:
        _retry_postponed(store, experiment)
    if experiment.model_version in (None, model):  # an echo of the request hides any change
        _follow_behaviour(store, config, experiment)


def declare(store: Store, config: Config, route: str, model: str, reason: str) -> Run:
    """Act on a change that no name shows: an operator, the probes or drift say there was one."""
    with experiments.edit(store, route, model) as experiment:
        return _queue(store, experiment, _start_over(store, config, experiment, reason))


def retry_with_rows(store: Store, seen: Experiment) -> Run | None:
    """Queue the run that had too few rows, if there is one."""
    with experiments.edit(store, seen.route, seen.model) as experiment:
        upgrade = experiment.detector.awaiting_rows
        return _queue(store, experiment, upgrade) if upgrade else None


def inherit(old: Experiment, reason: str) -> Upgrade:
    """What a run should check first: whatever `old` was serving, or else was about to."""
    release = old.rollout.serving or old.rollout.challenger or old.latest_fit
    return Upgrade(reason, old.model_version or old.model, release, old.rollout.pinned)


def _follow_served_name(store: Store, config: Config, seen: Experiment) -> None:
    names = versions.served(store, seen.route, seen.model, WINDOW)
    known = seen.detector.version or established(names)
    latest = known and (successor(known, names) or known)
    shown = latest or next((name for name, _ in Counter(names).most_common(1)), seen.model_version)
    if (latest, shown) == (seen.detector.version, seen.model_version):
        return
    with experiments.edit(store, seen.route, seen.model) as experiment:
        if experiment.detector.version != seen.detector.version:
            return
        if latest != known:
            experiment.model_version = known
            reason = f"the served model changed from {known} to {latest}"
            upgrade = _start_over(store, config, experiment, reason)
        experiment.detector.version, experiment.model_version = latest, shown
        # A provider that flaps between two versions gets one run a day for each.
        yesterday = time.time() - DAY
        if latest != known and not versions.optimized_since(
            store, seen.route, seen.model, latest, yesterday
        ):
            _queue(store, experiment, upgrade)


def _follow_requested_name(store: Store, config: Config, seen: Experiment) -> None:
    """Each requested model learns by itself. Only one that takes over a route is an upgrade."""
    route, names = seen.route, versions.requested(store, seen.route, WINDOW)
    old = next((each for each in experiments.find(store, route) if each.detector.primary), None)
    if seen.model != (successor(old.model, names) if old else established(names)):
        return
    with experiments.edit(store, route, seen.model) as new:
        if new.detector.primary:
            return
        prepared = new.detector.was_primary or new.rollout.serving or new.rollout.challenger
        new.detector.primary = new.detector.was_primary = True
        if old is None:
            return
        with experiments.edit(store, route, old.model) as demoted:
            demoted.detector.primary = False
        reason = f"the client now asks for {new.model} in place of {old.model}"
        events.record(store, route, new.model, "upgrade", f"A model change: {reason}.")
        if not (
            prepared or versions.optimized_since(store, route, new.model, new.model_version, 0)
        ):
            _queue(store, new, msgspec.structs.replace(inherit(old, reason), source=old.model))


def _follow_behaviour(store: Store, config: Config, seen: Experiment) -> None:
    """Once something has been learned, queue probes when they are due or the holdout drifts.

    A new mix of queries moves outcomes too, so drift decides only where there are no probes.
    """
    now, learning, route = time.time(), config.learning, seen.route
    learned = seen.rollout.at_risk or seen.latest_fit
    if not learned or now < seen.detector.drift_checked_at + learning.refit_every:
        return
    with experiments.edit(store, route, seen.model) as experiment:
        detector, drift = experiment.detector, _drift(store, experiment)
        detector.drift_checked_at = now
        if drift and not (detector.probes and learning.probes) and experiment.rollout.at_risk:
            _queue(store, experiment, _start_over(store, config, experiment, drift))
            return
        every = learning.probe_every or CYCLES_PER_PROBE * learning.refit_every
        due = drift or now > detector.probed_at + every
        if due and learning.probes and (config.writer.model or config.judge.model):
            detector.probed_at = now
            params, version = {"drift": bool(drift)}, seen.model_version
            runs.enqueue(store, route, seen.model, "probe", model_version=version, params=params)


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


def _retry_postponed(store: Store, seen: Experiment) -> None:
    with experiments.edit(store, seen.route, seen.model) as experiment:
        if (postponed := experiment.detector.postponed) and time.time() >= postponed[0]:
            _queue(store, experiment, postponed[1])


def _start_over(store: Store, config: Config, experiment: Experiment, reason: str) -> Upgrade:
    upgrade = inherit(experiment, reason)
    experiment.start_over(reason)
    experiment.detector.forget_behaviour()
    experiment.detector.postponed = experiment.detector.awaiting_rows = None
    events.record(
        store, experiment.route, experiment.model, "upgrade", f"A model change: {reason}."
    )
    publishing.publish(store, config, experiment)
    return upgrade


def _queue(store: Store, experiment: Experiment, upgrade: Upgrade) -> Run:
    experiment.detector.postponed = experiment.detector.awaiting_rows = None
    params = msgspec.to_builtins(msgspec.structs.replace(upgrade, since=experiment.since))
    route, model, version = experiment.route, experiment.model, experiment.model_version
    return runs.enqueue(store, route, model, "budgetapo", model_version=version, params=params)
