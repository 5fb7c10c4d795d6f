"""Statistics that stay valid when they are looked at after every conversation.

Data arrives in strata: stretches of traffic during which the shares did not change.
Arms are compared only within a stratum, so neither a ramp nor drifting traffic can
pass for an effect. Everything is computed from counts, sums and sums of squares.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

# The mixture's variance. It makes the boundary tightest between a hundred and a few
# thousand conversations; far outside that range the cost is only logarithmic.
MIXTURE = 1.5


class Pairs(NamedTuple):
    """Sums over the values y that came with a predictor x."""

    size: int = 0
    x: float = 0.0
    y: float = 0.0
    xx: float = 0.0
    xy: float = 0.0
    yy: float = 0.0

    @property
    def scatter(self) -> tuple[float, float, float]:
        """xx, xy and yy around the means."""
        size, x, y, xx, xy, yy = self
        return xx - x * x / size, xy - x * y / size, yy - y * y / size


class Moments(Struct, frozen=True, gc=False):
    """The count, sum and sum of squares of one arm's values."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    pairs: Pairs = Pairs()

    @classmethod
    def of(cls, values: Sequence[float], predictors: Sequence[float] = ()) -> "Moments":
        """`predictors` are those of the first so many values."""
        rows = ((1, x, y, x * x, x * y, y * y) for x, y in zip(predictors, values, strict=False))
        return cls(len(values), sum(values), sum(y * y for y in values), pool(rows))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            pool((self.pairs, other.pairs)) if other.pairs.size else self.pairs,
        )

    def scaled(self, factor: float) -> "Moments":
        return Moments(self.count, self.total * factor, self.squares * factor**2)

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else 0.0

    @property
    def variance(self) -> float:
        """The variance with a 0 and a 1 added, so a short run of equal values proves nothing."""
        count = self.count + 2
        return (self.squares + 1) / count - ((self.total + 1) / count) ** 2


def pool(sums: Iterable[tuple[int, float, float, float, float, float]]) -> Pairs:
    return Pairs(*map(sum, zip(*sums, strict=True)))


Stratum = tuple[Moments, Moments]  # treated, control


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Contrast(Struct, frozen=True, gc=False):
    """Treated minus control, averaged over strata with weights w = n₁n₀ / (n₁ + n₀).

    These are the Mantel-Haenszel weights. The result is the inverse-propensity
    difference with each stratum's realized share in place of its nominal one.
    """

    treated: Moments = Moments()
    control: Moments = Moments()
    weight: float = 0.0  # Σ w
    score: float = 0.0  # Σ w (ȳ₁ - ȳ₀)
    treated_weight: float = 0.0  # Σ w² / n₁; the rest of Σ w is Σ w² / n₀

    @property
    def count(self) -> int:
        return self.treated.count + self.control.count

    @property
    def smaller_arm(self) -> int:
        return min(self.treated.count, self.control.count)

    @property
    def lift(self) -> float:
        return self.score / self.weight if self.weight else 0.0

    @property
    def variance(self) -> float:
        """The score's variance: Welch's or the pooled one, whichever is larger.

        Welch's alone is too small when a thin arm has not met the tail of a skewed
        distribution yet, and the pooled one when the thin arm is the noisier.
        """
        if not self.weight:
            return 0.0
        one, zero = self.treated.variance, self.control.variance
        welch = one * self.treated_weight + zero * (self.weight - self.treated_weight)
        pooled = (one * self.treated.count + zero * self.control.count) / self.count
        return max(welch, pooled * self.weight)

    @property
    def error(self) -> float:
        """The lift's standard error."""
        return math.sqrt(self.variance) / self.weight if self.weight else math.inf

    def z(self, against: float = 0.0) -> float:
        return (self.lift - against) / self.error

    def interval(self, alpha: float) -> Interval:
        """A confidence sequence: each end is ever wrong with chance `alpha` at most."""
        radius = boundary(self.variance, alpha) / self.weight if self.weight else math.inf
        return Interval(self.lift, max(-1.0, self.lift - radius), min(1.0, self.lift + radius))

    def log_odds_against(self, gain: float) -> float:
        """Wald's log likelihood ratio of no lift to a lift of `gain`."""
        return gain * (gain / 2 - self.lift) / self.error**2


