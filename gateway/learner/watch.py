"""The learner's look at live results: count, decide, and publish."""

import math
import time
from dataclasses import replace

from gateway.config import Config
from gateway.experiments.editing import change
from gateway.experiments.publishing import HEARTBEAT, limits, suspended
from gateway.learner.steps.forecasting import save_fixed
from gateway.llm import prices
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, runs, tallies
from gateway.store.learning.experiments import Experiment
from gateway.store.log import feedback, traffic
from gateway.store.protocol import Store
from policies.rollout.lifecycle import Rollout

QUIET_LOOK = 30.0  # seconds between looks when nothing is new, or nothing is at stake
STARTED = time.monotonic()  # A look from before then went by other settings.


def watch(store: Store, config: Config, route: str, model: str) -> float:
    """Act on whatever is new, and return when to look again if nothing else happens.

    Calling it at any rate leaves the error rates as they are.
    """
    now = time.time()
    experiment = experiments.load(store, route, model)
    _look(store, config, experiment, now)
    if not (rollout := experiment.rollout).at_risk:
        return math.inf
    return min(now + HEARTBEAT / 2, rollout.heard_at + config.learning.expire_after)


def _look(store: Store, config: Config, experiment: Experiment, now: float) -> None:
    route, model, rollout = experiment.route, experiment.model, experiment.rollout
    last_look = tallies.counted_at(store, route, model)
    quiet = min(QUIET_LOOK, time.monotonic() - STARTED)
    overdue = last_look < now - quiet or _pressing(rollout, config, now)
    if not (overdue or rollout.at_risk or rollout.starved):
        return
    changed = tallies.touched(store, route, model, rollout.oldest_epoch, last_look)
    if not (overdue or changed):
        return
    if overdue and rollout.at_risk:
        feedback.marker(store, config, route)  # Marks by a scorer since revised are made again.
    scorer = RouteScorer(config, route)
    scope = tallies.Scope(route, model, scorer.version, scorer.needs_reference)
    if price := prices.of_subject(config, model, experiment.model_version):
        scope = scope._replace(worth=price.worth)
    tallies.refresh(store, scope, range(max(0, rollout.oldest_epoch), rollout.epoch + 1), changed)
    with change(store, config, experiment):
        if experiment.since > traffic.horizon() and not runs.is_busy(store, route, model):
            experiment.backdate(now)
        if not suspended(store, config, route):
            counted = tallies.load(store, route, model)
            if counted.automatic:
                counted = replace(counted, raters=tallies.raters(store, route))
            experiment.rollout.review(counted, limits(config), now)
            _offer_nominee(store, config, experiment)


def _pressing(rollout: Rollout, config: Config, now: float) -> bool:
    expired = rollout.at_risk and now > rollout.heard_at + config.learning.expire_after
    return expired or bool(rollout.events)


def _offer_nominee(store: Store, config: Config, experiment: Experiment) -> None:
    """Make a release of the variant that leads live exploration, so that it faces the test."""
    rollout = experiment.rollout
    variant = experiment.tree.variants.get(rollout.nominee() or "")
    if variant and variant.status == "active":
        rollout.offer_explored(variant.id, save_fixed(store, config, experiment, variant).number)
