"""BudgetAPO's runs, and one run's report."""

from collections.abc import Sequence

from rich.console import RenderableType

from gateway.cli.terminal import Lines, facts, table
from gateway.views.figures import ago, dollars, gist, score
from gateway.views.upgrades import UpgradeView


def upgrades(views: Sequence[UpgradeView]) -> RenderableType:
    rows = [
        (
            v.run.id,
            ago(v.run.created_at),
            v.run.route,
            v.run.model_version or v.run.model,
            _verdict(v),
        )
        for v in views
    ]
    return table(("Run", "When", "Route", "Model", "Result"), rows, whole=("Run",))


def _verdict(view: UpgradeView) -> str:
    return view.report.conclusion if view.report else gist(view.run) or view.run.status


def upgrade(view: UpgradeView) -> Lines:
    calls = ", ".join(f"{view.calls(role):,} {role}" for role in ("subject", "writer", "judge"))
    run, report = view.run, view.report
    yield facts(
        [
            ("Run", run.id),
            ("Route", run.route),
            ("Model", run.model_version or run.model),
            ("Result", _verdict(view)),
            ("Calls", calls),
            ("Cost", dollars(report.usd) if report and report.usd else None),
        ]
    )
    if report is None:
        return
    if report.after is not None:
        fresh = f"{report.test_queries:,} unseen queries"
        yield f"From {score(report.before)} to {score(report.after)} on {fresh}."
    rows = [
        (c.variant, score(c.score), c.rows, c.spent, "kept" if c.kept else "", c.text)
        for c in report.candidates
    ]
    yield from ("", table(("Variant", "Score", "Rows", "Calls spent", "", "Text"), rows))
    yield from (f"Stopped by the checks: {reason}" for reason in report.refused)
