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
from gateway.views.figures import percent, score
from gateway.views.levels import Levels, levels, winner_of
from gateway.views.route.serving import Serving, serving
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


def upgrade_view(store: Store, config: Config, run_id: str) -> UpgradeView:
    """With the unseen queries that the winner fixed and broke."""
    view = _outline(store, config, run_id)
    if not (view.report and view.test):
        return view
    winner = winner_of(view.report)
    tested = replays.of_run(store, view.test.id)
    rival = (each for each in tested if each.variant != winner)
    cases = changed(store, rival, (each for each in tested if each.variant == winner))
    fixed, broken = [c for c in cases[::-1] if c.gain > 0], [c for c in cases if c.gain < 0]
    return msgspec.structs.replace(view, fixed=fixed, broken=broken)


def _outline(store: Store, config: Config, run_id: str) -> UpgradeView:
    run = runs.load(store, run_id)
    if run.kind != "budgetapo":
        raise NotFound(f"run {run_id!r} is a {run.kind} run, and not an upgrade")
    report = msgspec.convert(run.result, UpgradeReport | None)
    test = runs.load(store, report.test_run) if report and report.test_run else None
    experiment = _in_use(store, run.route)
    today = serving(store, config, experiment) if experiment else None
    elsewhere = experiment.model if experiment and experiment.model != run.model else None
    found = levels(store, run, report) if report else Levels()
    fate = None
    if report and report.verdict == "admitted" and report.release:
        fate = _fate(store, run, report.release, None if elsewhere else today)
    now = ""
    if elsewhere:
        now = f"The application asks for {elsewhere}, so nobody gets {run.model}."
    elif experiment and today:
        now = _now(today, found if experiment.since <= run.created_at else Levels())
    return UpgradeView(
        msgspec.structs.replace(run, result=None, checkpoint=None),
        report,
        test,
        fate,
        "upgrade" if run.reason else "rehearsal" if run.params.get("source") else "search",
        found,
        now,
    )


def _in_use(store: Store, route: str) -> experiments.Experiment | None:
    return experiments.current(store, route) if experiments.find(store, route) else None


def _now(today: Serving, measured: Levels) -> str:
    """A score is given only for the very prompt that was measured."""
    shares = {each.variant_id: today.share(each.variant_id) for each in today.portions}
    scores = {each.variant: each.mean for each in measured.known}
    parts = (
        f"{percent(share)} get {'the baseline' if id == BASELINE else id}"
        + (f", which scored {score(scores[id])}" if id in scores else "")
        for id, share in sorted(shares.items(), key=lambda each: -each[1])
    )
    said = [f"{'; '.join(parts)}."]
    if measured.old:
        said.append(f"On the old model they got {score(measured.old.mean)}.")
    return " ".join([*said, today.why_baseline] if list(shares) == [BASELINE] else said)


def recent_upgrades(store: Store, config: Config, route: str | None = None) -> list[UpgradeView]:
    return [_outline(store, config, id) for id in pages.upgrade_runs(store, route, LISTED)]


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
