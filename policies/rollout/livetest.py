"""A release's randomized test on live traffic: as a challenger, then against the holdout."""

from enum import Enum, auto
from math import log
from typing import NamedTuple

import msgspec

from policies.rollout import people, silence, vetoes
from policies.rollout.sequential import (
    Contrast,
    attempt_alpha,
    compare,
    selection_bias,
    worst_stretch,
)
from policies.rollout.tallies import COST, FEEDBACK, JUDGED, OUTCOME, Group, Tallies
from policies.rollout.vetoes import ALARM, FEWEST, points

ALPHA = 0.05  # the chance of any false promotion, over all attempts together
FEWEST_TO_RAMP = 8
FEWEST_TO_PROMOTE = 20
HARMFUL = 2.5  # standard errors behind; dropping a good challenger only costs time
TOLERABLE = -0.05  # once a loss this large is ruled out, the ramp climbs and a prompt is as good
CHEAPER, SURELY = 0.05, 3.0  # the least share of the cost to save, and by how many standard errors
NEGLIGIBLE = 0.01
HOPED_FOR = 0.04
SUSPECT, CLEARED = 2.5, 1.5  # standard errors that widen the holdout, and narrow it again
UNEQUAL_RATES = 1.0  # standard errors between the arms' feedback rates before they matter
SILENCED = 0.25  # the same where the challenger's is lower, as when its failures go unreported
PROBATION = 1000  # scored conversations of probation, unless a loss is ruled out sooner
PATIENCE = 500  # scored in each arm, after which an objection is not expected to pass


class Result(Enum):
    OPEN = auto()
    WON = auto()
    HARMFUL = auto()
    USELESS = auto()


class Verdict(NamedTuple):
    result: Result
    reason: str = ""  # while open, what is holding up a promotion


class Probation(NamedTuple):
    """A fresh watch after a change, in which no earlier result counts."""

    since: int  # its first epoch
    cause: str
    share: float  # of its usual traffic, for a served release


