"""BudgetAPO on request: for the model in use, or for those that the team may switch to."""

from collections.abc import Mapping

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.learner import jobs, survey
from gateway.learner.upgrade import detection
from gateway.learner.upgrade.quote import Quote, quote
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.log import versions
from gateway.store.protocol import Store

LONGEST_NAME = 256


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


def price(
    store: Store, config: Config, route: str, model: str | None = None, budget: int | None = None
) -> Quote:
    """What `optimize` would spend."""
    current, model = _target(store, config, route, model)
    return quote(store, config, current, model, budget or config.learning.upgrade_budget)


def _target(store: Store, config: Config, route: str, model: str | None) -> tuple[Experiment, str]:
    current = survey.current(store, config, route)
    if not (model := model or current.model):
        raise CausewayError(f"route {route!r} was imported without a model: name one with --model")
    return current, printable(model)


def printable(model: str) -> str:
    if len(model) > LONGEST_NAME or not model.isprintable():
        raise CausewayError(f"a model's name is printable, and at most {LONGEST_NAME} characters")
    return model
