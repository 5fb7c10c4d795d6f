"""A search's prompts and their outcomes. A prompt gets more rows only while it may be the best.

BudgetAPO's Algorithm 1 pays a whole slice for every candidate, however hopeless.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from policies.budgetapo import Candidate, Row, Subject, Trial, mean
from policies.search.standings import rank
from reward.arrays import Floats

BATCH = 4
"""Rows played at a time."""


@dataclass(slots=True)
class Entrant:
    """A prompt and its trials, by row number, in the order played."""

    text: str
    parent: str | None
    trials: dict[int, Trial] = field(default_factory=dict)
    spent: int = 0

    def played(self) -> int:
        return len(self.trials)

    def summary(self) -> Candidate:
        score = mean(self.trials.values())
        return Candidate(self.text, self.parent, score, self.played(), self.spent)


class Scoreboard(Generic[Row]):
    """Everyone plays the same rows in the same order, so that comparisons are paired."""

    def __init__(self, subject: Subject[Row], rows: list[Row], budget: int) -> None:
        self.entrants: list[Entrant] = []
        self.calls = 0
        self._subject, self._rows, self._budget = subject, rows, budget
        self._order = list(range(len(rows)))

    def enter(self, text: str, parent: str | None, rows: int) -> Entrant | None:
        """Play a new prompt's first rows. A duplicate, spacing aside, is refused for free."""
        duplicate = any(text.split() == entrant.text.split() for entrant in self.entrants)
        if duplicate or self.calls == self._budget:
            return None
        self.entrants.append(entrant := Entrant(text, parent))
        self.play(entrant, self._order[:rows])
        return entrant

    def play(self, entrant: Entrant, numbers: Sequence[int]) -> None:
        """Score it on those rows that it hasn't played. Every subject call is made here."""
        if due := [n for n in numbers if n not in entrant.trials][: self._budget - self.calls]:
            trials = self._subject(entrant.text, [self._rows[number] for number in due])
            entrant.trials.update(zip(due, trials, strict=True))
            self.calls += len(due)
            entrant.spent = self.calls

    def next_batch(self, played: Container[int]) -> list[int]:
        return [number for number in self._order if number not in played][:BATCH]

    def move_up(self, rows: Iterable[Row]) -> None:
        """Have these rows played next."""
        self._order = list(dict.fromkeys([*map(self._rows.index, rows), *self._order]))

    def race(self, entrants: Sequence[Entrant], chance: float, rows: int, until: float) -> Entrant:
        """The leader, once nobody short of `rows` rows has that `chance` of beating it.

        It ends sooner if `until` calls are spent. The first entrant is the seed.
        """
        while True:
            standings = rank(np.array([self._outcomes(entrant) for entrant in entrants]))
            leader = entrants[standings.leader]
            contenders = [
                (odds, entrant)
                for odds, entrant in zip(standings.chances, entrants, strict=True)
                if odds >= chance and min(entrant.played(), leader.played()) < rows
            ]
            if not contenders or self.calls >= until:
                return leader
            behind = min(max(contenders, key=lambda pair: pair[0])[1], leader, key=Entrant.played)
            if not (batch := self.next_batch(behind.trials)):
                return leader
            self.play(behind, batch)

    def _outcomes(self, entrant: Entrant) -> Floats:
        line = np.full(len(self._rows), np.nan)
        line[list(entrant.trials)] = [trial.outcome for trial in entrant.trials.values()]
        return line