class LiveTest(msgspec.Struct):
    release: int
    since: int  # its first epoch
    attempt: int  # how many tests, this one included, since the last promotion
    step: int = 1  # on the ramp: 0 is a quarter of `explore`, 3 is `test_share`
    suspect: bool = False  # it is being served, and the holdout is widened to check on it
    probation: Probation | None = None
    barred: list[str] | None = None  # the release's variants that are replaced by the baseline
    cleared: bool = False  # on a judged route, people's ratings have ruled out a real loss
    own: bool = False  # the team wrote it, so it also wins by being as good and cheaper

    @property
    def alpha(self) -> float:
        return attempt_alpha(ALPHA, self.attempt)

    def judge(
        self, tallies: Tallies, control: Group, max_cost_increase: float | None, *, pressed: bool
    ) -> Verdict:
        """Judge a challenger. It is `pressed` when a successor is waiting for its place."""
        tallies = tallies.since(self.since)
        outcomes = tallies.contrast(OUTCOME, self.release, control)
        found = vetoes.vetoes(tallies, self.release, control, max_cost_increase)
        if why := vetoes.alarm(found):
            return Verdict(Result.HARMFUL, why)
        if why := self._on_probation(tallies, control) or self._rated_down(tallies, control):
            return Verdict(Result.HARMFUL, why)
        if outcomes.smaller_arm < FEWEST_TO_RAMP:
            return Verdict(Result.OPEN)
        if outcomes.z() < -HARMFUL:
            return Verdict(Result.HARMFUL, self.summary(outcomes))
        if not self.own and self._useless(outcomes, pressed):
            return Verdict(Result.USELESS, self.summary(outcomes))
        self._ramp(outcomes)
        low, summary = outcomes.interval(self.alpha).low, self.summary(outcomes)
        floor = TOLERABLE if self.own and low <= 0 else 0
        if low <= floor or outcomes.smaller_arm < FEWEST_TO_PROMOTE:
            return Verdict(Result.OPEN)
        if floor:
            summary = f"it is as good, to within {points(-floor)}: {summary}"
            if not (saving := self._saving(tallies, control)):
                result = Result.USELESS if self._useless(outcomes, pressed) else Result.OPEN
                return Verdict(result, f"{summary}, at no saving")
            summary += f", and it costs {saving:.0%} less"
        objections = [
            self._scored_unlike(tallies, control, floor),
            *(veto.objection() for veto in found),
            silence.objection(tallies, self.release, control, floor),
        ]
        if why := next(filter(None, objections), None):
            stuck = pressed and outcomes.smaller_arm > PATIENCE
            return Verdict(Result.USELESS if stuck else Result.OPEN, why)
        if tallies.raters is None:
            return Verdict(Result.WON, summary)
        if self._people(tallies, control) is people.Word.AWAITED:
            why = "people's ratings have yet to rule out a loss"
            if not tallies.raters.ratings:
                why = f"it waits for the route's {people.UNRATED_REQUESTS}th request, or a rating"
            return Verdict(Result.OPEN, why)
        alone = "by the judge alone" if JUDGED in tallies.metrics else "by reactions alone"
        by = "and people's ratings rule out a loss" if self.cleared else alone
        return Verdict(Result.WON, f"{summary}, {by}")

    def watch(self, tallies: Tallies, max_cost_increase: float | None) -> str | None:
        """Why a served release must be withdrawn, if it must."""
        tallies = tallies.since(self.since)
        worst = worst_stretch(tallies.strata(OUTCOME, self.release, None), at_least=FEWEST)
        whole = tallies.contrast(OUTCOME, self.release, None)
        self.suspect = worst.z() < -(CLEARED if self.suspect else SUSPECT)
        if worst.z() < -ALARM:
            return (
                f"it scored {points(-worst.lift)} below the holdout "
                f"over the last {worst.count:,} scored conversations"
            )
        if whole.interval(self.alpha).high < 0:
            return self.summary(whole)
        self._people(tallies, None)
        found = vetoes.vetoes(tallies, self.release, None, max_cost_increase)
        return self._on_probation(tallies, None) or vetoes.alarm(found)

    def _saving(self, tallies: Tallies, control: Group) -> float | None:
        """The share of the cost that it saves, once that is clearly more than `CHEAPER`."""
        costs = tallies.strata(COST, self.release, control)
        if not (usual := compare(costs).control.mean):
            return None
        shares = compare((ours.scaled(1 / usual), rival.scaled(1 / usual)) for ours, rival in costs)
        return -shares.lift if shares.z(against=-CHEAPER) < -SURELY else None

    def _scored_unlike(self, tallies: Tallies, control: Group, floor: float) -> str | None:
        """How a lift over `floor` could come from which conversations were scored, and by what.

        A better prompt draws fewer complaints, and so does one that silences them. They are told
        apart by a source that shows the gain by itself, and that scores both arms as often.
        """

        def measured(metric: str, alpha: float) -> tuple[Contrast, Contrast, float]:
            outcomes = tallies.contrast(metric, self.release, control)
            rates = tallies.feedback_rates(self.release, control, metric)
            return outcomes, rates, outcomes.interval(alpha).low - floor

        outcomes, rates, low = measured(OUTCOME, self.alpha)
        why = _unequal_feedback(outcomes, rates, low)
        if len(sources := tallies.sources) < 2:
            return why
        alone = [measured(source, self.alpha / len(sources)) for source in sources]
        for its_outcomes, its_rates, its_low in alone:
            shown = its_low > 0 and its_outcomes.smaller_arm >= FEWEST_TO_PROMOTE
            if shown and not _unequal_feedback(its_outcomes, its_rates, its_low):
                return None
        return why or _unequal_sources([its_rates for _, its_rates, _ in alone], rates, low)

    def _on_probation(self, tallies: Tallies, control: Group) -> str | None:
        """Why it failed its probation, if it has."""
        if self.probation is None:
            return None
        fresh = tallies.since(self.probation.since).contrast(OUTCOME, self.release, control)
        if fresh.smaller_arm < FEWEST:
            return None
        if fresh.interval(ALPHA / 2).high < 0:
            return f"since {self.probation.cause}, {self.summary(fresh)}"
        if fresh.z(against=TOLERABLE) > SUSPECT or (fresh.count >= PROBATION and fresh.z() > -1):
            self.probation = None
        return None

    def _rated_down(self, tallies: Tallies, control: Group) -> str | None:
        if FEEDBACK not in tallies.metrics:
            return None
        ratings = compare(tallies.people(self.release, control))
        if ratings.smaller_arm >= FEWEST and ratings.interval(self.alpha).high < 0:
            return f"people's feedback fell by {points(-ratings.lift)}"
        return None

    def _people(self, tallies: Tallies, control: Group) -> people.Word | None:
        if tallies.raters is None or self.cleared:
            return None
        ratings = compare(tallies.people(self.release, control))
        rates = tallies.feedback_rates(self.release, control, FEEDBACK)
        word = people.word(ratings, rates, tallies.raters, self.alpha)
        self.cleared = word is people.Word.CLEARED
        return word

    def _useless(self, outcomes: Contrast, pressed: bool) -> bool:
        """Give way once no lift is (attempt + 1) times as likely as a worthwhile one.

        That line crosses the promotion boundary, so a pressed test always ends. The
        odds grow with each attempt, so a stream of refits can't starve a small gain.
        """
        if pressed and outcomes.log_odds_against(HOPED_FOR) > log(self.attempt + 1):
            return True
        return outcomes.interval(self.alpha).high < NEGLIGIBLE

    def _ramp(self, outcomes: Contrast) -> None:
        safety = outcomes.z(against=TOLERABLE)
        if safety < -0.75:
            self.step = 0
        elif safety < 0:
            self.step = min(self.step, 1)
        else:
            self.step = max(self.step, 1 + (safety > 1) + (safety > 1.5))

    def summary(self, outcomes: Contrast) -> str:
        lift, low, high = outcomes.interval(self.alpha)
        return (
            f"its lift was {points(lift)} ({100 * low:.1f} to {100 * high:.1f}) "
            f"over {outcomes.count:,} scored conversations"
        )


def _unequal_feedback(outcomes: Contrast, rates: Contrast, low: float) -> str | None:
    if -SILENCED < rates.z() < UNEQUAL_RATES or selection_bias(outcomes, rates) < low:
        return None
    return (
        f"{rates.treated.mean:.1%} of its conversations were scored against "
        f"{rates.control.mean:.1%} of the others, which could explain its lift"
    )


def _unequal_sources(sources: list[Contrast], scored: Contrast, low: float) -> str | None:
    """A conversation that one source scores in place of another moves by at most 1."""
    gaps = (abs(rates.lift) + rates.error for rates in sources if abs(rates.z()) > SILENCED)
    if sum(gaps) < low * min(scored.treated.mean, scored.control.mean):
        return None
    return "its outcomes came from other sources than the others' did, which could explain its lift"
