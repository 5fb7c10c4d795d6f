"""What live traffic has shown, as sums over conversations for each epoch and arm."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from policies.rollout import adjustment
from policies.rollout.sequential import Contrast, Moments, Stratum, compare

OUTCOME = "outcome"  # the one that counts, whatever its source, paired with its forecast
# Each source by itself, even where another outranks it:
FEEDBACK = "feedback"  # people's ratings and references, paired with the judge's score
REACTED = "reacted"  # reactions
JUDGED = "judged"  # the judge, or another scorer that needs no reference
CARRIED_ON = "carried_on"  # messages that users sent without a complaint, before any with one
CALLED = "called"  # 1 for a conversation that was offered tools and called one
TRIED = "tried"  # and for one that called a tool with which the route often goes wrong
ERRORS = "errors"  # 1 for a conversation that met an upstream error; every conversation has it
COST = "cost"  # of the whole conversation, in input tokens' worth
CHECK = "check:"  # the prefix of each free check

# Who got a conversation: a release's number, an explored variant's id, or None for the holdout.
Group = int | str | None
Tally = Mapping[str, Moments]

SAME_SHARE = 0.08
"""Epochs whose treated shares are this close may be one stratum, where ratings are sparse."""
STRATUM_RATINGS = 100

_NOTHING = Moments()


class Raters(NamedTuple):
    """How many ratings a judged route has had, over how many requests and days."""

    ratings: int
    requests: int
    days: float


@dataclass(frozen=True)
class Tallies:
    """Tallies by epoch and group, and the time of the newest deciding outcome.

    `raters` is None where every outcome is people's own word.
    """

    epochs: Mapping[int, Mapping[Group, Tally]] = field(default_factory=dict)
    heard_at: float = 0.0
    raters: Raters | None = None

    def since(self, epoch: int) -> "Tallies":
        return replace(self, epochs={e: row for e, row in self.epochs.items() if e >= epoch})

    def strata(self, metric: str, treated: Group, control: Group) -> list[Stratum]:
        """One pair for each epoch in which both groups had traffic, oldest first."""
        strata = [
            (row[treated].get(metric, _NOTHING), row[control].get(metric, _NOTHING))
            for _, row in sorted(self.epochs.items())
            if treated in row and control in row
        ]
        return adjustment.by_forecast(strata) if metric == OUTCOME else strata

    def contrast(self, metric: str, treated: Group, control: Group) -> Contrast:
        return compare(self.strata(metric, treated, control))

    def people(self, treated: Group, control: Group) -> list[Stratum]:
        """People's word as a check on other sources, sharpened by the judge's scores.

        An epoch of 250 judged conversations may hold a rating or two, too few to compare. So
        neighbouring epochs that split their traffic alike are joined.
        """
        if not self.automatic:
            return []
        rated: list[Stratum] = []
        judged: list[Stratum] = []
        joined_at = -1.0
        for _, row in sorted(self.epochs.items()):
            one, zero = row.get(treated, {}), row.get(control, {})
            sizes = [arm.get(ERRORS, _NOTHING).count for arm in (one, zero)]
            if not all(sizes):
                continue
            share = sizes[0] / sum(sizes)
            if abs(share - joined_at) > SAME_SHARE or _size(rated[-1]) >= STRATUM_RATINGS:
                joined_at = share
                rated.append((_NOTHING, _NOTHING))
                judged.append((_NOTHING, _NOTHING))
            for metric, strata in ((FEEDBACK, rated), (JUDGED, judged)):
                a, b = strata[-1]
                strata[-1] = a + one.get(metric, _NOTHING), b + zero.get(metric, _NOTHING)
        return adjustment.by_judge(rated, judged)

    def feedback_rates(self, treated: Group, control: Group, metric: str = OUTCOME) -> Contrast:
        """The contrast in how often a conversation is scored at all."""
        return compare(
            (_rate(row[treated], metric), _rate(row[control], metric))
            for row in self.epochs.values()
            if treated in row and control in row
        )

    @cached_property
    def metrics(self) -> set[str]:
        return {name for row in self.epochs.values() for tally in row.values() for name in tally}

    @property
    def sources(self) -> list[str]:
        return [source for source in (FEEDBACK, REACTED, JUDGED) if source in self.metrics]

    @property
    def automatic(self) -> bool:
        """Whether any outcome is other than people's own word."""
        return REACTED in self.metrics or JUDGED in self.metrics

    def count(self, metric: str) -> int:
        tallies = (tally for row in self.epochs.values() for tally in row.values())
        return sum(tally[metric].count for tally in tallies if metric in tally)


def _rate(tally: Tally, metric: str) -> Moments:
    scored = tally.get(metric, _NOTHING).count
    return Moments(tally[ERRORS].count, scored, scored)


def _size(stratum: Stratum) -> int:
    return stratum[0].count + stratum[1].count
