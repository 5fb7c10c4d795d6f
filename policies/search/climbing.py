"""Learning rules from evidence, on BudgetAPO's budget.

The writer reads the incumbent's failures and adds a few rules. The child plays some of those
failures, which shows what it mends, and some of the successes, which shows what it breaks. If it
gains, it is the incumbent, and needs no other rows to be compared on. General advice is aimed at
no row, so it is raced as in `racing`. The end of the budget goes to a run-off on rows that no
candidate was written from.
"""

import random
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Generic, Protocol

from policies.budgetapo import PER_STEP, Row, Search, Subject, Trial, require_enough
from policies.search.racing import LAP, OPENING, PATIENCE, WRITING_SHARE, Entrant, Track
from policies.variants import evidence, rules

FRESH_FAILURES = 4
"""Failures that the writer hasn't seen, which are looked for after it has written rules."""
LONGEST_LOOK = 24
"""Rows in a row that may be played to find them."""
HELD_TO = 12
"""The most successes that a child has to repeat."""
FINALISTS = 3


class RuleWriter(Protocol):
    def mend(
        self, text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]
    ) -> list[rules.Draft]:
        """Up to `n` children of `text`, in the light of `cases`."""


def climb(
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
    """Find a better text than the baseline, which is "", in at most `budget` subject calls.

    `rivals` are worth checking first. `missed` are rows that are known to have gone wrong.
    Without `max_chars` the texts are whole prompts, and none is joined to another.
    """
    require_enough(len(rows), budget)
    track = Track(subject, rng.sample(rows, len(rows)), budget)
    for text in ("", *rivals):
        track.enter(text, parent=None, rows=OPENING)
    ascent, barren = _Ascent(track, missed, max_chars, until=WRITING_SHARE * budget), 0
    while barren < PATIENCE and (cases := ascent.evidence()):
        parent, spent = ascent.incumbent.text, track.calls
        for draft in writer.mend(parent, cases, PER_STEP, known=[e.text for e in track.entrants]):
            if draft.aimed:
                any(ascent.challenge(parent, text) for text in draft.readings)
            else:
                ascent.enter(draft.readings[-1])
        barren = 0 if track.calls > spent else barren + 1
    return track.run_off(ascent.finalists())


class _Ascent(Generic[Row]):
    """The line of incumbents. On rows that it hasn't played, each is taken to do as its parent."""

    def __init__(
        self, track: Track[Row], missed: Sequence[Row], max_chars: int | None, until: float
    ) -> None:
        self._track, self._max_chars, self._until = track, max_chars, until
        self._missed = list(missed[: 2 * LAP])
        self._raced = list(track.entrants)
        self._line = [track.entrants[0]]
        self._racing = True  # an entrant has come since the last heats
        self._known: dict[int, Trial] = {}
        self._shown: list[int] = []
        self._earned: dict[str, float] = {}

    @property
    def incumbent(self) -> Entrant:
        return self._line[-1]

    def finalists(self) -> list[Entrant]:
        return list({each.text: each for each in (*self._raced, *self._line[-FINALISTS:])}.values())

    def evidence(self) -> list[Trial]:
        """The cases to show next. There are none once writing is over, or if nothing fails."""
        track, wanted = self._track, 0 if self._racing else FRESH_FAILURES
        if self._racing:
            self._follow(track.heats(self.finalists(), self._until))
        looked = 0
        while track.calls < self._until and (len(self._unshown()) < wanted or not self._failed()):
            if looked >= LONGEST_LOOK and self._failed():
                break
            if looked >= LONGEST_LOOK and self._missed:
                track.draw_in(self._missed)
                self._missed = []
            if not (lap := track.unplayed(self._known)[:LAP]):
                break
            self._known |= track.play_rows(self.incumbent, lap)
            looked += len(lap)
        if track.calls >= self._until:
            return []
        ranked = {self._known[row]: row for row in (*self._unshown(), *self._known)}
        cases = evidence.chosen(ranked)
        self._shown += [ranked[case] for case in cases]
        return cases

    def enter(self, advice: str) -> None:
        if self._track.enter(advice, parent=self.incumbent.text):
            self._raced.append(self._track.entrants[-1])
            self._racing = True

    def challenge(self, parent: str, text: str) -> bool:
        """Try a child against the incumbent, and say whether it changed any outcome.

        It takes on the rules that a sibling has brought to the incumbent since it was written.
        """
        new = rules.added(parent, text)
        if self._max_chars and self.incumbent.text != parent and not rules.added(text, parent):
            text = rules.joined(self.incumbent.text, text)
        text = self._fitted(text, new)
        track, incumbent, failed = self._track, self.incumbent, self._failed()
        if not (failed and track.enter(text, parent=incumbent.text, rows=0)):
            return False
        child = track.entrants[-1]
        latest_first = list(dict.fromkeys([*self._shown[::-1], *failed]))
        aimed_at = [row for row in latest_first if row in failed][: evidence.FAILURES]
        if (mended := self._gain(child, aimed_at[::-1][:LAP])) <= 0:
            return mended < 0
        mended, share = self._gain(child, aimed_at), len(failed) / len(self._known)
        passed = [row for row in self._known if row not in failed]
        # The rarer failures are, the more successes it takes to show that mending them pays.
        held = min(max(round(1 / (share * max(mended, 0.1))), LAP), HELD_TO)
        gain = share * mended
        for size in range(LAP, held + LAP, LAP):
            if (gain := share * mended + (1 - share) * self._gain(child, passed[-size:])) <= 0:
                return True
        self._earned |= dict.fromkeys(rules.added(incumbent.text, text), gain)
        self._known |= child.trials
        self._line.append(child)
        return True

    def _follow(self, leader: Entrant) -> None:
        if leader is not self.incumbent:
            self._line.append(leader)
            self._known = {}
        self._known |= leader.trials
        self._racing = False

    def _fitted(self, text: str, spared: list[str]) -> str:
        if self._max_chars is None:
            return text
        return rules.fitted(text, self._max_chars, self._earned, spared)

    def _gain(self, child: Entrant, rows: list[int]) -> float:
        self._track.play_rows(child, [row for row in rows if row not in child.trials])
        pairs = ((child.trials.get(row, Trial(None)), self._known[row]) for row in rows)
        outcomes = ((ours.outcome, theirs.outcome) for ours, theirs in pairs)
        gaps = [a - b for a, b in outcomes if a is not None and b is not None]
        return fmean(gaps or [0])

    def _failed(self) -> list[int]:
        return [row for row, t in self._known.items() if t.outcome is not None and t.outcome < 1]

    def _unshown(self) -> list[int]:
        return [row for row in self._failed() if row not in self._shown]
