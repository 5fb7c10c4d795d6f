"""Whether a model or a prompt is as good as today's, from their scores on the same queries."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

from msgspec import Struct

from policies.search.admission import MIN_PAIRS, Admission, error

MARGIN = 0.05
"""A candidate is as good once a loss this large is ruled out."""
ALPHA = 0.035
"""Under 5% with room to spare, for a team that runs it again with the queries it asks for."""
POWER = 0.9
"""The chance that an equal candidate passes on the queries that are asked for."""
MOST_NEEDED = 100_000

Standing = Literal["better", "as_good", "worse", "undecided"]


class Difference(Struct, frozen=True):
    """The candidate's mean less today's, with the interval that decides its standing."""

    queries: int
    today: float
    candidate: float
    low: float
    high: float
    standing: Standing
    needed: int | None = None
    """While undecided: about how many more queries would show an equal one to be as good."""

    @property
    def estimate(self) -> float:
        return self.candidate - self.today


def difference(pairs: Sequence[tuple[float, float]], candidates: int = 1) -> Difference:
    """`pairs` are (today's score, the candidate's).

    The interval is a paired one. With more than two `candidates` it widens, so that the
    chance of calling any that is `MARGIN` worse as good stays under `ALPHA`.
    """
    paired = Admission.of(pairs)
    gain = paired.after - paired.before
    spread = error(pairs) if pairs else 1
    radius = NormalDist().inv_cdf(1 - ALPHA / max(candidates, 2)) * spread
    facts = paired.pairs, paired.before, paired.after, max(-1, gain - radius), min(1, gain + radius)
    if paired.pairs < MIN_PAIRS:
        return Difference(*facts, "undecided", MIN_PAIRS - paired.pairs)
    if gain - radius > -MARGIN:
        return Difference(*facts, "better" if gain - radius > 0 else "as_good")
    if gain + radius < 0:
        return Difference(*facts, "worse")
    reach = radius + NormalDist().inv_cdf(POWER) * spread
    more = math.ceil(paired.pairs * max((reach / MARGIN) ** 2 - 1, 0.5))
    return Difference(*facts, "undecided", min(more, MOST_NEEDED))
