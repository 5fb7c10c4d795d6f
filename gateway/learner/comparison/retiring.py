"""Warning that a model is about to retire, and rehearsing its successor unasked."""

import math
import time

from gateway.config import Config
from gateway.experiments import prerequisites
from gateway.learner.comparison import planning
from gateway.llm import retirement
from gateway.llm.retirement import WARNINGS, Retirement
from gateway.store.learning import events, replays, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY, midnight_after
from gateway.store.log.traffic import RouteTraffic
from gateway.store.protocol import Store
from policies.budgetapo import MIN_ROWS

ENOUGH_QUERIES = 400
"""A quarter are unseen. With fewer, a route that is young and still busy is given time."""


def look(
    store: Store, config: Config, route: RouteTraffic, experiment: Experiment, now: float
) -> float:
    """Warn and rehearse as the day asks. Returns when to look again."""
    ending = retirement.of_subject(config, experiment.model, experiment.model_version)
    if ending is None or not route.requests:
        return math.inf
    _warn(store, route.name, ending, now)
    tomorrow = midnight_after(now)
    if (
        0 <= ending.days_left(now) <= max(WARNINGS)
        and ending.successor
        and config.learning.rehearse
    ):
        return min(tomorrow, _rehearse(store, config, route, experiment, ending.successor, now))
    return tomorrow


def look_at_roles(store: Store, config: Config, now: float) -> None:
    for role, ending in retirement.of_roles(config).items():
        _warn(store, "", ending, now, f"The {role} ")


def _warn(store: Store, route: str, ending: Retirement, now: float, who: str = "") -> None:
    """Once for each warning, whichever learner gets there first."""
    if ahead := next((days for days in WARNINGS if ending.days_left(now) <= days), None):
        key = f"retiring_{route or who.split()[-1]}_{ending.model}_{ending.retires_on}_{ahead}"
        events.record(store, route, ending.model, "retiring", who + ending.sentence(now), id=key)


def _rehearse(
    store: Store, config: Config, route: RouteTraffic, source: Experiment, model: str, now: float
) -> float:
    """Once, when the log has enough queries."""
    if _compared(store, source, model) or not config.writer.model:
        return math.inf
    if not prerequisites.may_spend(store, config, source):
        return math.inf
    where = store, source.route, source.model, ENOUGH_QUERIES
    if (queries := len(replays.logged(*where, referenced=False, well_rated=None))) < MIN_ROWS:
        return math.inf
    settled = min(route.last_seen + config.learning.refit_every, route.created_at + DAY)
    if queries < ENOUGH_QUERIES and now < settled:
        return settled
    with store.transaction(f"route:{source.route}"):
        if not _compared(store, source, model):
            planning.request(
                store, source, planning.Parameters([model]), f"{source.model} is to retire"
            )
    return math.inf


def _compared(store: Store, source: Experiment, model: str) -> bool:
    """One that failed or never started counts for a day."""
    today = time.time() - DAY
    made = runs.recent(store, source.route, "compare")
    standing = [run for run in made if not run.error or run.created_at > today]
    standing += (
        run
        for run in runs.recent(store, source.route, "price")
        if run.reason and run.created_at > today
    )
    return any(run.model == source.model and model in run.params["models"] for run in standing)
