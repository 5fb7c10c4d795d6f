"""A comparison of models or prompts, and what one would cost."""

from collections.abc import Sequence

from gateway.cli.reports.changes import marked
from gateway.cli.reports.upgrades import side_by_side
from gateway.cli.terminal import Lines, facts, heading, plain, table
from gateway.learner.comparison.planning import Estimate
from gateway.learner.comparison.report import ComparisonReport, Scorecard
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
    yield from (plain(report.conclusion, "bold"), "")
    measure, graded = report.measure.capitalize(), report.measure != "agreement"
    yield f"{measure} on {report.queries:,} unseen queries of {view.run.route}: {report.method}."
    columns = ("", measure, *["Against today, in points"] * graded, "1,000 requests", "A month")
    rows = (_row(entry, graded=graded) for entry in report.entries)
    yield from ("", table((*columns, "Median ms", "Failed checks"), rows))
    yield from _against_cost(report)
    yield ""
    for entry in report.entries:
        if entry.prompt != "optimized":
            for finding in entry.findings:
                rejected = counted(finding.requests, "request")
                yield f"{entry.model} can't take {rejected}. {finding.change} ({finding.message})"
        if entry.error:
            yield f"{entry.label} has no score: {entry.error}."
    yield from report.notes
    yield f"The comparison cost {dollars(report.usd)}." if report.usd else "No call had a price."
    for label, cases in view.worse.items():
        verb = "Further from the log" if report.measure == "agreement" else "Worse"
        yield from side_by_side(f"{verb} under {label}", cases)
    for entry in report.entries:
        if entry.text and entry.prompt == "optimized":
            yield from (heading(f"The optimized prompt for {entry.model}"), entry.text)
        elif entry.text and not entry.unchanged:
            yield from (heading(f"How {entry.label} was read"), marked(report.baseline, entry.text))


def _row(entry: Scorecard, *, graded: bool) -> tuple[str, ...]:
    gap = entry.difference
    against = gap and f"{points(gap.estimate)} ({points(gap.low)} to {points(gap.high)})"
    return (
        entry.label,
        score(entry.score),
        *[against or UNKNOWN] * graded,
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
            ("price", "unknown" if found.usd is None else f"at most {dollars(found.usd)}"),
            ("no price for", ", ".join(found.unpriced)),
            ("no answer from", "; ".join(found.failed.values())),
            ("free today", f"{found.calls_free_today:,} calls"),
            ("optimizing needs", found.unsearched),
            ("still needs", found.obstacle),
        ]
    )
    yield from ("", f"Pricing it took a few calls, for {dollars(found.spent_usd)}.")


def starting(found: Estimate) -> str:
    price = "" if found.usd is None else f" and {dollars(found.usd)}"
    lack = f" Optimizing needs {found.unsearched}." if found.unsearched else ""
    return (
        f"Comparing on {found.queries:,} queries, for at most {found.calls:,} calls{price}.{lack}"
    )
