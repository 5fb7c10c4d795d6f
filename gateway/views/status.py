"""Each route at a glance: its state, its lift, its spend, and what it is waiting for."""

from typing import Literal

from msgspec import Struct

from gateway.config import Config
from gateway.errors import NotFound
from gateway.experiments import lacks
from gateway.llm.ledger import Ledger, Spend
from gateway.store.learning import experiments, runs, triplets
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.log import traffic
from gateway.store.protocol import Store
from gateway.views.standing import Standing, standing
from policies.discovery import UNSORTED

State = Literal["observing", "learning", "testing", "serving"]


class RouteStatus(Struct, kw_only=True):
    """A route under the model that it asks for most."""

    name: str
    state: State = "observing"
    model: str | None = None
    model_version: str | None = None
    waiting_for: str = ""
    """Everything that the route lacks, separated by semicolons; empty if nothing."""
    requests: int
    outcomes: int
    variants: int = 0
    pending: int = 0
    """Variants that wait for a person's approval."""
    doing: str = ""
    """What a background job is doing for it now."""
    rollout: Standing | None = None
    spend: Spend


def routes(store: Store, config: Config, name: str | None = None) -> list[RouteStatus]:
    """Every route, the busiest first, or just the one with this name."""
    setup = runs.learner_lacks(store)
    if setup is None:
        setup = [*lacks.of_setup(config), lacks.LEARNER]
    found = [route for route in traffic.routes(store) if name in (None, route.name)]
    return [_status(store, config, route, setup) for route in found]


def _status(
    store: Store, config: Config, route: traffic.RouteTraffic, setup: list[str]
) -> RouteStatus:
    tally = triplets.tally(store, route.name)
    status = RouteStatus(
        name=route.name,
        requests=route.requests,
        outcomes=tally.outcomes + tally.imports,
        spend=Ledger(store, config).spend(route.name),
    )
    needs = [*([] if status.outcomes else [lacks.OUTCOMES]), *setup]
    try:
        experiment = experiments.current(store, route.name)
    except NotFound:
        needs = [lacks.UNSORTED] if route.name == UNSORTED else needs or [lacks.TRAFFIC]
    else:
        last = next((run for run in runs.recent(store, route.name) if run.attempts), None)
        status.rollout = rollout = standing(store, config, experiment)
        status.model, status.model_version = experiment.model, experiment.model_version
        status.variants = len(experiment.tree.having("active", "pending"))
        status.pending = len(experiment.tree.having("pending"))
        status.doing = last.progress if last and last.status == "running" else ""
        status.state = _state(experiment, rollout)
        needs = lacks.of_route(store, config, experiment) or [
            *needs,
            *_next(status, experiment, last),
        ]
    status.waiting_for = "; ".join(dict.fromkeys(filter(None, needs)))
    return status


def _state(experiment: Experiment, rollout: Standing) -> State:
    if rollout.mode == "observe" or rollout.paused:
        return "observing"
    if (rollout.serving or rollout.pinned) and not rollout.expired:
        return "serving"
    if rollout.challenger and not rollout.expired:
        return "testing"
    return "learning" if experiment.tree.variants else "observing"


def _next(status: RouteStatus, experiment: Experiment, last: Run | None) -> list[str]:
    """What stands between a route that has the essentials and its next step."""
    needs = [status.rollout.waiting_for if status.rollout else "", experiment.waiting_for]
    if last and last.status == "failed":
        needs.append(f"a {last.kind} run that works: the last failed, as {last.error}")
    if status.pending:
        needs.append(f"approval: `causeway show` lists the pending variants ({status.pending})")
    if status.outcomes and not (any(needs) or status.doing) and status.state != "serving":
        if experiment.latest_fit is None:
            needs.append(lacks.CYCLE)
        else:
            needs.append("a variant that beats the baseline" if status.requests else lacks.LIVE)
    return needs
