"""The console's charts: a route's outcomes, an upgrade's search, and models against their cost."""

from types import MappingProxyType

from gateway.console.charts import (
    Chart,
    Mark,
    MarkKind,
    Point,
    Series,
    Tone,
    number_axis,
    outcome_axis,
    time_axis,
)
from gateway.learner.comparison.report import ComparisonReport
from gateway.learner.upgrade.report import UpgradeReport
from gateway.views import figures
from gateway.views.route.timeline import Average, Timeline

_GROUPS: MappingProxyType[str, tuple[str, Tone]] = MappingProxyType(
    {
        "served": ("Served", "accent"),
        "tested": ("Under test", "trial"),
        "holdout": ("Holdout", "neutral"),
        "unassigned": ("Baseline, in no test", "faint"),
    }
)
_PROMPTS: MappingProxyType[str, tuple[str, Tone]] = MappingProxyType(
    {
        "served": ("Today, as served", "neutral"),
        "logged": ("Today, as logged", "neutral"),
        "own": ("Your edited prompt", "accent"),
        "client": ("Your prompt", "trial"),
        "optimized": ("Optimized prompt", "accent"),
    }
)
_MARKS: MappingProxyType[str, MarkKind] = MappingProxyType(
    {"promoted": "release", "pin": "release", "upgrade": "model"}
)


def outcomes(timeline: Timeline) -> Chart | None:
    series = [
        Series(name, tone, "line", [_point(name, average) for average in timeline.groups[group]])
        for group, (name, tone) in _GROUPS.items()
        if group in timeline.groups
    ]
    if not series:
        return None
    latest = "; ".join(f"{each.name}, lately {figures.score(each.points[-1].y)}" for each in series)
    return Chart(
        f"Mean outcome over time. {latest}.",
        time_axis(timeline.start, timeline.end),
        outcome_axis([point.y for each in series for point in each.points]),
        series,
        [
            Mark(event.created_at, event.reason, _MARKS.get(event.kind, "withdrawal"))
            for event in timeline.milestones
        ],
    )


def _point(name: str, average: Average) -> Point:
    over = figures.counted(average.outcomes, "outcome")
    label = f"{name}: {average.mean:.2f} over {over}, around {figures.moment(average.at)}"
    return Point(average.at, average.mean, label, average.margin, average.era)


def search(report: UpgradeReport | None) -> Chart | None:
    if report is None or not report.candidates:
        return None
    scored = sorted(report.candidates, key=lambda candidate: candidate.spent)
    dots = [
        Point(c.spent, c.score, f"{c.variant}: {c.score:.2f} on {figures.counted(c.rows, 'row')}")
        for c in scored
    ]
    # The best is whichever the search kept: a higher score on a few rows may have lost its race.
    winner = next((c for c in reversed(report.candidates) if c.kept), scored[0])
    best: list[Point] = []
    for c in (c for c in scored if c.kept or c.role == "baseline"):
        if (best[-1].y if best else 0) <= c.score <= winner.score:
            best.append(Point(0 if c.role == "baseline" and not best else c.spent, c.score))
    best.append(Point(scored[-1].spent, winner.score))
    return Chart(
        f"Each candidate's score. The best went from {best[0].y:.2f} to {best[-1].y:.2f}.",
        number_axis(0, max(report.budget, scored[-1].spent), figures.count, least=1),
        outcome_axis([dot.y for dot in dots]),
        [
            Series("Running best", "accent", "steps", best),
            Series("Candidate", "neutral", "dots", dots),
        ],
    )


def _price(usd: float) -> str:
    return f"${usd:g}" if 0 < usd < 0.1 else figures.dollars(usd)


def against_cost(report: ComparisonReport | None) -> tuple[Chart, str] | None:
    """The chart and its caption. Unless two entries have a price, time stands for cost."""
    scored = [entry for entry in report.entries if entry.score is not None] if report else []
    if report is None or len(scored) < 2:
        return None
    priced = sum(entry.usd_per_1000 is not None for entry in scored) > 1
    points: dict[str, list[Point]] = {prompt: [] for prompt in _PROMPTS}
    for entry in scored:
        if (cost := entry.usd_per_1000 if priced else entry.latency_ms) is not None:
            gap = entry.difference
            # A preference of p is a difference of 2p - 1.
            margin = (
                (gap.high - gap.low) / (4 if report.measure == "preference" else 2) if gap else 0
            )
            label = f"{entry.label}: {figures.score(entry.score)}"
            points[entry.prompt].append(
                Point(cost, entry.score or 0, label, margin, tag=entry.model)
            )
    drawn = [point for each in points.values() for point in each]
    most = 1.15 * max((point.x for point in drawn), default=0)
    chart = Chart(
        "; ".join(point.label for point in drawn),
        number_axis(0, most, _price if priced else figures.count, 0.001 if priced else 1),
        outcome_axis([point.y + side * point.margin for point in drawn for side in (-1, 1)]),
        [Series(*_PROMPTS[prompt], "dots", each) for prompt, each in points.items()],
    )
    across = (
        "Dollars for 1,000 requests" if priced else "Median milliseconds, as prices are unknown"
    )
    return chart, f"{across}. Bars are the intervals against today."
