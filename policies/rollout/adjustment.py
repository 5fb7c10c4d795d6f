"""Taking noise out of a comparison with a predictor of each outcome (a control variate).

An outcome y becomes y - β(x - x̄). That leaves the expected difference between arms as it is,
whatever β and however poor the predictor x, and it cuts the variance by up to their squared
correlation. The two uses differ in what x̄ is the mean of.
"""

from collections.abc import Iterable, Sequence

from policies.rollout.sequential import Moments, Pairs, Stratum, pool

FEWEST_PAIRS = 10  # before a slope is believed at all
STEEPEST = 2.0


def by_forecast(strata: list[Stratum]) -> list[Stratum]:
    """Adjust by a forecast that was fixed before the draw (CUPED).

    The draw can't have moved it, so x̄ is the mean of both arms. Each arm's slope counts by its
    part in the difference's variance, which is the other arm's share of the traffic.
    """
    one, zero = _pooled(a for a, _ in strata), _pooled(b for _, b in strata)
    count = one.size + zero.size
    if not count or not (beta := (zero.size * slope(one) + one.size * slope(zero)) / count):
        return strata
    adjusted = []
    for treated, control in strata:
        a, b = treated.pairs, control.pairs
        centre = (a.x + b.x) / (a.size + b.size or 1)
        adjusted.append((_shifted(treated, beta, centre), _shifted(control, beta, centre)))
    return adjusted


def by_judge(rated: Sequence[Stratum], judged: Sequence[Stratum]) -> list[Stratum]:
    """Adjust people's ratings by the judge's scores (prediction-powered inference).

    The judge may favour one arm, so x̄ is its mean over all that it scored in that arm alone.
    Its bias in each arm then cancels.
    """
    treated = _corrected([one for one, _ in rated], [one for one, _ in judged])
    control = _corrected([zero for _, zero in rated], [zero for _, zero in judged])
    return list(zip(treated, control, strict=True))


def slope(pairs: Pairs) -> float:
    """The regression of y on x, shrunk to zero as far as chance could explain it."""
    if pairs.size < FEWEST_PAIRS:
        return 0.0
    xx, xy, yy = pairs.scatter
    if xy <= 1e-9 or xx <= 1e-9:
        return 0.0
    by_chance = (xx * (yy + 0.5) / xy**2 - 1) / (pairs.size - 2)  # 1 / t²
    return min(STEEPEST, xy / xx * max(0.0, 1 - by_chance))


def _corrected(rated: list[Moments], judged: list[Moments]) -> list[Moments]:
    """One arm's strata. x̄ is itself a sample's, so the rated share of the saving is given back."""
    pairs = _pooled(rated)
    if not (beta := slope(pairs)):
        return rated
    xx, xy, _ = pairs.scatter
    saved = (2 * beta * xy - beta**2 * xx) / pairs.size
    return [
        _shifted(people, beta, judge.mean)
        + Moments(squares=saved * people.pairs.size**2 / (judge.count or 1))
        for people, judge in zip(rated, judged, strict=True)
    ]


def _shifted(values: Moments, beta: float, centre: float) -> Moments:
    """The moments of y - β(x - centre). A value that came with no x stays as it is."""
    p = values.pairs
    x = p.x - p.size * centre
    xx = p.xx - centre * (p.x + x)
    xy = p.xy - centre * p.y
    return Moments(
        values.count, values.total - beta * x, values.squares - 2 * beta * xy + beta**2 * xx
    )


def _pooled(arm: Iterable[Moments]) -> Pairs:
    return pool(values.pairs for values in arm)
