"""The one way to change an experiment. Ruff refuses the store's `edit` and `publish` elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.experiments.publishing import publish
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store


class Superseded(CausewayError):
    """The model or the baseline has changed, so work that began before that no longer applies."""


@contextmanager
def change(store: Store, config: Config, experiment: Experiment) -> Iterator[None]:
    """Bring `experiment` up to date, let the block change it, then store it and publish its split.

    All of that is one transaction, so keep the block short. Raises `Superseded`.
    """
    with experiments.edit(store, experiment.route, experiment.model) as stored:
        require_since(stored, experiment.since)
        _copy(stored, experiment)
        yield
        publish(store, config, experiment)
        _copy(experiment, stored)


def require_since(experiment: Experiment, since: float | None) -> None:
    """Raise `Superseded` if the experiment has started over since it did so at `since`."""
    if since not in (None, experiment.since):
        raise Superseded("the model or the baseline changed while this run was working")


def _copy(source: Experiment, target: Experiment) -> None:
    for name in Experiment.__struct_fields__:
        setattr(target, name, getattr(source, name))
