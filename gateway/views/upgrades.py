"""BudgetAPO's runs, each with its report."""

import msgspec
from msgspec import Struct

from gateway.errors import NotFound
from gateway.learner.upgrade.report import UpgradeReport
from gateway.store.learning import replays, runs
from gateway.store.learning.runs import Run
from gateway.store.log import pages
from gateway.store.protocol import Store
from gateway.views.cases import Changed, changed

LISTED = 50


class UpgradeView(Struct, frozen=True):
    run: Run
    report: UpgradeReport | None
    """None until the search ends, and if its learner crashed."""
    test: Run | None = None
    """The run that tried the winner on fresh queries."""
    fixed: list[Changed] = []
    broken: list[Changed] = []

    def calls(self, role: str) -> int:
        return sum(getattr(run, f"{role}_calls") for run in (self.run, self.test) if run)


def upgrade_view(store: Store, run_id: str) -> UpgradeView:
    """With the unseen queries that the winner fixed and broke."""
    view = _outline(store, run_id)
    if not (view.report and view.test):
        return view
    winner = next(each.variant for each in view.report.candidates if each.kept)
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
    return UpgradeView(msgspec.structs.replace(run, result=None, checkpoint=None), report, test)


def recent_upgrades(store: Store, route: str | None = None) -> list[UpgradeView]:
    return [_outline(store, run_id) for run_id in pages.upgrade_runs(store, route, LISTED)]
