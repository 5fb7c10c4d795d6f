"""Everything about one route under one requested model."""

import time
from types import MappingProxyType
from typing import Literal

from msgspec import Struct

from gateway.config import Config, Mode
from gateway.experiments import publishing
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import events, experiments, runs, splits
from gateway.store.learning.events import Event
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.log import pages, reactions, traffic
from gateway.store.log.traffic import unknown_route
from gateway.store.memo import Memo
from gateway.store.protocol import Store
from gateway.views import status
from gateway.views.figures import percent, points, score
from gateway.views.problems import ProblemView, leading
from gateway.views.route.episodes import PerEpisode, per_episode
from gateway.views.route.timeline import Timeline, timeline
from gateway.views.route.variants import Node, nodes
from gateway.views.serving import Serving, baseline_only, segment_picks
from gateway.views.standing import Standing
from gateway.views.status import RouteStatus
from policies.variants.tree import Variant
from reward.report import Report

Span = Literal["1h", "24h", "7d", "30d"]
SPANS = MappingProxyType({"1h": 3600, "24h": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400})
RECENT = 15
LEADING_PROBLEMS = 3


class Fitted(Struct, frozen=True):
    release: int
    report: Report
    picks: list[Variant | None]
    """The variant of each of the report's segments, with its status of today."""


class History(Struct, frozen=True):
    events: list[Event]
    runs: list[Run]
    more: bool


class RouteView(Struct, kw_only=True):
    status: RouteStatus
    mode: Mode
    paused: bool
    model: str | None = None
    models: list[str]
    baseline: str = ""
    rollout: Standing | None = None
    serving: Serving
    variants: list[Node] = []
    latest_fit: Fitted | None = None
    choosing: Fitted | None = None
    """The fit that decides who gets what: the served release's, else the one next in line."""
    timeline: Timeline
    episodes: list[PerEpisode] = []
    agreement: str
    """How well reactions and the judge agree with people, where both have scored replies."""
    problems: list[ProblemView]
    events: list[Event]
    runs: list[Run]
    more_history: bool

    def variant_ids(self) -> dict[str, str]:
        """Reports name prompts by their whole text."""
        return {node.prompt: node.variant.id for node in self.variants} | {
            self.baseline: "baseline"
        }


def route_view(
    store: Store,
    config: Config,
    name: str,
    *,
    model: str | None = None,
    span: Span = "7d",
    scorer: str | None = None,
) -> RouteView:
    """Without `model`, the one that the route asks for most."""
    store = Memo(store)
    found = status.routes(store, config, name, model)
    if not found:
        raise unknown_route(store, name)
    model = found[0].model if model is None else model
    first_seen = next(route.created_at for route in traffic.routes(store) if route.name == name)
    start = max(time.time() - SPANS[span], first_seen)
    latest = history(store, name, 1, RECENT)
    view = RouteView(
        status=found[0],
        mode=publishing.mode(store, config, name),
        paused=splits.switches(store, name).paused,
        models=sorted(experiment.model for experiment in experiments.find(store, name)),
        timeline=timeline(store, name, model, start, scorer),
        agreement=_agreement(store, config, name),
        problems=leading(store, name, LEADING_PROBLEMS),
        events=latest.events,
        runs=latest.runs,
        more_history=latest.more,
        serving=baseline_only(""),
    )
    if model is None:
        view.baseline = pages.latest_baseline(store, name)
        view.serving = baseline_only(view.baseline)
    else:
        _add_experiment(view, store, config, experiments.load(store, name, model))
    return view


def history(store: Store, route: str, page: int, size: int) -> History:
    """A page of a route's decisions and of its runs, newest first."""
    skip = (page - 1) * size
    decided = events.recent(store, route, size + 1, skip)
    ran = runs.recent(store, route, limit=size + 1, skip=skip)
    return History(decided[:size], ran[:size], max(len(decided), len(ran)) > size)


def _add_experiment(view: RouteView, store: Store, config: Config, experiment: Experiment) -> None:
    rollout = experiment.rollout
    view.model, view.baseline = experiment.model, experiment.template.text
    view.rollout = view.status.rollout
    since, version = max(view.timeline.start, experiment.since), experiment.model_version
    view.episodes = per_episode(store, config, experiment.route, view.model, since, version)
    view.serving = view.rollout.now if view.rollout else view.serving
    view.latest_fit = latest = _fitted(store, experiment, experiment.cycle.latest_fit)
    live = rollout.serving or rollout.challenger
    view.choosing = _fitted(store, experiment, live) if live else latest
    view.variants = nodes(store, experiment, latest.report if latest else None, view.timeline.start)


def _agreement(store: Store, config: Config, route: str) -> str:
    from gateway.scoring.live import agreement

    scorers = {"Reactions agree": reactions.SCORER}
    if config.judge.model:
        scorers["The judge agrees"] = RouteScorer(config, route).version
    return " ".join(
        f"{who} with people on {percent(found.agreement)} of {found.replies:,} replies "
        f"(kappa {score(found.kappa)}), with a bias of {points(found.bias)} points."
        for who, scorer in scorers.items()
        if (found := agreement(store, route, scorer))
    )


def _fitted(store: Store, experiment: Experiment, release: int | None) -> Fitted | None:
    if not (release and (report := experiments.load_report(store, experiment.route, release))):
        return None
    picks = segment_picks(experiments.load_release(store, experiment.route, release), report)
    today = experiment.tree.variants
    return Fitted(release, report, [pick and today.get(pick.id, pick) for pick in picks])
