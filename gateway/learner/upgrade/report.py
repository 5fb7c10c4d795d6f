"""What a BudgetAPO run found, as it is stored with the run and shown to people."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["not_started", "stopped", "nothing_better", "not_confirmed", "admitted"]


class ScoredPrompt(Struct, frozen=True):
    """A prompt that was scored. The baseline's `text` is empty."""

    variant: str
    text: str
    role: Literal["baseline", "old", "written"]
    score: float
    rows: int
    """The rows behind `score`. They differ from one candidate to the next."""
    spent: int
    """The run's subject calls when this candidate was last scored."""
    kept: bool


class UpgradeReport(Struct, frozen=True):
    """`before` and `after` are the rival's and the winner's scores on fresh queries.

    They are None until that test has run. The search's own scores flatter its winner.
    """

    verdict: Verdict
    conclusion: str
    reason: str
    old_version: str | None
    new_version: str | None
    optimizer: str
    budget: int
    scorer: str = ""
    baseline: str = ""
    prompt: str | None = None
    """The winner as a whole system prompt: the baseline, if nothing beat it."""
    candidates: list[ScoredPrompt] = []
    refused: list[str] = []
    """Why the checks stopped each of the writer's other candidates."""
    release: int | None = None
    test_run: str | None = None
    """The `admit` run, which has the calls of the test on fresh queries."""
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None
    """The 95% interval for `after` less `before` that decided the verdict."""
    test_queries: int = 0
    usd: float = 0.0
    """What the search and the test cost, where prices are known."""
