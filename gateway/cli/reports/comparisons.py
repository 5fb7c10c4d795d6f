"""A comparison of models, and what one would cost."""

from collections.abc import Sequence

from gateway.cli.reports.upgrades import side_by_side
from gateway.cli.terminal import Lines, facts, heading, plain, table
from gateway.learner.comparison.planning import Estimate
from gateway.learner.comparison.report import ComparisonReport, Entry
from gateway.views.comparisons import ComparisonView
from gateway.views.figures import UNKNOWN, ago, count, counted, dollars, gist, points, score

WIDTH = 40


def listing(views: Sequence[ComparisonView]) -> Lines:
    if views:
        rows = [
            (
                v.run.id,
                ago(v.run.created_at),
                v.run.route,
                v.report.conclusion if v.report else gist(v.run),
            )
            for v in views
        ]
        yield heading("Comparisons")
        yield table(("Run", "When", "Route", "Result"), rows, whole=("Run",))


def comparison(view: ComparisonView) -> Lines:
    if (report := view.report) is None:
        yield gist(view.run) or "It is waiting for a learner."
        return
    measure = report.measure.capitalize()
    yield f"{measure} on {report.queries:,} unseen queries of {view.run.route}: {report.method}."
    columns = ("Model", measure, "Against today, in points", "1,000 requests", "A month")
    yield from ("", table((*columns, "Median ms", "Failed checks"), map(_row, report.entries)))
    yield from _against_cost(report)
    yield ""
    for entry in report.entries:
        if entry.prompt != "optimized":
            for finding in entry.findings:
                rejected = counted(finding.requests, "request")
                yield f"{entry.model} rejected {rejected}. {finding.change} ({finding.message})"
        if entry.error:
            yield f"{entry.label} has no score: {entry.error}."
    yield from report.notes
    for entry in report.entries:
        if entry.text:
            yield from (heading(f"The optimized prompt for {entry.model}"), entry.text)
    for label, cases in view.worse.items():
        verb = "Further from the log" if report.measure == "agreement" else "Worse"
        yield from side_by_side(f"{verb} under {label}", cases)
    yield plain(f"\n{report.conclusion}", "bold")


def _row(entry: Entry) -> tuple[str, ...]:
    gap = entry.difference
    return (
        entry.label,
        score(entry.score),
        f"{points(gap.estimate)} ({points(gap.low)} to {points(gap.high)})" if gap else UNKNOWN,
        *(
            UNKNOWN if usd is None else dollars(usd)
            for usd in (entry.usd_per_1000, entry.usd_per_month)
        ),
        count(entry.latency_ms),
        f"{entry.failed_checks:,} of {entry.replies:,}",
    )


def _against_cost(report: ComparisonReport) -> Lines:
    """Each score on a line from 0 to 1, the cheapest model first."""
    priced = sorted(
        (entry.usd_per_1000, entry.score, entry.label)
        for entry in report.entries
        if entry.usd_per_1000 is not None and entry.score is not None
    )
    if len(priced) > 1:
        yield heading(f"{report.measure.capitalize()}, from 0 to 1, against cost")
        yield facts(
            (dollars(usd), f"{'●'.rjust(round(WIDTH * mean) + 1, '─').ljust(WIDTH + 1)}│ {label}")
            for usd, mean, label in priced
        )


def estimate(found: Estimate) -> Lines:
    yield facts(
        [
            ("models", ", ".join(found.models)),
            ("measure", found.measure),
            ("queries", found.queries),
            ("subject calls", f"at most {found.subject_calls:,}"),
            ("writer calls", f"about {found.writer_calls:,}" if found.writer_calls else None),
            ("judge calls", f"about {found.judge_calls:,}" if found.judge_calls else None),
            ("price", "unknown" if found.usd is None else f"about {dollars(found.usd)}"),
            ("no price for", ", ".join(found.unpriced)),
            ("free today", f"{found.calls_free_today:,} calls"),
            ("optimizing needs", found.unsearched),
            ("still needs", found.obstacle),
        ]
    )
    yield from ("", "No call was made.")
