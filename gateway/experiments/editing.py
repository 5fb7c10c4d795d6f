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

    def __init__(self) -> None:
        super().__init__("the model or the baseline changed while this run was working")


@contextmanager
def change(
    store: Store, config: Config, experiment: Experiment, *, across_edits: bool = False
) -> Iterator[None]:
    """Bring `experiment` up to date, let the block change it, then store it and publish its split.

    All of that is one transaction, so keep the block short. Raises `Superseded`.
    """
    with experiments.edit(store, experiment.route, experiment.model) as stored:
        require_current(experiment, stored, across_edits=across_edits)
        _copy(stored, experiment)
        yield
        publish(store, config, experiment)
        _copy(experiment, stored)


def require_current(held: Experiment, stored: Experiment, *, across_edits: bool) -> None:
    """Raise `Superseded` if it has started over since `held` was read, or has been edited.

    Work that doesn't rest on the baseline's exact text goes on `across_edits` that are small.
    """
    edited = held.baseline.edited_at != stored.baseline.edited_at
    if held.known_since != stored.known_since or (edited and not across_edits):
        raise Superseded


def _copy(source: Experiment, target: Experiment) -> None:
    for name in Experiment.__struct_fields__:
        setattr(target, name, getattr(source, name))
