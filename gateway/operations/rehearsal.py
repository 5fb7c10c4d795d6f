"""BudgetAPO on request: for the model in use, or for those that the team may switch to."""

from collections.abc import Mapping, Sequence
from typing import Any

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.learner import jobs, survey
from gateway.learner.comparison import planning
from gateway.learner.comparison.planning import Estimate
from gateway.learner.upgrade import detection
from gateway.learner.upgrade.quote import Quote, quote
from gateway.store.learning import runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.log import versions
from gateway.store.protocol import Store

LONGEST_NAME = 256
MOST_COMPARED = 8


def optimize(
    store: Store,
    config: Config,
    route: str,
    model: str | None = None,
    budget: int | None = None,
    on_progress: jobs.OnProgress | None = None,
    extra: Mapping[str, object] | None = None,
) -> Run:
    """Run the search and the test of its winner, and return the run when it is over.

    `extra` are more of the run's parameters, such as `settings` to lay over its learner's own.
    """
    current, model = _target(store, config, route, model)
    search, is_new = detection.rehearse(store, current, model, budget, extra)
    search = jobs.wait(store, config, search, on_progress)
    if search.error and is_new:
        versions.discard_rehearsal(store, route, model)
    return search


def compare(
    store: Store,
    config: Config,
    route: str,
    models: Sequence[str],
    today: str | None = None,
    **size: Any,
) -> Run:
    """Queue a comparison with `today`, by default the most requested model.

    `size` is its `queries`, and each search's `budget`.
    """
    return planning.queue(store, config, *_candidates(store, config, route, models, today), **size)


def price_comparison(
    store: Store,
    config: Config,
    route: str,
    models: Sequence[str],
    today: str | None = None,
    **size: Any,
) -> Estimate:
    source, others = _candidates(store, config, route, models, today)
    return planning.estimate(store, config, source, others, **size)


def finish_comparison(
    store: Store, config: Config, run: Run, on_progress: jobs.OnProgress | None = None
) -> Run:
    """Wait for its searches, and then for it."""
    for id in run.params["searches"].values():
        jobs.wait(store, config, runs.load(store, id), on_progress)
    return jobs.wait(store, config, run, on_progress)


def price(
    store: Store, config: Config, route: str, model: str | None = None, budget: int | None = None
) -> Quote:
    """What `optimize` would spend."""
    current, model = _target(store, config, route, model)
    return quote(store, config, current, model, budget or config.learning.upgrade_budget)


def _candidates(
    store: Store, config: Config, route: str, models: Sequence[str], today: str | None
) -> tuple[Experiment, list[str]]:
    current = survey.current(store, config, route, today)
    if not current.model:
        raise CausewayError(f"route {route!r} was imported without a model, so none is today's")
    names = [_printable(name) for name in dict.fromkeys(map(str.strip, models)) if name]
    if not (others := [name for name in names if name != current.model]):
        raise CausewayError(f"name a model to compare with today's, which is {current.model}")
    if len(others) > MOST_COMPARED:
        raise CausewayError(f"at most {MOST_COMPARED} models are compared at once")
    return current, others


def _target(store: Store, config: Config, route: str, model: str | None) -> tuple[Experiment, str]:
    current = survey.current(store, config, route)
    if not (model := model or current.model):
        raise CausewayError(f"route {route!r} was imported without a model: name one with --model")
    return current, _printable(model)


def _printable(model: str) -> str:
    if len(model) > LONGEST_NAME or not model.isprintable():
        raise CausewayError(f"a model's name is printable, and at most {LONGEST_NAME} characters")
    return model
