"""The next reply for a person to rate. It is drawn at random, and nothing here tells its arm."""

import math
import random

from msgspec import Struct

from gateway.config import Config
from gateway.experiments.publishing import limits
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, tallies
from gateway.store.log import pages, requests, traffic
from gateway.store.protocol import Store
from gateway.views.transcript import Placed, up_to
from policies.rollout import estimates

TURNS_SHOWN = 12


class Queue(Struct, frozen=True):
    route: str
    request: str | None
    baseline: str
    turns: list[Placed]
    earlier_turns: int
    waiting: int
    needed: int | None
    """About how many more ratings the next decision takes. None if none rests on them."""


def queue(store: Store, config: Config, route: str) -> Queue:
    if all(known.name != route for known in traffic.routes(store)):
        raise traffic.unknown_route(store, route)
    waiting, needed = pages.unrated(store, route), _needed(store, config, route)
    for request in requests.load(store, random.sample(waiting, min(len(waiting), 1))):
        turns = up_to(request)
        shown = turns[-TURNS_SHOWN:]
        hidden = len(turns) - len(shown)
        return Queue(route, request.id, request.baseline, shown, hidden, len(waiting), needed)
    return Queue(route, None, "", [], 0, 0, needed)


def _needed(store: Store, config: Config, route: str) -> int | None:
    if not experiments.find(store, route):
        return None
    experiment = experiments.current(store, route)
    rollout, counted = experiment.rollout, tallies.load(store, route, experiment.model)
    if RouteScorer(config, route).needs_reference:
        scores = estimates.scores_to_decision(rollout, counted, limits(config))
        return None if scores is None else math.ceil(scores)
    test, control = (rollout.tested, rollout.serving) if rollout.tested else (rollout.served, None)
    if test is None or test.cleared:
        return None
    return estimates.ratings_to_clear(test, control, counted, limits(config))
