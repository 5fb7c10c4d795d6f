"""Measures that can stop a rewrite but never promote one.

They are people's feedback where another scorer decides, the free checks, upstream
errors and cost. Each is turned so that higher is better and zero is the limit.
"""

from collections.abc import Callable
from dataclasses import dataclass

from policies.rollout.sequential import Contrast, Stratum, compare, worst_stretch
from policies.rollout.tallies import CHECK, COST, ERRORS, FEEDBACK, Group, Tallies

ALARM = 4.5  # standard errors by which a recent stretch must be worse to end a rewrite
DOUBT = 1.5  # and by which the whole test must be worse to hold up a promotion
FEWEST = 10  # conversations in each arm before any of this is believed
FREE_TOKENS = 200  # of input, unless a limit is set, so that a short baseline can gain a sentence


@dataclass(frozen=True)
class Veto:
    strata: list[Stratum]
    describe: Callable[[Contrast], str]
    doubt: float = DOUBT

    def alarm(self) -> str | None:
        worst = worst_stretch(self.strata, at_least=FEWEST)
        return self.describe(worst) if worst.z() < -ALARM else None

    def objection(self) -> str | None:
        whole = compare(self.strata)
        return self.describe(whole) if whole.z() < -self.doubt else None


def vetoes(
    tallies: Tallies, treated: Group, control: Group, max_cost_increase: float | None
) -> list[Veto]:
    errors = [(b, a) for a, b in tallies.strata(ERRORS, treated, control)]
    found = [Veto(errors, lambda c: f"upstream errors rose by {points(-c.lift)}")]
    if FEEDBACK in tallies.metrics:
        found.append(_score_veto("people's feedback", tallies.people(treated, control)))
    for metric in sorted(tallies.metrics):
        if metric.startswith(CHECK):
            name = f"the {metric.removeprefix(CHECK)} check"
            found.append(_score_veto(name, tallies.strata(metric, treated, control)))
    # Cost is always set against the baseline, so that successive releases can't compound it.
    costs = tallies.strata(COST, treated, None)
    if usual := compare(costs).control.mean:
        allowed = max(0.5, FREE_TOKENS / usual) if max_cost_increase is None else max_cost_increase
        found.append(_cost_veto(costs, usual, allowed))
    return found


def alarm(found: list[Veto]) -> str | None:
    """Why the rewrite must stop, if it must."""
    return next(filter(None, (veto.alarm() for veto in found)), None)


def points(lift: float) -> str:
    return f"{100 * lift:.1f} points"


def _score_veto(name: str, strata: list[Stratum]) -> Veto:
    return Veto(strata, lambda c: f"{name} fell by {points(-c.lift)}")


def _cost_veto(costs: list[Stratum], usual: float, allowed: float) -> Veto:
    """The allowance minus the cost, in units of the allowance."""
    strata = [(b.scaled(1 / usual), a.scaled(1 / (usual * (1 + allowed)))) for a, b in costs]

    def describe(contrast: Contrast) -> str:
        rise = (1 + allowed) * (1 - contrast.lift / (contrast.treated.mean or 1)) - 1
        return f"cost rose by {rise:.0%}, and max_cost_increase allows {allowed:.0%}"

    return Veto(strata, describe, doubt=0.0)
