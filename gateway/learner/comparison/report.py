"""What a comparison found, as it is stored with its run."""

from typing import Literal

from msgspec import Struct

from gateway.llm.retirement import Retirement
from policies.search.comparison import Difference

Measure = Literal["quality", "preference", "agreement"]
"""By the route's scorer; by a judge, against the logged reply; or words shared with that reply."""
Prompt = Literal["served", "logged", "client", "optimized", "own"]


class Finding(Struct, frozen=True):
    """Requests that a model rejects as the client sends them."""

    change: str
    message: str
    requests: int
    made: bool
    """The comparison made the change itself. Otherwise those requests are left out."""


class Scorecard(Struct, kw_only=True):
    """One model under one prompt. The first of a report is today's model, as it is served."""

    model: str
    prompt: Prompt
    name: str = ""
    """Of a prompt of the team's own."""
    unchanged: bool = False
    """It is today's prompt, and so wasn't played."""
    variant: str | None = None
    text: str | None = None
    """The optimized prompt or the team's own, whole."""
    model_version: str | None = None
    ending: Retirement | None = None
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
        prompts = {"served": "as served", "logged": "as logged", "client": "with your prompt"}
        return self.name or f"{self.model} {prompts.get(self.prompt, 'with its optimized prompt')}"

    @property
    def fault_rate(self) -> float:
        return self.failed_checks / max(self.replies, 1)


class ComparisonReport(Struct, frozen=True):
    measure: Measure
    method: str
    queries: int
    requests_per_month: float
    entries: list[Scorecard]
    conclusion: str
    recommended: str | None
    """The model to move to, if the conclusion names one."""
    notes: list[str]
    usd: float
    """What was spent on it, its searches included."""
    baseline: str = ""
    passed: bool = False
    """Every candidate was shown to be as good, which is what `--check` asks."""
