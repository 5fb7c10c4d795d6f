"""BudgetAPO's runs, and one run's report."""

from collections.abc import Sequence

from gateway.cli.reports.changes import marked
from gateway.cli.terminal import Lines, facts, heading, table
from gateway.store.learning.events import Event
from gateway.views.cases import Changed
from gateway.views.figures import ago, dollars, excerpt, gist, points, score
from gateway.views.upgrades import UpgradeView

SHOWN = 5


def upgrades(views: Sequence[UpgradeView], changes: Sequence[Event]) -> Lines:
    rows = [
        (
            v.run.id,
            ago(v.run.created_at),
            v.occasion,
            v.run.route,
            v.run.model_version or v.run.model,
            _verdict(v),
        )
        for v in views
    ]
    if rows:
        yield table(("Run", "When", "Kind", "Route", "Model", "Result"), rows, whole=("Run",))
    else:
        yield "BudgetAPO has not run yet."
    if changes:
        yield heading("Changes that started no run")
        yield facts((ago(each.created_at), f"{each.route}: {each.reason}") for each in changes)


def _verdict(view: UpgradeView) -> str:
    if view.fate:
        return view.fate.text
    return view.report.conclusion if view.report else gist(view.run) or view.run.status


def upgrade(view: UpgradeView) -> Lines:
    calls = ", ".join(f"{view.calls(role):,} {role}" for role in ("subject", "writer", "judge"))
    run, report = view.run, view.report
    yield facts(
        [
            ("Run", run.id),
            ("Kind", view.occasion),
            ("Route", run.route),
            ("Model", run.model_version or run.model),
            ("Result", _verdict(view)),
            *((each.label, f"{score(each.mean)} ({each.note})") for each in view.levels.known),
            ("Users now", view.now),
            ("Calls", calls),
            ("Cost", report and (dollars(report.usd) if report.usd else "no known price")),
            ("Scorer", report and report.scorer),
        ]
    )
    if report is None:
        return
    rows = [
        (c.variant, score(c.score), c.rows, c.spent, "kept" if c.kept else "", _ending(c.text))
        for c in report.candidates
    ]
    yield from ("", table(("Variant", "Score", "Rows", "Calls spent", "", "Ends with"), rows))
    yield from (f"Stopped by the checks: {reason}" for reason in report.refused)
    if report.prompt not in (None, report.baseline):
        yield from (heading("What the winner changes"), marked(report.baseline, report.prompt))
    yield from side_by_side("Fixed", view.fixed)
    yield from side_by_side("Broken", view.broken)
    if report.after is not None and report.before is not None:
        gain = f"{points(report.after - report.before)} points"
        if report.interval:
            gain += " (95% interval {} to {})".format(*map(points, report.interval))
        fresh = f"{report.test_queries:,} unseen queries"
        yield f"\nFrom {score(report.before)} to {score(report.after)} on {fresh}: {gain}."


def side_by_side(title: str, cases: Sequence[Changed]) -> Lines:
    if cases:
        rows = [map(excerpt, (c.query, c.reference, c.before, c.after)) for c in cases[:SHOWN]]
        yield heading(f"{title}: {len(cases):,}")
        yield table(("Query", "Reference", "Before", "After"), map(list, rows))


def _ending(text: str) -> str:
    """A child differs from its parent at the end."""
    return excerpt(text[::-1], 120)[::-1]
