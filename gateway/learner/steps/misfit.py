"""Noticing that a scorer which Causeway picked is failing replies that are right."""

from collections.abc import Iterable
from statistics import fmean

from gateway.errors import CausewayError
from gateway.llm.cases import Case
from gateway.store.learning.replays import Replay
from policies.variants.tree import BASELINE
from reward.scorers import contains

FEWEST = 8
NEAR_ZERO = 0.15
PLAINLY = 0.5
"""The share of replies that hold their reference."""


class Misfit:
    """Goes by the baseline's first replays, so that it stops a job before the budget is spent."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[float, float]] = {}

    def check(self, played: Iterable[tuple[Case, Replay]]) -> None:
        if len(self._seen) >= FEWEST:
            return
        held = None
        for case, replay in played:
            if replay.variant == BASELINE and replay.outcome is not None and case.reference:
                holds = contains(replay.reply, case.reference)
                self._seen[case.id] = replay.outcome, holds
                held = (case, replay) if holds > replay.outcome else held
        if len(self._seen) < FEWEST or held is None:
            return
        score, holding = map(fmean, zip(*self._seen.values(), strict=True))
        if score <= NEAR_ZERO and holding >= PLAINLY:
            (case, replay), scorer = held, held[1].scorer.partition(":")[0]
            raise CausewayError(
                f"the baseline scores {score:.0%} by {scorer}, though {holding:.0%} of its replies "
                f"hold the answer, as {replay.reply!r:.120} holds {case.reference!r:.60}: pass "
                f"--score choice to accept those, or --score {scorer} to teach it the exact form"
            )
