"""What a comparison found, as it is stored with its run, and the one thing that it recommends."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from policies.search.comparison import MARGIN, Difference

Measure = Literal["quality", "preference", "agreement"]
"""By the route's scorer; by a judge, against the logged reply; or words shared with that reply."""
Prompt = Literal["served", "client", "optimized"]


class Finding(Struct, frozen=True):
    """Requests that a model rejects as the client sends them."""

    change: str
    message: str
    requests: int
    made: bool
    """The comparison made the change itself. Otherwise those requests are left out."""


class Entry(Struct, kw_only=True):
    """One model under one prompt. The first of a report is today's model, as it is served."""

    model: str
    prompt: Prompt
    variant: str | None = None
    text: str | None = None
    """The optimized prompt, whole."""
    model_version: str | None = None
    replies: int = 0
    score: float | None = None
    difference: Difference | None = None
    usd_per_1000: float | None = None
    usd_per_month: float | None = None
    latency_ms: float | None = None
    """The median."""
    failed_checks: int = 0
    unanswered: int = 0
    """Queries that got no reply, other than by a rejection."""
    findings: list[Finding] = []
    error: str | None = None
    """Why it has no score."""
    worse: list[tuple[str, str, float]] = []
    """Today's replay or logged request, this entry's replay, and the loss. The worst first."""

    @property
    def label(self) -> str:
        prompts = {"served": "as served", "client": "with your prompt"}
        return f"{self.model} {prompts.get(self.prompt, 'with its optimized prompt')}"

    @property
    def fault_rate(self) -> float:
        return self.failed_checks / max(self.replies, 1)


class ComparisonReport(Struct, frozen=True):
    measure: Measure
    method: str
    queries: int
    requests_per_month: float
    entries: list[Entry]
    conclusion: str
    recommended: str | None
    """The model to move to, if the conclusion names one."""
    notes: list[str]
    usd: float
    baseline: str = ""


def recommend(measure: Measure, entries: Sequence[Entry]) -> tuple[str, str | None]:
    """The cheapest that is better, else the cheapest that is as good. In words, and by name."""
    today, *rest = entries
    judged = [(entry, entry.difference) for entry in rest if entry.difference]
    fit = [
        (entry, gap)
        for entry, gap in judged
        if gap.standing in ("better", "as_good") and not _obstacle(entry, today)
    ]
    if fit:
        entry, gap = min(fit, key=lambda pair: _rank(measure, *pair))
        changes = dict.fromkeys(finding.change for finding in entry.findings)
        first = f" Change the client first: {' '.join(changes)}" if changes else ""
        return f"{_advice(measure, entry, gap)}, {_cost(entry, today)}.{first}", entry.model
    for entry, gap in judged:
        if gap.standing in ("better", "as_good"):
            return (
                f"Don't move yet: {entry.label} scores well, but {_obstacle(entry, today)}.",
                None,
            )
    if undecided := [(gap.needed, entry.label) for entry, gap in judged if gap.needed]:
        more, label = min(undecided)
        return f"Too close to call: about {more:,} more queries would settle {label}.", None
    if judged and measure == "agreement":
        return (
            "No candidate answers as today's model does. A judge could say which is better.",
            None,
        )
    if judged:
        return f"Stay on {today.model} for now: no candidate is as good.", None
    causes = dict.fromkeys(entry.error for entry in entries if entry.error)
    return f"Nothing could be compared: {'; '.join(causes)}.", None


def _obstacle(entry: Entry, today: Entry) -> str | None:
    if blocking := [finding for finding in entry.findings if not finding.made]:
        return f"it rejected {sum(finding.requests for finding in blocking):,} of the requests"
    if entry.error:
        return f"it stopped answering: {entry.error}"
    if entry.unanswered > today.unanswered + MARGIN * (entry.replies + entry.unanswered):
        return f"it gave no reply to {entry.unanswered:,} of the requests"
    if entry.fault_rate > today.fault_rate + MARGIN:
        return f"{entry.failed_checks:,} of its replies failed a check"
    return None


def _rank(measure: Measure, entry: Entry, gap: Difference) -> tuple[object, ...]:
    better = gap.standing == "better" and measure != "agreement"
    return not better, entry.usd_per_1000 is None, entry.usd_per_1000 or 0, -gap.estimate


def _advice(measure: Measure, entry: Entry, gap: Difference) -> str:
    if measure == "agreement":
        return f"Try {entry.label}: it agrees with the logged replies as well as today's model does"
    verdict = (
        "better" if gap.standing == "better" else f"as good, to within {100 * MARGIN:g} points"
    )
    whose = "the judge finds it" if measure == "preference" else "it is"
    return f"Move to {entry.label}: {whose} {verdict}"


def _cost(entry: Entry, today: Entry) -> str:
    if entry.usd_per_1000 is None:
        return "and its cost is unknown"
    old = "" if today.usd_per_1000 is None else f" against ${today.usd_per_1000:,.2f}"
    return f"at ${entry.usd_per_1000:,.2f} for 1,000 requests{old}"
