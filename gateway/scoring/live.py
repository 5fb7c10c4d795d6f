"""Scoring live replies: the judge on a sample, the team's own scorer, and the free checks."""

import logging
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from msgspec import Struct

from gateway.config import Config
from gateway.experiments.publishing import mode
from gateway.llm.client import BudgetSpent, Calls, Unreachable
from gateway.llm.failures import Throttled
from gateway.llm.ledger import WATCH, Ledger, Work
from gateway.scoring.answers import Answer, check
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import standing_run
from gateway.store.log import outcomes, readings, requests
from gateway.store.log.outcomes import Outcome, Pending
from gateway.store.protocol import Store
from gateway.store.records import Request
from policies.rollout.tallies import CHECK

log = logging.getLogger(__name__)

LOOK_BACK = 3600.0
REST_AFTER_FAILURES = 30.0
USUAL_JUDGE_SHARE = 0.2
JUDGED_AT_ONCE, SCORED_AT_ONCE = 64, 256
AGREEMENT_ROWS = 5000


class Agreement(Struct, frozen=True):
    """The scorer against people, on the replies that both scored. A pass is 0.5 or more."""

    replies: int
    agreement: float
    kappa: float | None
    """Cohen's: agreement beyond chance. None where both always give the same one verdict."""
    bias: float
    """The scorer's mean outcome minus people's."""


def score_live(store: Store, config: Config, only: str | None = None) -> float:
    """Score one batch of each experiment's newest replies, or of one route's.

    Returns when to try again for replies that had to wait. Other work follows new rows.
    """
    waiting = False
    for experiment in experiments.find(store, only):
        route = experiment.route
        wanted = experiment.rollout.at_risk or not RouteScorer(config, route).follows_feedback
        if wanted and config.route(route).store_text and mode(store, config, route) != "observe":
            _run_checks(store, config, experiment)
            waiting |= _run_scorer(store, config, experiment)
    return time.time() + REST_AFTER_FAILURES if waiting else math.inf


def agreement(store: Store, route: str, scorer: str) -> Agreement | None:
    if not (pairs := outcomes.beside_feedback(store, route, scorer, AGREEMENT_ROWS)):
        return None
    observed = statistics.fmean((machine >= 0.5) == (person >= 0.5) for machine, person in pairs)
    p = statistics.fmean(machine >= 0.5 for machine, _ in pairs)
    q = statistics.fmean(person >= 0.5 for _, person in pairs)
    chance = p * q + (1 - p) * (1 - q)
    kappa = (observed - chance) / (1 - chance) if chance < 1 else None
    return Agreement(len(pairs), observed, kappa, statistics.fmean(a - b for a, b in pairs))


def _run_checks(store: Store, config: Config, experiment: Experiment) -> None:
    """Checks only veto, so they run only while some traffic is rewritten."""
    route = config.route(experiment.route)
    if not (route.checks and experiment.rollout.at_risk):
        return
    marker = CHECK + route.checks[0]  # always stored, to show that a reply has been checked
    pending = Pending(experiment.route, experiment.model, marker, time.time() - LOOK_BACK)
    found = []
    for request in requests.each(store, outcomes.unscored(store, pending, SCORED_AT_ONCE)):
        answer = Answer.logged(request)
        for name in dict.fromkeys(route.checks):
            if (fault := check(name, answer, route)) is not None:
                found.append(Outcome(request.id, CHECK + name, float(not fault), fault or None))
            elif CHECK + name == marker:
                found.append(Outcome(request.id, marker, None))
    outcomes.save(store, experiment.route, found)


def _run_scorer(store: Store, config: Config, experiment: Experiment) -> bool:
    """Says whether any reply was due a score."""
    route, own = experiment.route, RouteScorer(config, experiment.route)
    if own.follows_feedback or own.problem():
        return False
    if not config.route(route).score and readings.load(store, route).decides:
        return False  # Reactions outrank the judge, and here every reply has one or a silence.
    if not (due_ids := _due(store, own, experiment)):
        return False
    if not (ids := due_ids[: _affordable(store, own, experiment)]):
        return True
    calls = Calls(store, config, standing_run(store, route, WATCH))
    references = outcomes.references(store, ids)

    def score(request: Request) -> None:
        answer = Answer.in_full(store, request, references.get(request.id))
        try:
            outcome, missed = own.score(answer, calls)
        except Unreachable as error:
            if not isinstance(error, Throttled):
                outcomes.save(store, route, [Outcome(request.id, own.version, None)])
            raise
        reason = " ".join(missed) or None
        outcomes.save(store, route, [Outcome(request.id, own.version, outcome, reason)])

    try:
        with ThreadPoolExecutor(config.learning.concurrency) as pool:
            due = requests.each(store, ids)
            while batch := list(islice(due, 4 * config.learning.concurrency)):
                list(pool.map(score, batch))
    except (BudgetSpent, Unreachable) as error:
        log.warning("live replies of route %r go unscored: %s", route, error)
    return True


def _due(store: Store, own: RouteScorer, experiment: Experiment) -> list[str]:
    share = _judge_share(own.config, experiment) if own.calls_per_score else 1.0
    since = time.time() - LOOK_BACK
    pending = Pending(experiment.route, experiment.model, own.version, since, share)
    find = outcomes.newly_referenced if own.needs_reference else outcomes.unscored
    return find(store, pending, SCORED_AT_ONCE)


def _affordable(store: Store, own: RouteScorer, experiment: Experiment) -> int:
    if not own.calls_per_score:
        return SCORED_AT_ONCE
    if outcomes.only_failures(store, own.route, own.version, time.time() - REST_AFTER_FAILURES):
        return 0
    return _judge_calls(store, own, experiment)


def _judge_share(config: Config, experiment: Experiment) -> float:
    if (chosen := config.route(experiment.route).judge_share) is not None:
        return chosen
    return 1.0 if experiment.rollout.challenger is not None else USUAL_JUDGE_SHARE


def _judge_calls(store: Store, own: RouteScorer, experiment: Experiment) -> int:
    """How many replies to judge now. A test takes what it can, since it ends."""
    paced = experiment.rollout.challenger is None
    left = Ledger(store, own.config).available(experiment.route, Work.WATCHING, paced=paced)
    return min(JUDGED_AT_ONCE, own.config.learning.calls_per_minute, left)
