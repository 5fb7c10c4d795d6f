"""The one search for better rules: propose from evidence, score, and keep what helps.

The writer reads the incumbent's failures and adds a few rules. The child plays some of those
failures, which shows what it mends, and some of the successes, which shows what it breaks. If it
gains, it is the incumbent. General advice is aimed at no row, so it races the other prompts. The
end of the budget goes to a last race, which reaches rows that no candidate was written from.
"""

import random
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Generic, Protocol

from policies.budgetapo import PER_STEP, Row, Search, Subject, Trial
from policies.search.scoreboard import BATCH, Entrant, Scoreboard
from policies.variants import evidence, rules

OPENING = 8
"""Rows that the seed and its rivals play before anything is written."""
WRITING_SHARE = 0.7
"""The share of the budget in which new candidates enter."""
CONTENDER, CONTENDER_ROWS = 0.4, 16
"""While writing, a prompt with this chance of beating the leader plays on, to this many rows."""
LONG_SHOT = 0.02
"""The search ends, with calls to spare, when nobody has this chance of beating the leader."""
PATIENCE = 3
"""Requests in a row that may bring nothing new before the writer is left alone."""
FRESH_FAILURES, LONGEST_LOOK = 4, 24
"""Failures that the writer hasn't seen are looked for, on at most this many rows at a time."""
HELD_TO = 12
"""The most successes that a child has to repeat."""
FINALISTS = 3


class RuleWriter(Protocol):
    def propose(
        self, text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]
    ) -> list[rules.Draft]:
        """Up to `n` children of `text`, in the light of `cases`. With none, general advice."""


def find_rules(
    seed: str,
    rows: Sequence[Row],
    subject: Subject[Row],
    writer: RuleWriter,
    *,
    budget: int,
    rng: random.Random,
    rivals: Sequence[str] = (),
    missed: Sequence[Row] = (),
    max_chars: int | None = 2000,
) -> Search:
    """Find a better text than `seed` in at most `budget` subject calls.

    `rivals` are worth checking first. `missed` are rows that are known to have gone wrong.
    Without `max_chars` the texts are whole prompts, and none is joined to another.
    """
    board = Scoreboard(subject, rng.sample(rows, len(rows)), budget)
    for text in (seed, *rivals):
        board.enter(text, None, OPENING)
    line, barren = _Line(board, missed, max_chars, until=WRITING_SHARE * budget), 0
    while barren < PATIENCE and (cases := line.evidence()) is not None:
        parent, spent = line.incumbent.text, board.calls
        known = [entrant.text for entrant in board.entrants]
        for draft in writer.propose(parent, cases, PER_STEP, known=known):
            if draft.aimed and cases:
                any(line.challenge(parent, text) for text in draft.readings)
            else:
                line.race(draft.readings[-1])
        barren = 0 if board.calls > spent else barren + 1
    best = board.race(line.finalists(), LONG_SHOT, len(rows), budget)
    return Search(best.text, [entrant.summary() for entrant in board.entrants], board.calls)


class _Line(Generic[Row]):
    """The line of incumbents. On rows that it hasn't played, each is taken to do as its parent."""

    def __init__(
        self, board: Scoreboard[Row], missed: Sequence[Row], max_chars: int | None, until: float
    ) -> None:
        self._board, self._max_chars, self._until = board, max_chars, until
        self._missed = list(missed[: 2 * BATCH])
        self._raced = list(board.entrants)
        self._line = [board.entrants[0]]
        self._race_due = True
        self._known: dict[int, Trial] = {}
        self._shown: list[int] = []

    @property
    def incumbent(self) -> Entrant:
        return self._line[-1]

    def finalists(self) -> list[Entrant]:
        return list({each.text: each for each in (*self._raced, *self._line[-FINALISTS:])}.values())

    def evidence(self) -> list[Trial] | None:
        """The cases to show next. None once writing is over, or if every reply is perfect."""
        board, wanted = self._board, 0 if self._race_due else FRESH_FAILURES
        if self._race_due:
            self._follow(board.race(self.finalists(), CONTENDER, CONTENDER_ROWS, self._until))
        looked = 0
        while board.calls < self._until and (len(self._unshown()) < wanted or self._perfect()):
            if looked >= LONGEST_LOOK and not self._perfect():
                break
            if looked >= LONGEST_LOOK:
                board.move_up(self._missed)
            if not (batch := board.next_batch(self._known)):
                break
            board.play(self.incumbent, batch)
            self._known |= self.incumbent.trials
            looked += len(batch)
        if board.calls >= self._until or self._perfect():
            return None
        ranked = {self._known[row]: row for row in (*self._unshown(), *self._known)}
        cases = evidence.chosen(ranked, {t for t, row in ranked.items() if row in self._shown})
        self._shown += [ranked[case] for case in cases]
        return cases

    def race(self, advice: str) -> None:
        if entrant := self._board.enter(advice, self.incumbent.text, BATCH):
            self._raced.append(entrant)
            self._race_due = True

    def challenge(self, parent: str, text: str) -> bool:
        """Try a child against the incumbent, and say whether it changed any outcome.

        It takes on the rules that a sibling has brought to the incumbent since it was written.
        """
        incumbent, failed = self.incumbent.text, self._failed()
        if self._max_chars:
            new = rules.added(parent, text)
            if incumbent != parent and not rules.added(text, parent):
                text = rules.joined(incumbent, text)
            text = rules.fitted(text, self._max_chars, new)
        if not (failed and (child := self._board.enter(text, incumbent, 0))):
            return False
        latest_first = list(dict.fromkeys([*self._shown[::-1], *failed]))
        aimed_at = [row for row in latest_first if row in failed][: evidence.FAILURES]
        if (mended := self._gain(child, aimed_at[::-1][:BATCH])) <= 0:
            return mended < 0
        mended, share = self._gain(child, aimed_at), len(failed) / len(self._known)
        passed = [row for row in self._known if row not in failed]
        # The rarer failures are, the more successes it takes to show that mending them pays.
        held = min(max(round(1 / (share * max(mended, 0.1))), BATCH), HELD_TO)
        for size in range(BATCH, held + BATCH, BATCH):
            if share * mended + (1 - share) * self._gain(child, passed[-size:]) <= 0:
                return True
        self._known |= child.trials
        self._line.append(child)
        return True

    def _follow(self, leader: Entrant) -> None:
        if leader is not self.incumbent:
            self._line.append(leader)
            self._known = {}
        self._known |= leader.trials
        self._race_due = False

    def _gain(self, child: Entrant, rows: list[int]) -> float:
        self._board.play(child, rows)
        pairs = ((child.trials.get(row, Trial(None)), self._known[row]) for row in rows)
        outcomes = ((ours.outcome, theirs.outcome) for ours, theirs in pairs)
        return fmean([a - b for a, b in outcomes if a is not None and b is not None] or [0])

    def _failed(self) -> list[int]:
        return [row for row, trial in self._known.items() if evidence.is_failure(trial)]

    def _perfect(self) -> bool:
        return all(trial.outcome in (None, 1) for trial in self._known.values())

    def _unshown(self) -> list[int]:
        return [row for row in self._failed() if row not in self._shown]
