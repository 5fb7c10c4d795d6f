"""Changes of model, and BudgetAPO's runs, each with its report."""

from operator import attrgetter
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.config import Config
from gateway.errors import NotFound
from gateway.learner.upgrade.report import UpgradeReport
from gateway.store.learning import events, experiments, replays, runs
from gateway.store.learning.events import Event
from gateway.store.learning.runs import Run
from gateway.store.log import pages
from gateway.store.protocol import Store
from gateway.views.cases import Changed, changed
from gateway.views.figures import score
from gateway.views.levels import Levels, levels, winner_of
from gateway.views.serving import Serving, serving
from policies.variants.tree import BASELINE

LISTED = 50
QUEUED_WITHIN = 60.0
"""Seconds after a change in which a run counts as its own. They share a transaction."""

ENDINGS = ("withdrawn", "ended", "expired", "rollback", "reset", "promoted")
_ON_TRAFFIC = "on whatever traffic comes for this model"


class Fate(Struct, frozen=True):
    """Where an admitted winner stands today. Its report says only where it stood then."""

    state: str
    """`serving`, `testing`, `queued`, `paused` or `ended`."""
    text: str


class UpgradeView(Struct, frozen=True):
    run: Run
    report: UpgradeReport | None
    """None until the search ends, and if its learner crashed."""
    test: Run | None = None
    """The run that tried the winner on fresh queries."""
    fate: Fate | None = None
    occasion: Literal["upgrade", "rehearsal", "search"] = "search"
    """The model changed, another was tried before a change, or neither."""
    levels: Levels = Levels()
    now: str = ""
    """What users get now."""
    fixed: list[Changed] = []
    broken: list[Changed] = []

    def calls(self, role: str) -> int:
        return sum(getattr(run, f"{role}_calls") for run in (self.run, self.test) if run)


def upgrade_view(store: Store, run_id: str) -> UpgradeView:
    """With the unseen queries that the winner fixed and broke."""
    view = _outline(store, run_id)
    if not (view.report and view.test):
        return view
    winner = winner_of(view.report)
    tested = replays.of_run(store, view.test.id)
    rival = (each for each in tested if each.variant != winner)
    cases = changed(store, rival, (each for each in tested if each.variant == winner))
    fixed, broken = [c for c in cases[::-1] if c.gain > 0], [c for c in cases if c.gain < 0]
    return msgspec.structs.replace(view, fixed=fixed, broken=broken)


def _outline(store: Store, run_id: str) -> UpgradeView:
    run = runs.load(store, run_id)
    if run.kind != "budgetapo":
        raise NotFound(f"run {run_id!r} is a {run.kind} run, and not an upgrade")
    report = msgspec.convert(run.result, UpgradeReport | None)
    test = runs.load(store, report.test_run) if report and report.test_run else None
    return UpgradeView(
        msgspec.structs.replace(run, result=None, checkpoint=None),
        report,
        test,
        occasion="upgrade" if run.reason else "rehearsal" if run.params.get("source") else "search",
        levels=levels(store, run, report) if report else Levels(),
    )


def as_of_now(store: Store, config: Config, view: UpgradeView) -> UpgradeView:
    """With where its winner stands, and what users get, from the record of what is served."""
    run, report = view.run, view.report
    if not experiments.find(store, run.route):
        return view
    experiment, today = experiments.current(store, run.route), None
    now = f"The application asks for {experiment.model}, so nobody gets {run.model}."
    if experiment.model == run.model:
        today = serving(store, config, experiment)
        now = _now(today, view.levels if experiment.since <= run.created_at else Levels())
    winner = report.release if report and report.verdict == "admitted" else None
    fate = _fate(store, run, winner, today) if winner else None
    return msgspec.structs.replace(view, fate=fate, now=now)


def _now(today: Serving, measured: Levels) -> str:
    """A score is given only for the very prompt that was measured."""
    scores = [
        f"{'the baseline' if each.variant == BASELINE else each.variant} scored {score(each.mean)}"
        for each in measured.known
        if each.variant and today.of(each.variant)
    ]
    said = [today.summary]
    if scores:
        said.append(f"On this model {' and '.join(scores)}.")
    if measured.old:
        said.append(f"On the old one, users got {score(measured.old.mean)}.")
    return " ".join(said)


def recent_upgrades(store: Store, route: str | None = None) -> list[UpgradeView]:
    return [_outline(store, id) for id in pages.run_ids(store, route, LISTED, "budgetapo")]


def changes_without_a_run(
    store: Store, upgrades: list[UpgradeView], route: str | None = None
) -> list[Event]:
    """Changes of model, as far back as `upgrades` go, that no run followed. Newest first."""
    since = upgrades[-1].run.created_at if len(upgrades) == LISTED else 0.0
    changes = events.of_kinds(store, route, ["upgrade"], since, LISTED)
    answered = set()
    for run in (view.run for view in upgrades):
        causes = [
            change
            for change in changes
            if (change.route, change.model) == (run.route, run.model)
            and 0 <= run.created_at - change.created_at < QUEUED_WITHIN
        ]
        answered.add(max(causes, key=attrgetter("created_at"), default=None))
    return [change for change in changes if change not in answered]


def _fate(store: Store, run: Run, release: int, today: Serving | None) -> Fate:
    """`today` is None unless the application asks for the run's model."""
    rollout = experiments.load(store, run.route, run.model).rollout
    sent = today and any(each.variant for each in today.portions if each.release == release)
    if release == rollout.serving and not sent:
        return Fate("paused", f"It won its live test as release {release}, but nobody gets it.")
    if release == rollout.challenger and today and not sent:
        return Fate("paused", f"Its live test, as release {release}, gets no traffic for now.")
    if release == rollout.serving:
        return Fate("serving", f"It won its live test, and is served as release {release}.")
    if release == rollout.challenger:
        return Fate("testing", f"It is in its live test, as release {release}, {_ON_TRAFFIC}.")
    if release == rollout.queued:
        return Fate("queued", f"It waits for its live test, as release {release}.")
    later = events.of_kinds(store, run.route, ENDINGS, run.created_at)[::-1]
    ours = [event for event in later if event.model == run.model]
    own = [event for event in ours if event.release == release and event.kind != "promoted"]
    general = [event for event in ours if event.kind in ("reset", "rollback")]
    why = next((event.reason for event in (*own[-1:], *general)), "A later release took its place.")
    return Fate("ended", f"Release {release} is no longer tested or served. {why}")
