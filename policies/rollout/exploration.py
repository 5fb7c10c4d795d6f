"""Trying variants on a small share of live traffic, for routes that can't be replayed.

Each variant is compared with whatever is being served. Exploration only has to find something
worth a test, so its thresholds are loose and it promotes nothing itself. Ratings go to the
variants that could still win: while others wait, one keeps its place only if a large gain is
still plausible.
"""

from collections.abc import Iterable
from statistics import NormalDist

import msgspec

from policies.rollout import vetoes
from policies.rollout.sequential import Contrast, compare
from policies.rollout.tallies import OUTCOME, Group, Tallies

MOST_LIVE = 8
DAYS_TO_RESOLVE = 7
SCORES_TO_RESOLVE = 100  # a standard error of 5 points
FEWEST_TO_DROP = 4
FEWEST_TO_LEAD = 8
SPREAD = 0.25  # of variants' true lifts, toward whose mean of zero a few scores are shrunk
LEAD = 1.3  # standard deviations ahead of the incumbent
PATIENT = (2.0, 0.02)  # a variant stays while its lift plus so many deviations reaches this
HURRIED = (1.0, 0.15)  # the same while others wait for its place
MOST_HALVINGS = 3


def capacity(scored_per_day: float, share: float) -> int:
    """How many variants this much feedback can tell from the incumbent within a week."""
    resolved = scored_per_day * share * DAYS_TO_RESOLVE / SCORES_TO_RESOLVE
    return max(1, min(MOST_LIVE, int(resolved)))


def _believed(result: Contrast) -> NormalDist:
    """The posterior of a variant's lift."""
    precision = SPREAD**-2 + result.error**-2
    return NormalDist(result.lift * result.error**-2 / precision, precision**-0.5)


class Exploration(msgspec.Struct):
    waiting: list[str] = []
    live: dict[str, int] = {}  # id → weight, a power of two so that shares seldom change
    finished: dict[str, str] = {}  # id → why
    leader: str | None = None  # a live variant that has earned a test
    nominated: str | None = None  # the last one that got its test
    since: int = 0  # the first epoch against the present incumbent
    losses: int = 0  # signs of doing worse than the baseline, since a variant last looked good
    room: int = 1

    @property
    def wanted(self) -> int:
        """How many more variants are worth writing now: enough to refill every place once."""
        return max(0, 2 * self.room - len(self.live) - len(self.waiting))

    def consider(self, variant_ids: Iterable[str]) -> None:
        """Make these the pool. One that has had its turn does not get another."""
        pool = dict.fromkeys(variant_ids)
        self.live = {each: weight for each, weight in self.live.items() if each in pool}
        self.finished = {each: why for each, why in self.finished.items() if each in pool}
        line = dict.fromkeys([*self.waiting, *pool])
        self.waiting = [e for e in line if e in pool and e not in self.live | self.finished]
        if self.leader not in self.live:
            self.leader = None

    def finish(self, variant_id: str, why: str) -> None:
        self.live.pop(variant_id, None)
        self.waiting = [each for each in self.waiting if each != variant_id]
        self.finished[variant_id] = why
        if self.leader == variant_id:
            self.leader = None

    def favour(self, variant_id: str) -> None:
        """Give a variant the next free place, if this route explores at all."""
        if (self.live or self.waiting or self.finished) and variant_id not in self.live:
            self.finished.pop(variant_id, None)
            self.waiting = [variant_id, *(each for each in self.waiting if each != variant_id)]

    def review(
        self, tallies: Tallies, incumbent: Group, max_cost_increase: float | None
    ) -> dict[str, str]:
        """Reweigh the live variants, name a leader, and return the dropped ones with why."""
        tallies = tallies.since(self.since)
        results = {each: tallies.contrast(OUTCOME, each, incumbent) for each in self.live}
        dropped = {}
        for each, result in results.items():
            found = vetoes.vetoes(tallies, each, incumbent, max_cost_increase)
            if why := vetoes.alarm(found) or self._beaten(result):
                dropped[each] = why
                self.losses += tallies.contrast(OUTCOME, each, None).z() < -1
                self.finish(each, why)
        # While scores are few, the variants taken together show harm before any one does.
        strata = (pair for each in self.live for pair in tallies.strata(OUTCOME, each, None))
        self.losses = max(self.losses, 2 * int(-compare(strata).z() - 0.5))
        self._reweigh({each: results[each] for each in self.live})
        return dropped

    def fill(self, room: int) -> None:
        self.room = room
        while self.waiting and len(self.live) < room:
            self.live[self.waiting.pop(0)] = 2

    def fractions(self, allowance: float) -> dict[str, float]:
        """Each live variant's share of traffic. The total halves for every two `losses`."""
        total = allowance / 2 ** min(self.losses // 2, MOST_HALVINGS)
        weights = max(sum(self.live.values()), 2 * len(self.live))
        return {each: total * weight / weights for each, weight in self.live.items()}

    def _beaten(self, result: Contrast) -> str | None:
        (deviations, bar), lift = HURRIED if self.waiting else PATIENT, _believed(result)
        if result.smaller_arm < FEWEST_TO_DROP or lift.mean + deviations * lift.stdev >= bar:
            return None
        return (
            f"its lift was {vetoes.points(result.lift)} after {result.treated.count} "
            f"scored conversations, and it needed {vetoes.points(bar)}"
        )

    def _reweigh(self, results: dict[str, Contrast]) -> None:
        known = {e: each for e, each in results.items() if each.smaller_arm >= FEWEST_TO_DROP}
        ahead = {}
        for each, result in known.items():
            lift = _believed(result)
            # From 1 to 8 with the chance of being better; it moves only when well off.
            target = 3 * (1 - lift.cdf(0))
            if abs(target - (self.live[each].bit_length() - 1)) > 0.7:
                self.live[each] = 2 ** round(target)
            if result.smaller_arm >= FEWEST_TO_LEAD and lift.mean > LEAD * lift.stdev:
                ahead[each] = lift.mean - lift.stdev
        self.leader = max(ahead, key=ahead.__getitem__, default=None)
        if any(each.smaller_arm >= FEWEST_TO_LEAD and each.z() > 1 for each in known.values()):
            self.losses = 0
