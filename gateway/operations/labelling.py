"""A route that starts from a file of queries and right answers, with no traffic behind it."""

from collections.abc import Sequence

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.experiments.editing import change
from gateway.store.learning import experiments, labelled
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.learning.labelled import Labelled
from gateway.store.log import imports, routes
from gateway.store.protocol import Store
from policies.budgetapo import MIN_ROWS
from policies.routes.templates import Template


def found_route(
    store: Store,
    config: Config,
    route: str,
    model: str | None,
    baseline: str | None,
    examples: Sequence[Labelled],
) -> None:
    """Give a route these rows and an experiment to run them in.

    A route that has traffic keeps what its clients send. Any other takes `baseline`, and claims
    the requests that come with it later.
    """
    if (distinct := len({each.query for each in examples})) < MIN_ROWS:
        raise CausewayError(f"the file has {distinct} distinct queries, and it takes {MIN_ROWS}")
    known = experiments.find(store, route)
    if known and imports.has_traffic(store, route):
        template = experiments.current(store, route).template
        if template.placeholders:
            raise CausewayError(f"route {route!r} has variable parts, which a file can't fill")
        if baseline is not None and baseline.split() != template.text.split():
            raise CausewayError(f"the clients of {route!r} send another baseline: name a new route")
    elif not (known or (model and baseline is not None)):
        raise CausewayError(
            f"route {route!r} is new: give --model, and --baseline or --baseline-file"
        )
    elif baseline is not None:
        given = Baseline(Template((baseline,)))
        _set_baseline(store, config, Experiment(route, model or known[0].model, given))
    labelled.replace(store, route, examples)


def _set_baseline(store: Store, config: Config, wanted: Experiment) -> None:
    experiments.create(store, wanted)
    routes.claim(store, wanted.route, wanted.template.text)
    for experiment in experiments.find(store, wanted.route)[::-1]:
        with change(store, config, experiment):
            if experiment.template != wanted.template:
                experiment.baseline = wanted.baseline
                experiment.tree.rebase()
                experiment.start_over("`optimize` was given another baseline")
