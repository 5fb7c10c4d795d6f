"""Whether a release deserves a live test: it does if the interval for its gain is above zero.

This only saves live traffic from hopeless releases. Its queries are a selected sample, and a route
may ask many times, so the live test is what bounds the error.
"""

import math
import statistics
from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

MIN_PAIRS, MAX_PAIRS = 6, 96
EARLY, FINAL = 3.0, 2.0
"""Standard errors on each side, before the last look and at it. Together they cover 95%."""
WENT_WELL, LOSS = 12, 1.5
"""Pairs whose logged reply went well that an early stop needs, and the standard errors of loss on
them that bar a release whatever it gains elsewhere."""

Pair = tuple[float, float]
"""The outcomes of one query, without the release and with it."""


class Admission(Struct, frozen=True):
    """Mean outcomes on unseen queries, without the release and with it, and the gain's interval."""

    pairs: int = 0
    before: float = 0.0
    after: float = 0.0
    low: float = -1.0
    high: float = 1.0
    breaks: bool = False
    """It does clearly worse where the work used to get done."""
    recurring: bool = False
    """The queries weren't unseen, but the few that the route keeps getting."""

    @classmethod
    def of(cls, pairs: Sequence[Pair], errors: float = FINAL) -> "Admission":
        """Too few pairs rule nothing out. The rest widen as Student's t does, to first order."""
        if not (n := len(pairs)):
            return cls()
        before, after = (statistics.fmean(side) for side in zip(*pairs, strict=True))
        if n < MIN_PAIRS:
            return cls(n, before, after)
        gain, margin = after - before, errors * (1 + (errors**2 + 1) / (4 * n)) * error(pairs)
        return cls(n, before, after, max(-1.0, gain - margin), min(1.0, gain + margin))

    @property
    def admitted(self) -> bool:
        return self.low > 0 and not self.breaks

    def reversed(self) -> "Admission":
        return Admission(self.pairs, self.after, self.before, -self.high, -self.low)

    def __str__(self) -> str:
        queries = "recurring queries" if self.recurring else "unseen queries"
        scores = f"{self.after:.2f} against {self.before:.2f} on {self.pairs} {queries}"
        but = ", but worse on requests that had gone well" if self.breaks else ""
        return f"{scores} (a gain of {self.low:+.2f} to {self.high:+.2f}){but}"


def decide(batches: Iterable[Sequence[tuple[Pair, bool]]], *, early: bool = True) -> Admission:
    """Draw batches until the answer is clear, or half are spent with no gain, or they run out.

    An early stop keeps the wider interval that allowed it (Haybittle and Peto's boundary). Each
    pair says whether it was picked for having gone well. Failures are commoner here than in the
    traffic, so mending them could otherwise hide a prompt that turns people away.
    """
    pairs, well = list[Pair](), list[Pair]()
    for batch in batches:
        pairs += (pair for pair, _ in batch)
        well += (pair for pair, went_well in batch if went_well)
        result = Admission.of(pairs, EARLY)
        won = result.admitted and not 0 < len(well) < WENT_WELL
        futile = len(pairs) >= MAX_PAIRS / 2 and result.after <= result.before
        if early and len(pairs) < MAX_PAIRS and (won or result.high < 0 or futile):
            break
    else:
        result = Admission.of(pairs)
    breaks = bool(well) and statistics.fmean(a - b for a, b in well) > LOSS * error(well)
    return structs.replace(result, breaks=breaks)


def error(pairs: Sequence[Pair]) -> float:
    """The standard error of the mean gain, with one more pair that went wholly the other way.

    Without that pair, a few identical differences would look like certainty.
    """
    gains = [after - before for before, after in pairs]
    scale = max(map(abs, gains)) or 1.0
    return math.sqrt(len(gains) * statistics.pvariance(gains) + scale**2) / len(gains)
