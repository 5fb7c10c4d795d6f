"""Where a rollout stands, and how long its next decision should take."""

from typing import Literal

from msgspec import Struct

from policies.evidence import OUTCOME, Evidence, Group
from policies.exploration import FEWEST_TO_LEAD, LEAD
from policies.rollout import Limits, Rollout
from policies.sequential import Contrast, weight_needed
from policies.trials import Trial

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


def lift(trial: Trial | None, control: int | None, evidence: Evidence) -> Lift | None:
    """None until both arms have a score."""
    if trial is None or not (result := _result(trial, control, evidence)).weight:
        return None
    estimate, low, high = result.interval(trial.alpha)
    means = result.treated.mean, result.control.mean
    return Lift(trial.release, control or "baseline", estimate, low, high, result.count, *means)


def days_to_decision(rollout: Rollout, evidence: Evidence, limits: Limits) -> float | None:
    """At the present feedback rate, if the lift is what it looks like and at least small."""
    if not (rollout.scored_per_day and limits.ceiling) or rollout.starved or rollout.pinned:
        return None
    if rollout.tested:
        result = _result(rollout.tested, rollout.serving, evidence)
        needed = weight_needed(_gain(result), _variance(result), rollout.tested.alpha)
        treated = limits.ceiling
        control = 1 - treated - (limits.holdout if rollout.served else 0)
        per_day = rollout.scored_per_day * treated * control / (treated + control)
        return _left(needed, result.weight) / per_day
    recent = evidence.since(rollout.exploration.since)
    days = [
        _left(_scores_to_lead(result), result.treated.count)
        / rollout.scored_per_day
        / share.fraction
        for share in rollout.shares
        if share.arm == "explore"
        for result in [recent.contrast(OUTCOME, share.variant, rollout.serving)]
    ]
    return min(days, default=None)


def _result(trial: Trial, control: Group, evidence: Evidence) -> Contrast:
    return evidence.since(trial.since).contrast(OUTCOME, trial.release, control)


def _gain(result: Contrast) -> float:
    return max(SMALL_GAIN, result.lift - result.error / 2)


def _variance(result: Contrast) -> float:
    return result.variance / result.weight if result.weight else WORST_VARIANCE


def _scores_to_lead(result: Contrast) -> float:
    return max(FEWEST_TO_LEAD, _variance(result) * (LEAD / _gain(result)) ** 2)


def _left(needed: float, had: float) -> float:
    """A decision that is overdue is still some way off."""
    return max(needed - had, needed / 10)
