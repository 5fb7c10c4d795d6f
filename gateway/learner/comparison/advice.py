"""What a comparison's figures come to, in a few sentences: the verdict first, and then the cost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.learner.comparison.report import Measure, Scorecard
from policies.search.comparison import MARGIN, Difference

WHAT_TO_SET = (
    "Name a judge with --judge, send references to /v1/feedback, "
    "or name a writer, which reads users' reactions."
)


@dataclass(frozen=True)
class Advice:
    measure: Measure
    today: Scorecard
    candidates: Sequence[Scorecard]
    spare_queries: int
    """Those that the log has, and the comparison didn't use."""
    explore: float
    """The share of users that a new prompt starts with."""

    @property
    def passed(self) -> bool:
        """Whether the team could ship each candidate with no other change, and lose nothing."""
        own = (entry for entry in self.candidates if entry.prompt != "optimized")
        return all(entry.unchanged or self._is_safe(entry) for entry in own)

    def conclusion(self) -> tuple[str, str | None]:
        """In words, and the model to move to, if any."""
        if any(entry.prompt == "own" for entry in self.candidates):
            return " ".join(map(self._on_a_draft, self.candidates)), None
        good = [entry for entry in self.candidates if _is_good(entry.difference)]
        if fit := [each for each in good if not (self._obstacle(each) or self._ends_soon(each))]:
            best = min(fit, key=self._rank)
            return self._move_to(best), best.model
        ending = self.today.ending
        warning = f" But {ending.sentence(time.time())}" if ending else ""
        return self._stay(good) + warning, None

    def _on_a_draft(self, entry: Scorecard) -> str:
        if entry.unchanged:
            return f"{entry.label} is today's prompt, unchanged."
        if self.measure == "agreement" and entry.score is not None:
            return f"Whether {entry.label} is as good can't be told. {WHAT_TO_SET}"
        if (gap := entry.difference) is None:
            return f"{entry.label} couldn't be compared: {entry.error}."
        if gap.standing == "undecided":
            verdict = f"Too close to call: {self._more(entry, gap)}"
        elif gap.standing == "worse":
            verdict = f"{entry.label} is worse, by {-100 * gap.estimate:.0f} points"
        elif obstacle := self._obstacle(entry):
            verdict = f"{entry.label} scores well, but {obstacle}"
        else:
            verdict = f"{entry.label} is {_how_good(gap)}"
        return f"{verdict}. {self._cost(entry)}{_changes(entry)}"

    def _move_to(self, entry: Scorecard) -> str:
        if self.measure == "agreement":
            verdict = (
                f"Try {entry.label}: it agrees with the logged replies as well as today's does"
            )
        else:
            whose = "the judge finds it" if self.measure == "preference" else "it is"
            verdict = f"Move to {entry.label}: {whose} {_how_good(entry.difference)}"
        said = f"{verdict}. {self._cost(entry)}{_changes(entry)}"
        if entry.prompt == "optimized":
            said += (
                f" At first only {self.explore:.0%} of users would get that prompt, for its live"
                " test, and the rest yours. To give it to all, put it in your application."
            )
        return said + (f" {entry.ending.sentence(time.time())}" if entry.ending else "")

    def _stay(self, good: Sequence[Scorecard]) -> str:
        for entry in good:
            why = self._obstacle(entry) or self._ends_soon(entry)
            return f"Don't move yet: {entry.label} scores well, but {why}."
        for entry in self.candidates:
            if entry.replies and (why := self._obstacle(entry)):
                return f"Don't move to {entry.label}: {why}."
        if self.measure == "agreement" and any(e.score is not None for e in self.candidates):
            return f"Which model's replies are better can't be told. {WHAT_TO_SET}"
        gaps = [(entry, entry.difference) for entry in self.candidates if entry.difference]
        if undecided := [(entry, gap) for entry, gap in gaps if gap.needed]:
            nearest = max(undecided, key=lambda pair: pair[1].low)
            return f"Too close to call: {self._more(*nearest)}."
        if gaps:
            return f"Stay on {self.today.model} for now: no candidate is as good."
        causes = dict.fromkeys(entry.error for entry in self.candidates if entry.error)
        return f"Nothing could be compared: {'; '.join(causes)}."

    def _more(self, entry: Scorecard, gap: Difference) -> str:
        more = gap.needed or 0
        said = f"about {more:,} more queries would settle {entry.label}"
        if more > self.spare_queries:
            return f"{said}, and the log has {self.spare_queries:,} more that can be used"
        return f"{said}, so pass --queries {gap.queries + more}"

    def _is_safe(self, entry: Scorecard) -> bool:
        good = self.measure != "agreement" and _is_good(entry.difference)
        return good and not (entry.findings or self._obstacle(entry))

    def _obstacle(self, entry: Scorecard) -> str | None:
        today = self.today
        if blocking := [finding for finding in entry.findings if not finding.made]:
            return f"it rejected {sum(finding.requests for finding in blocking):,} of the requests"
        if entry.error:
            return f"it stopped answering: {entry.error}"
        if entry.unanswered > today.unanswered + MARGIN * (entry.replies + entry.unanswered):
            return f"it refused or gave no reply to {entry.unanswered:,} of the requests"
        if entry.fault_rate > today.fault_rate + MARGIN:
            return f"{entry.failed_checks:,} of its replies failed a check"
        return None

    def _ends_soon(self, entry: Scorecard) -> str | None:
        now, ours, theirs = time.time(), entry.ending, self.today.ending
        if ours and (
            ours.is_near(now) or (theirs and theirs.is_near(now) and not ours.outlasts(theirs))
        ):
            return ours.sentence(now).rstrip(".")
        return None

    def _rank(self, entry: Scorecard) -> tuple[bool, bool, float, float]:
        """The cheapest that is better, else the cheapest that is as good."""
        gap, usd = entry.difference, entry.usd_per_1000
        better = gap and gap.standing == "better" and self.measure != "agreement"
        return not better, usd is None, usd or 0, -gap.estimate if gap else 0

    def _cost(self, entry: Scorecard) -> str:
        ours, theirs = entry.usd_per_1000, self.today.usd_per_1000
        if ours is None:
            return "Its cost is unknown."
        against = "" if theirs is None else f", against ${theirs:,.2f} today"
        return f"It costs ${ours:,.2f} for 1,000 requests{against}."


def _is_good(gap: Difference | None) -> bool:
    return gap is not None and gap.standing in ("better", "as_good")


def _how_good(gap: Difference | None) -> str:
    if gap and gap.standing == "better":
        return f"better, by {100 * gap.estimate:.0f} points"
    return f"as good, to within {100 * MARGIN:g} points"


def _changes(entry: Scorecard) -> str:
    changes = dict.fromkeys(finding.change for finding in entry.findings)
    return f" Change the client first: {' '.join(changes)}" if changes else ""
