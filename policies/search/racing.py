"""BudgetAPO's reflection with a race in place of its fixed slice.

Algorithm 1 pays a whole slice for every candidate, however hopeless, and picks the winner on the
rows that it has been climbing all along. Here a candidate gets four rows, and more only while it
may be the best. The end of the budget goes to a run-off, which reaches rows that nobody has seen.
"""

import random
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from policies.budgetapo import (
    MAX_SLICE,
    PER_STEP,
    Candidate,
    Row,
    Search,
    Subject,
    Trial,
    Writer,
    failures,
    mean,
    require_enough,
)
from policies.search.standings import Standings, rank

LAP = 4
"""Rows played at a time."""

OPENING = 8
"""Rows that the seed and its rivals play before anything is written."""

WRITING_SHARE = 0.7
"""The share of the budget in which new candidates enter; the rest is the run-off."""

HEAT_ROWS = 16
CONTENDER = 0.4
"""While writing, a candidate plays on, up to HEAT_ROWS, with this chance of beating the leader."""

LONG_SHOT = 0.02
"""The run-off ends, with calls to spare, when nobody has this chance of beating the leader."""

PATIENCE = 3
"""Requests in a row that may bring nothing new before the writer is left alone."""


def race(
    seed: str,
    rows: Sequence[Row],
    subject: Subject[Row],
    writer: Writer,
    *,
    budget: int,
    rng: random.Random,
    rivals: Sequence[str] = (),
    missed: Sequence[Row] = (),
) -> Search:
    """Find a better prompt than `seed` in at most `budget` subject calls.

    `rivals` are prompts worth checking first, such as those that won on an earlier model.
    `missed` are rows known to have gone wrong, drawn in only if the leader's slice is perfect.
    """
    require_enough(len(rows), budget)
    track = Track(subject, rng.sample(rows, len(rows)), budget)
    for text in (seed, *rivals):
        track.enter(text, parent=None, rows=OPENING)

    reserve, barren = list(missed[: 2 * LAP]), 0
    while track.calls < WRITING_SHARE * budget and barren < PATIENCE:
        leader = track.heats(track.entrants, WRITING_SHARE * budget)
        if track.calls >= WRITING_SHARE * budget:
            break
        if shown := failures(reversed(leader.trials.values())):
            score, known = mean(leader.trials.values()), [e.text for e in track.entrants]
            texts = writer.reflect(leader.text, score, shown, PER_STEP, known=known)
            entered = [track.enter(text, parent=leader.text) for text in texts[:PER_STEP]]
            barren = 0 if any(entered) else barren + 1
        elif leader.played() < MAX_SLICE:
            track.play(leader)
        elif reserve:
            track.draw_in(reserve[:LAP])
            track.play(leader)
            del reserve[:LAP]
        else:
            break

    return track.run_off(track.entrants)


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


class Track(Generic[Row]):
    """Everyone plays the same rows in the same order, so that comparisons are paired."""

    def __init__(self, subject: Subject[Row], rows: list[Row], budget: int) -> None:
        self.rows = rows
        self.entrants: list[Entrant] = []
        self.calls = 0
        self._subject = subject
        self._budget = budget
        self._order = list(range(len(rows)))

    def enter(self, text: str, *, parent: str | None, rows: int = LAP) -> bool:
        """Play a new prompt's first rows. A duplicate, spacing aside, is refused for free."""
        duplicate = any(text.split() == entrant.text.split() for entrant in self.entrants)
        if duplicate or self.calls == self._budget:
            return False
        self.entrants.append(Entrant(text, parent))
        self.play(self.entrants[-1], rows)
        return True

    def play(self, entrant: Entrant, rows: int = LAP) -> None:
        """Score `entrant` on its next rows."""
        self.play_rows(entrant, self.unplayed(entrant.trials)[:rows])

    def play_rows(self, entrant: Entrant, numbers: Sequence[int]) -> dict[int, Trial]:
        """Every subject call is made here, within the budget."""
        if not (lap := numbers[: self._budget - self.calls]):
            return {}
        trials = self._subject(entrant.text, [self.rows[number] for number in lap])
        entrant.trials.update(zip(lap, trials, strict=True))
        self.calls += len(lap)
        entrant.spent = self.calls
        return {number: entrant.trials[number] for number in lap}

    def unplayed(self, played: Container[int]) -> list[int]:
        return [number for number in self._order if number not in played]

    def draw_in(self, rows: Iterable[Row]) -> None:
        """Move `rows` to the head of the order."""
        drawn = [self.rows.index(row) for row in rows]
        self._order = list(dict.fromkeys([*drawn, *self._order]))

    def heats(self, entrants: Sequence[Entrant], until: float) -> Entrant:
        """The leader, once no entrant is a contender or `until` calls are spent."""
        return self._duel(entrants, CONTENDER, HEAT_ROWS, until)

    def run_off(self, finalists: Sequence[Entrant]) -> Search:
        """Spend what is left on whoever might yet beat the leader. The seed comes first."""
        leader = self._duel(finalists, LONG_SHOT, len(self.rows), self._budget)
        return Search(leader.text, [each.summary() for each in self.entrants], self.calls)

    def _duel(self, entrants: Sequence[Entrant], chance: float, rows: int, until: float) -> Entrant:
        while True:
            leader, contender = _top_two(entrants, chance=chance, max_rows=rows)
            if not contender or self.calls >= until:
                return leader
            self.play(min(contender, leader, key=Entrant.played))


def _top_two(
    entrants: Sequence[Entrant], *, chance: float, max_rows: int
) -> tuple[Entrant, Entrant | None]:
    """The leader, and whoever is likeliest to beat it of those with rows left to play."""
    standings = _standings(entrants)
    leader = entrants[standings.leader]
    open_ = [
        (odds, entrant)
        for odds, entrant in zip(standings.chances, entrants, strict=True)
        if odds >= chance and min(entrant.played(), leader.played()) < max_rows
    ]
    return leader, max(open_, key=lambda pair: pair[0])[1] if open_ else None


def _standings(entrants: Sequence[Entrant]) -> Standings:
    played = sorted({number for entrant in entrants for number in entrant.trials})
    column = {number: position for position, number in enumerate(played)}
    table = np.full((len(entrants), len(played)), np.nan)
    for line, entrant in zip(table, entrants, strict=True):
        line[[column[number] for number in entrant.trials]] = [
            trial.outcome for trial in entrant.trials.values()
        ]
    return rank(table)
