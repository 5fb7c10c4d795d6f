"""Whether a release did well enough on paired replays to deserve a live test.

This gate only saves live traffic from hopeless releases. It is looked at more than once and its
queries are a selected sample, so it promises no error rate: the live test does.
"""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

MIN_PAIRS = 8
MAX_PAIRS = 96
ADMIT_AT = 1.645
CLEAR_AT = 3.0


class Admission(Struct, frozen=True):
    """Mean outcomes on the same queries, without the release and with it."""

    pairs: int
    before: float
    after: float
    z: float
    error: float = 1.0

    @classmethod
    def of(cls, pairs: Sequence[tuple[float, float]]) -> "Admission":
        """A paired z, whose variance has one more pair that went wholly the other way.

        Without that pair, a few identical differences would look like certainty.
        """
        if not pairs:
            return cls(0, 0.0, 0.0, 0.0)
        n = len(pairs)
        before, after = (statistics.fmean(side) for side in zip(*pairs, strict=True))
        scatter = sum((b - a - (after - before)) ** 2 for a, b in pairs)
        scale = max(abs(b - a) for a, b in pairs) or 1.0
        error = math.sqrt(scatter + scale**2) / n
        return cls(n, before, after, (after - before) / error, error)

    @property
    def interval(self) -> tuple[float, float]:
        """For the gain, at 95%. It is too narrow for a test that stopped as soon as it settled."""
        gain, margin = self.after - self.before, 1.96 * self.error
        return max(-1.0, gain - margin), min(1.0, gain + margin)

    @property
    def admitted(self) -> bool:
        return self.pairs >= MIN_PAIRS and self.z >= ADMIT_AT

    @property
    def refuted(self) -> bool:
        return self.pairs >= MIN_PAIRS and self.z <= -ADMIT_AT

    @property
    def settled(self) -> bool:
        """More replays are unlikely to change the verdict."""
        return self.refuted or (self.pairs >= MIN_PAIRS and self.z >= CLEAR_AT)

    def __str__(self) -> str:
        return f"{self.after:.2f} against {self.before:.2f} on {self.pairs} unseen queries"
