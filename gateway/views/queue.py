"""The next reply for a person to rate. It is drawn at random, and nothing here tells its arm."""

import math
import random

from msgspec import Struct, structs

from gateway.config import Config
from gateway.experiments.publishing import limits
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, tallies
from gateway.store.log import pages, traffic
from gateway.store.protocol import Store
from gateway.store.records import Feedback
from gateway.views.request import find
from gateway.views.transcript import Placed, up_to
from policies.rollout import estimates

TURNS_SHOWN = 12


class Queue(Struct, frozen=True):
    route: str
    request: str | None
    baseline: str
    turns: list[Placed]
    cut: bool
    """There were turns before those."""
    given: list[Feedback]
    """The latest feedback on this reply, else on the one that was rated before it, to undo."""
    waiting: int
    needed: int | None
    """About how many more ratings the next decision takes. None if none rests on them."""


def draw(store: Store, route: str) -> str | None:
    return random.choice(pages.unrated(store, route) or [""]) or None


def queue(store: Store, config: Config, route: str, id: str | None, last: str | None) -> Queue:
    if all(known.name != route for known in traffic.routes(store)):
        raise traffic.unknown_route(store, route)
    said = (
        (each, item) for each in filter(None, (id, last)) for item in pages.feedback(store, each)
    )
    given = [structs.replace(item, request_id=each) for each, item in said][:1]
    waiting, needed = len(pages.unrated(store, route)), _needed(store, config, route)
    if id is None:
        return Queue(route, None, "", [], False, given, waiting, needed)
    request = find(store, id)
    turns, cut = up_to(store, request, TURNS_SHOWN)
    return Queue(route, request.id, request.baseline, turns, cut, given, waiting, needed)


def _needed(store: Store, config: Config, route: str) -> int | None:
    if not experiments.find(store, route):
        return None
    experiment = experiments.current(store, route)
    rollout, counted = experiment.rollout, tallies.load(store, route, experiment.model)
    if RouteScorer(config, route).needs_reference:
        scores = estimates.scores_to_decision(rollout, counted, limits(config))
        return None if scores is None else math.ceil(scores)
    test, control = (rollout.tested, rollout.control) if rollout.tested else (rollout.served, None)
    if test is None or test.cleared:
        return None
    return estimates.ratings_to_clear(test, control, counted, limits(config))
