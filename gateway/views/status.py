"""Each route at a glance: its state, its lift, its spend, and what it is waiting for."""

import time
from collections.abc import Sequence
from datetime import date

from msgspec import Struct

from gateway.config import Config
from gateway.errors import NotFound
from gateway.experiments import prerequisites
from gateway.llm import retirement
from gateway.llm.ledger import Ledger, Spend
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import experiments, runs, triplets
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.learning.triplets import MIN_SCORES
from gateway.store.log import marking, pages, traffic
from gateway.store.memo import Memo
from gateway.store.protocol import Store
from gateway.views import bills, reactions
from gateway.views.figures import counted, excerpt
from gateway.views.misses import Misses, misses
from gateway.views.needs import Need, Remedy
from gateway.views.reactions import Reactions
from gateway.views.standing import LATEST_REQUESTS, Standing, State, standing
from policies.routes.discovery import UNSORTED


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
    scoring: str = ""
    """The scorer that was picked for its references, and why."""
    variants: int = 0
    pending: int = 0
    """Variants that wait for a person's approval."""
    doing: str = ""
    """What a background job is doing for it now."""
    rollout: Standing | None = None
    missed: Misses = Misses()
    spend: Spend
    application_usd: float | None = None
    """What its own requests have cost today, where their price is known."""
    reactions: Reactions = Reactions()


def routes(
    store: Store, config: Config, name: str | None = None, model: str | None = None
) -> list[RouteStatus]:
    """Every route, the busiest first, or just the one with this name, under `model` if given."""
    found = [route for route in traffic.routes(store) if name in (None, route.name)]
    return of_each(store, config, found, model)


def of_each(
    store: Store, config: Config, found: Sequence[traffic.RouteTraffic], model: str | None = None
) -> list[RouteStatus]:
    store, setup = Memo(store), runs.learner_needs(store)
    if setup is None:
        setup = [*prerequisites.unmet(config), prerequisites.LEARNER]
    return [_status(store, config, route, model, setup) for route in found]


def _status(
    store: Store, config: Config, route: traffic.RouteTraffic, model: str | None, setup: list[str]
) -> RouteStatus:
    tally = triplets.tally(store, route.name)
    status = RouteStatus(
        name=route.name,
        requests=route.requests,
        outcomes=tally.outcomes + tally.imports,
        scoring=_scoring(store, config, route.name),
        spend=Ledger(store, config).spend(route.name),
        application_usd=bills.application_usd(store, config, route.name),
        reactions=reactions.of_route(store, route.name),
    )
    needs = [
        Need(text) for text in (*([] if status.outcomes else [prerequisites.OUTCOMES]), *setup)
    ]
    needs += [Need(fault) for fault in [status.reactions.reader_fault] if fault]
    try:
        experiment = (
            experiments.current(store, route.name)
            if model is None
            else experiments.load(store, route.name, model)
        )
    except NotFound:
        status.missed = misses(store, route)
        needs = (
            [Need(prerequisites.UNSORTED)]
            if route.name == UNSORTED
            else needs or [Need(prerequisites.TRAFFIC)]
        )
    else:
        recent = runs.recent(store, route.name)
        last = next((run for run in recent if run.attempts), None)
        awaited = [_for_the_cycle(store, config, experiment, status)]
        awaited += (r.progress.removeprefix("waiting for ") for r in recent if r.status == "queued")
        status.rollout = rollout = standing(store, config, experiment)
        status.missed = misses(store, route, experiment.since)
        status.model, status.model_version = experiment.model, experiment.model_version
        if ending := retirement.of_subject(config, experiment.model, experiment.model_version):
            status.retires_on, status.successor = ending.retires_on, ending.successor
            status.retirement = ending.sentence(time.time())
        status.variants = len(experiment.tree.having("active", "pending"))
        status.pending = len(experiment.tree.waiting())
        status.doing = last.progress if last and runs.is_under_way(store, last.id) else ""
        status.state = rollout.state
        remedy: Remedy | None = "mode" if rollout.mode == "observe" else None
        blocking = [
            Need(text, remedy) for text in prerequisites.unmet_by_route(store, config, experiment)
        ]
        needs = blocking or [*needs, *_next(status, rollout, experiment, last, awaited)]
    needs = _refused(store, route.name) or needs
    status.needs = [need for need in dict.fromkeys(needs) if need.text]
    status.waiting_for = "; ".join(need.with_command(route.name) for need in status.needs)
    return status


def _scoring(store: Store, config: Config, route: str) -> str:
    found = marking.in_use(store, route) if marking.is_picked(config, route) else None
    return f"scoring with {found.scorer}: {found.why}" if found and found.why else ""


def _refused(store: Store, route: str) -> list[Need]:
    """While the upstream takes no request, nothing else matters."""
    if not (errors := pages.latest_errors(store, route, LATEST_REQUESTS)):
        return []
    code, message = errors[0]
    got = f"the last {counted(len(errors), 'request')} failed, the latest with {code}"
    return [Need(f"a request that the upstream accepts: {got} {excerpt(message, 200)}".rstrip())]


def _for_the_cycle(
    store: Store, config: Config, experiment: Experiment, status: RouteStatus
) -> str:
    """A route that people have begun to score can learn from that alone."""
    young = status.outcomes and not (status.reactions.decide or experiment.rollout.in_play)
    scores = triplets.rated_without_replay(store, experiment.route) if young else 0
    if 0 < scores < MIN_SCORES and RouteScorer(config, experiment.route).needs_reference:
        return f"more scores: {scores} of the {MIN_SCORES} that it takes to try variants live"
    return experiment.cycle.waiting_for


def _next(
    status: RouteStatus,
    rollout: Standing,
    experiment: Experiment,
    last: Run | None,
    awaited: list[str],
) -> list[Need]:
    """What stands between a route that has the essentials and its next step."""
    held: Remedy | None = "resume" if rollout.paused else "unpin" if rollout.pinned else None
    needs = [Need(rollout.waiting_for, held), *map(Need, awaited)]
    if last and last.status == "failed":
        needs.append(Need(f"a {last.kind} run that works: the last failed, as {last.error}"))
    if status.pending:
        needs.append(Need(f"approval of {counted(status.pending, 'pending variant')}", "review"))
    idle = not (status.doing or any(need.text for need in needs))
    if status.outcomes and idle and status.state != "serving":
        if status.reactions.decide:
            needs.append(Need("more failed replies to learn from"))
        elif experiment.cycle.latest_fit is None:
            needs.append(Need(prerequisites.CYCLE, "learn"))
        else:
            needs.append(
                Need("a variant that beats the baseline" if status.requests else prerequisites.LIVE)
            )
    return needs
