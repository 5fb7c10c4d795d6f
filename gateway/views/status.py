"""Each route at a glance: its state, its lift, its spend, and what it is waiting for."""

import time
from datetime import date
from typing import Literal

from msgspec import Struct

from gateway.config import Config
from gateway.errors import NotFound
from gateway.experiments import lacks
from gateway.llm import retirement
from gateway.llm.ledger import Ledger, Spend
from gateway.store.learning import experiments, runs, triplets
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.log import traffic
from gateway.store.protocol import Store
from gateway.views.figures import counted
from gateway.views.misses import Misses, misses
from gateway.views.needs import Need, Remedy
from gateway.views.standing import Standing, standing
from policies.routes.discovery import UNSORTED

State = Literal["observing", "learning", "testing", "serving"]


class RouteStatus(Struct, kw_only=True):
    """A route under the model that it asks for most."""

    name: str
    state: State = "observing"
    model: str | None = None
    model_version: str | None = None
    retires_on: date | None = None
    successor: str | None = None
    retirement: str = ""
    """The same in words, with their source."""
    waiting_for: str = ""
    """Everything that the route lacks, separated by semicolons; empty if nothing."""
    needs: list[Need] = []
    """The same, one by one, without the commands."""
    requests: int
    outcomes: int
    variants: int = 0
    pending: int = 0
    """Variants that wait for a person's approval."""
    doing: str = ""
    """What a background job is doing for it now."""
    rollout: Standing | None = None
    missed: Misses
    spend: Spend


def routes(
    store: Store, config: Config, name: str | None = None, model: str | None = None
) -> list[RouteStatus]:
    """Every route, the busiest first, or just the one with this name, under `model` if given."""
    setup = runs.learner_lacks(store)
    if setup is None:
        setup = [*lacks.of_setup(config), lacks.LEARNER]
    found = [route for route in traffic.routes(store) if name in (None, route.name)]
    return [_status(store, config, route, model, setup) for route in found]


def _status(
    store: Store, config: Config, route: traffic.RouteTraffic, model: str | None, setup: list[str]
) -> RouteStatus:
    tally = triplets.tally(store, route.name)
    status = RouteStatus(
        name=route.name,
        requests=route.requests,
        outcomes=tally.outcomes + tally.imports,
        missed=misses(store, route),
        spend=Ledger(store, config).spend(route.name),
    )
    needs = [Need(text) for text in (*([] if status.outcomes else [lacks.OUTCOMES]), *setup)]
    try:
        experiment = (
            experiments.current(store, route.name)
            if model is None
            else experiments.load(store, route.name, model)
        )
    except NotFound:
        needs = [Need(lacks.UNSORTED)] if route.name == UNSORTED else needs or [Need(lacks.TRAFFIC)]
    else:
        recent = runs.recent(store, route.name)
        last = next((run for run in recent if run.attempts), None)
        put_off = [run for run in recent if run.status == "queued"]
        status.rollout = rollout = standing(store, config, experiment)
        status.model, status.model_version = experiment.model, experiment.model_version
        if ending := retirement.of_subject(config, experiment.model, experiment.model_version):
            status.retires_on, status.successor = ending.retires_on, ending.successor
            status.retirement = ending.sentence(time.time())
        status.variants = len(experiment.tree.having("active", "pending"))
        status.pending = len(experiment.tree.waiting())
        status.doing = last.progress if last and runs.is_under_way(store, last.id) else ""
        status.state = _state(experiment, rollout)
        remedy: Remedy | None = "mode" if rollout.mode == "observe" else None
        blocking = [Need(text, remedy) for text in lacks.of_route(store, config, experiment)]
        needs = blocking or [*needs, *_next(status, rollout, experiment, last, put_off)]
    status.needs = [need for need in dict.fromkeys(needs) if need.text]
    status.waiting_for = "; ".join(need.with_command(route.name) for need in status.needs)
    return status


def _state(experiment: Experiment, rollout: Standing) -> State:
    if rollout.mode == "observe" or rollout.paused:
        return "observing"
    sent = not (rollout.expired or experiment.rollout.held)
    if sent and (rollout.serving or rollout.pinned):
        return "serving"
    if sent and rollout.challenger:
        return "testing"
    return "learning" if experiment.tree.variants else "observing"


def _next(
    status: RouteStatus,
    rollout: Standing,
    experiment: Experiment,
    last: Run | None,
    put_off: list[Run],
) -> list[Need]:
    """What stands between a route that has the essentials and its next step."""
    held: Remedy | None = "resume" if rollout.paused else "unpin" if rollout.pinned else None
    needs = [Need(rollout.waiting_for, held), Need(experiment.cycle.waiting_for)]
    needs += (Need(run.progress.removeprefix("waiting for ")) for run in put_off)
    if last and last.status == "failed":
        needs.append(Need(f"a {last.kind} run that works: the last failed, as {last.error}"))
    if status.pending:
        needs.append(Need(f"approval of {counted(status.pending, 'pending variant')}", "review"))
    idle = not (status.doing or any(need.text for need in needs))
    if status.outcomes and idle and status.state != "serving":
        if experiment.cycle.latest_fit is None:
            needs.append(Need(lacks.CYCLE, "learn"))
        else:
            needs.append(
                Need("a variant that beats the baseline" if status.requests else lacks.LIVE)
            )
    return needs
