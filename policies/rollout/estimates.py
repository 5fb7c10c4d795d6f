"""A release's lift as it is shown, and how long the next decision should take."""

import math
from typing import Literal

from msgspec import Struct

from policies.rollout.exploration import FEWEST_TO_LEAD, LEAD
from policies.rollout.lifecycle import Limits, Rollout
from policies.rollout.livetest import LiveTest
from policies.rollout.people import REAL_LOSS
from policies.rollout.sequential import Contrast, compare, weight_needed
from policies.rollout.tallies import OUTCOME, Group, Tallies

SMALL_GAIN = 0.03  # what a forecast assumes until the data says more
WORST_VARIANCE = 0.25


class Lift(Struct, frozen=True):
    """A release's lift, with the interval that decides: above zero promotes, below withdraws."""

    release: int
    against: int | Literal["baseline"]
    estimate: float
    low: float
    high: float
    scored: int
    mean: float
    control_mean: float


def lift(test: LiveTest | None, control: int | None, tallies: Tallies) -> Lift | None:
    """None until both arms have a score."""
    return _lift(test, control, _result(test, control, tallies)) if test else None


def rated_lift(test: LiveTest | None, control: int | None, tallies: Tallies) -> Lift | None:
    """The same in people's terms, on a route where a judge decides."""
    if test is None:
        return None
    return _lift(test, control, compare(tallies.since(test.since).people(test.release, control)))


def _lift(test: LiveTest, control: int | None, result: Contrast) -> Lift | None:
    if not result.weight:
        return None
    estimate, low, high = result.interval(test.alpha)
    means = result.treated.mean, result.control.mean
    return Lift(test.release, control or "baseline", estimate, low, high, result.count, *means)


def ratings_to_clear(test: LiveTest, control: int | None, tallies: Tallies, limits: Limits) -> int:
    """On a judged route: how many more would rule out a real loss, if people find no difference."""
    ratings = compare(tallies.since(test.since).people(test.release, control))
    needed = weight_needed(-REAL_LOSS + max(ratings.lift, 0), _variance(ratings), test.alpha)
    return math.ceil(_left(needed, ratings.weight) / (limits.ceiling * (1 - limits.ceiling) or 1))


def days_to_decision(rollout: Rollout, tallies: Tallies, limits: Limits) -> float | None:
    """At the present feedback rate."""
    scores = scores_to_decision(rollout, tallies, limits)
    return scores / rollout.scored_per_day if scores and rollout.scored_per_day else None


def scores_to_decision(rollout: Rollout, tallies: Tallies, limits: Limits) -> float | None:
    """Scored conversations of all arms, if the lift is what it looks like and at least small."""
    if not limits.ceiling or rollout.starved or rollout.pinned:
        return None
    if rollout.tested:
        result = _result(rollout.tested, rollout.control, tallies)
        needed = weight_needed(_gain(result), _variance(result), rollout.tested.alpha)
        treated = limits.ceiling
        control = 1 - treated - (limits.holdout if rollout.control else 0)
        return _left(needed, result.weight) * (treated + control) / (treated * control)
    recent = tallies.since(rollout.exploration.since)
    scores = [
        _left(_scores_to_lead(result), result.treated.count) / share.fraction
        for share in rollout.shares
        if share.arm == "explore"
        for result in [recent.contrast(OUTCOME, share.variant, rollout.control)]
    ]
    return min(scores, default=None)


def _result(test: LiveTest, control: Group, tallies: Tallies) -> Contrast:
    return tallies.since(test.since).contrast(OUTCOME, test.release, control)


def _gain(result: Contrast) -> float:
    return max(SMALL_GAIN, result.lift - result.error / 2)


def _variance(result: Contrast) -> float:
    return result.variance / result.weight if result.weight else WORST_VARIANCE


def _scores_to_lead(result: Contrast) -> float:
    return max(FEWEST_TO_LEAD, _variance(result) * (LEAD / _gain(result)) ** 2)


def _left(needed: float, had: float) -> float:
    """A decision that is overdue is still some way off."""
    return max(needed - had, needed / 10)