def compare(strata: Iterable[Stratum]) -> Contrast:
    sums = list(_running_sums(strata))
    return _contrast(*sums[-1]) if sums else Contrast()


def worst_stretch(strata: Sequence[Stratum], *, at_least: int) -> Contrast:
    """The stretch ending now with the lowest z, and `at_least` values in each arm.

    Its z is the window-limited GLR form of the CUSUM: it needs no guess at the size
    of a drop, and a long good history does not delay it.
    """
    stretches = (_contrast(*sums) for sums in _running_sums(reversed(strata)))
    large = (each for each in stretches if each.smaller_arm >= at_least)
    return min(large, key=Contrast.z, default=Contrast())


def _running_sums(strata: Iterable[Stratum]) -> Iterator[tuple[float, ...]]:
    """The fields of the contrast so far. A stratum that lacks an arm says nothing of it."""
    n1 = total1 = squares1 = n0 = total0 = squares0 = weights = score = treated_weight = 0.0
    for one, zero in strata:
        if one.count and zero.count:
            weight = one.count * zero.count / (one.count + zero.count)
            n1, total1, squares1 = n1 + one.count, total1 + one.total, squares1 + one.squares
            n0, total0, squares0 = n0 + zero.count, total0 + zero.total, squares0 + zero.squares
            weights += weight
            score += weight * (one.total / one.count - zero.total / zero.count)
            treated_weight += weight**2 / one.count
            yield n1, total1, squares1, n0, total0, squares0, weights, score, treated_weight


def _contrast(*sums: float) -> Contrast:
    n1, total1, squares1, n0, total0, squares0, *weighted = sums
    return Contrast(
        Moments(int(n1), total1, squares1), Moments(int(n0), total0, squares0), *weighted
    )


def boundary(variance: float, alpha: float) -> float:
    """What a centred score ever exceeds with chance `alpha` at most, asymptotically.

    The one-sided normal mixture, √(2(V + m) log(1 + √((V + m) / m) / 2α)), of
    Waudby-Smith et al., "Time-uniform central limit theory".
    """
    spread = variance + MIXTURE
    return math.sqrt(2 * spread * math.log1p(math.sqrt(spread / MIXTURE) / (2 * alpha)))


def attempt_alpha(alpha: float, attempt: int) -> float:
    """The k-th attempt's share of the error, α / k(k + 1), which sums to α over all k."""
    return alpha / (attempt * (attempt + 1))


def weight_needed(gain: float, variance: float, alpha: float) -> float:
    """The Σ w at which a true `gain` meets the boundary, for values of this variance."""
    weight = 1.0
    for _ in range(40):  # a contraction: the boundary grows about as √weight
        weight = boundary(variance * weight, alpha) / gain
    return weight


def selection_bias(outcomes: Contrast, rates: Contrast) -> float:
    """The most lift that unequal feedback rates could fake (Lee's trimming bound).

    The arm that is rated more often has a share q of raters that the other lacks.
    At worst they all gave the treated arm a 1, or all gave the control arm a 0.
    The gap in rates is itself an estimate, so it is taken one standard error wider.
    """
    gap = abs(rates.lift) + rates.error
    extra = min(1.0, gap / max(rates.treated.mean, rates.control.mean, 1e-9))
    kept = max(1 - extra, 1e-9)
    if rates.lift > 0:
        mean = outcomes.treated.mean
        return mean - max(0.0, (mean - extra) / kept)
    mean = outcomes.control.mean
    return min(1.0, mean / kept) - mean
