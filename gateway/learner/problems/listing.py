"""Bringing a route's list of problems up to date: note the failures, group them, measure them."""

import math
import time
from collections.abc import Iterator
from itertools import count

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.learner.problems import aiming, causes, measuring, naming
from gateway.store.learning import experiments, problems
from gateway.store.learning.failures import CauseKind
from gateway.store.learning.problems import Problem
from gateway.store.log import texts
from gateway.store.protocol import Store
from reward.embeddings import Embedder
from reward.importing import ALONE

SPAN = 30 * 86_400
"""Problems are counted over this long, up to the route's last request."""
KNOWN, SETTLED = 10, 40
"""The cases with which a problem in people's words reaches each `grouping.Stage`."""
COMPARED_EACH, COMPARED_LOOSE = SETTLED, 1000
"""Distinct causes that a grouping takes in: of each problem, and of those that are in none."""
LONGEST_PAUSE, REST = 60.0, 20
"""Between updates the learner rests this many times as long as the last one took."""


def update(store: Store, config: Config, route: str, embedder: Embedder) -> None:
    """This makes no LLM call, and loads the embedder only for new causes in people's words."""
    if not config.route(route).store_text or not (span := problems.span(store, route, SPAN)):
        return
    causes.note(store, route, span.start)
    try:
        for source in sorted(problems.ungrouped_sources(store, route), key=causes.IN_WORDS.count):
            _group(store, route, source, embedder)
        aiming.aim(store, route, embedder)
    except ValueError as error:  # The embedder can't be loaded.
        raise ConfigError(str(error)) from error
    finally:
        measuring.measure(store, route, span)


class Lister:
    """The learner's turn at a route: an update if anything is new, and then titles."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._marks: dict[str, object] = {}
        self._rested_at: dict[str, float] = {}

    def __call__(self, store: Store, config: Config, route: str) -> float:
        """Returns when it is next due, if nothing else happens."""
        if (early := self._rested_at.get(route, 0) - time.monotonic()) > 0:
            return time.time() + early
        known = experiments.find(store, route)
        learned = [(e.rollout.in_play, [(v.id, v.status) for v in e.tree]) for e in known]
        if (mark := (problems.mark(store, route), learned)) == self._marks.get(route):
            return math.inf
        pause, started = min(config.learning.refit_every, LONGEST_PAUSE), time.monotonic()
        self._rested_at[route] = started + pause
        update(store, config, route, self._embedder)
        self._marks[route] = mark
        rest = max(pause, min(REST * (time.monotonic() - started), config.learning.refit_every))
        self._rested_at[route] = time.monotonic() + rest
        naming.name(store, config, route)
        return math.inf


def _group(store: Store, route: str, source: CauseKind, embedder: Embedder) -> None:
    with ALONE:
        from policies.problems import grouping  # scikit-learn takes a second to import

    each = COMPARED_EACH if source in causes.IN_WORDS else COMPARED_LOOSE
    found = problems.patterns(store, route, source, each, COMPARED_LOOSE)
    stages = {p.id: grouping.Stage(_stage(p)) for p in problems.of_route(store, route)}
    compared = [grouping.Cause(*row, stages.get(row[2], grouping.Stage.YOUNG)) for row in found]
    if source in causes.IN_WORDS:
        groups = grouping.by_meaning(compared, embedder)
    else:
        groups = grouping.by_form(compared)

    def new_id(text: str) -> str:
        return next(id for id in _ids(route, source, text) if id not in stages)

    ids = grouping.identified(compared, groups, new_id)
    problems.assign(store, route, source, {c.text: id for c, id in zip(compared, ids, strict=True)})


def _stage(problem: Problem) -> int:
    """What an operator has dismissed stays as they saw it."""
    seen = SETTLED if problem.dismissed else problem.standing.seen
    return (seen >= KNOWN or bool(problem.title)) + (seen >= SETTLED)


def _ids(*founder: str) -> Iterator[str]:
    """Two processes that find the same new problem give it the same id."""
    return (f"p_{texts.digest(repr((founder, attempt)))[:10]}" for attempt in count())
