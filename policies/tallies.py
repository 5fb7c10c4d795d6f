"""What live traffic has shown, as sums over conversations for each epoch and arm."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from policies.sequential import Contrast, Moments, Stratum, compare

OUTCOME = "outcome"  # the score that decides
FEEDBACK = "feedback"  # people's word, where another scorer decides
ERRORS = "errors"  # 1 for a conversation that met an upstream error; every conversation has it
TOKENS = "tokens"  # input and output, over the whole conversation
CHECK = "check:"  # the prefix of each free check

# Who got a conversation: a release's number, an explored variant's id, or None for the holdout.
Group = int | str | None
Tally = Mapping[str, Moments]


@dataclass(frozen=True)
class Tallies:
    """Tallies by epoch and group, and the time of the newest deciding outcome."""

    epochs: Mapping[int, Mapping[Group, Tally]] = field(default_factory=dict)
    heard_at: float = 0.0

    def since(self, epoch: int) -> "Tallies":
        return Tallies({e: row for e, row in self.epochs.items() if e >= epoch}, self.heard_at)

    def strata(self, metric: str, treated: Group, control: Group) -> list[Stratum]:
        """One pair for each epoch in which both groups had traffic, oldest first."""
        empty = Moments()
        return [
            (row[treated].get(metric, empty), row[control].get(metric, empty))
            for _, row in sorted(self.epochs.items())
            if treated in row and control in row
        ]

    def contrast(self, metric: str, treated: Group, control: Group) -> Contrast:
        return compare(self.strata(metric, treated, control))

    def feedback_rates(self, treated: Group, control: Group) -> Contrast:
        """The contrast in how often a conversation is scored at all."""
        return compare(
            (_rate(row[treated]), _rate(row[control]))
            for row in self.epochs.values()
            if treated in row and control in row
        )

    @property
    def metrics(self) -> set[str]:
        return {name for row in self.epochs.values() for tally in row.values() for name in tally}

    def count(self, metric: str) -> int:
        tallies = (tally for row in self.epochs.values() for tally in row.values())
        return sum(tally[metric].count for tally in tallies if metric in tally)


def _rate(tally: Tally) -> Moments:
    scored = tally[OUTCOME].count if OUTCOME in tally else 0
    return Moments(tally[ERRORS].count, scored, scored)
