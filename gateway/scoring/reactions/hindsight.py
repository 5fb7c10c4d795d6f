"""Scoring a fresh reply by what came after the logged one: would it have drawn that complaint?"""

from collections.abc import Iterator
from itertools import chain, zip_longest

import msgspec

from gateway.config import Config
from gateway.llm.client import Calls
from gateway.scoring.answers import Answer, check
from gateway.scoring.reactions import reader, steps, work
from gateway.scoring.reactions.finding import form_fault
from gateway.scoring.reactions.reader import Finding, Passage
from gateway.scoring.scorers import Score
from gateway.store.learning.replays import Replayable
from gateway.store.log import reactions, readings, requests
from gateway.store.log.reactions import Reaction
from gateway.store.protocol import Store
from gateway.wire.reply import logged_calls
from reward.records import field_matches
from reward.scorers import f1

FEWEST_FAILURES, MOST_FAILURES, FEWEST_QUIET = 4, 200, 20
"""Cases. There are as many that drew no complaint as that did, to show what a rule breaks."""
RECURRING = 3
"""Failures for each distinct query that failed, at which the same few keep coming back."""


class Hindsight:
    """Scores the replays of a route whose outcomes are reactions."""

    version = "reaction:hindsight"

    def __init__(self, store: Store, config: Config, route: str, calls: Calls) -> None:
        self._store, self._name, self._calls = store, route, calls
        self._route, reading = config.route(route), readings.load(store, route)
        self.applies = reading.decides and not self._route.score
        self._reads = reading.trusts(reader.model(config, route))
        self._read: dict[Passage, Finding] = {}

    @property
    def calls_per_score(self) -> int:
        """At most."""
        return int(self.applies and self._reads)

    def recurs(self, model: str) -> bool:
        """Whether the failed queries are so few that the next will be among those in the log."""
        failed = readings.scored(self._store, self._name, model, 0, MOST_FAILURES)
        return len(failed) >= RECURRING * len({query for _, query, _ in failed}) > 0

    def cases(self, model: str) -> Iterator[Replayable]:
        """Requests whose replies failed, in turn with ones that drew no complaint.

        An episode that went well is stood for by its first call, where doing less would show.
        """
        if not self.applies:
            return
        failed = readings.scored(self._store, self._name, model, 0, MOST_FAILURES)
        if len(failed) < FEWEST_FAILURES:
            return  # Replays would have nothing to tell, so variants are tried live.
        quiet = readings.scored(self._store, self._name, model, 1, 2 * MOST_FAILURES)
        asked = {query for _, query, _ in failed}
        logged = requests.each(self._store, [id for id, _, _ in quiet], whole=False)
        calling = {each.id for each in logged if each.tool_calls}
        by_query = {each[1]: each for each in quiet if each[1] not in asked}
        by_query |= {each[1]: each for each in quiet if each[1] in by_query and each[0] in calling}
        quiet = list(by_query.values())[: max(len(failed), FEWEST_QUIET)]
        for id, query, created_at in filter(None, chain(*zip_longest(failed, quiet))):
            yield Replayable(id, query, None, created_at)

    def score(self, request_id: str, answer: Answer) -> Score:
        """Raises `BudgetSpent` and `Unreachable`, which say nothing about this reply."""
        failed, cause, wanted = self._judge(request_id, answer)
        if failed is None:
            return Score(None)
        why = (cause, wanted and f"Wanted: {wanted}") if failed else ()
        return Score(float(not failed), tuple(filter(None, why)))

    def _judge(self, request_id: str, answer: Answer) -> Finding:
        """The reader is asked only where nothing else tells."""
        if misshapen := form_fault(answer, self._route):
            return Finding(True, *misshapen)
        faults = (check(name, answer, self._route) for name in self._route.checks)
        if fault := next(filter(None, faults), work.fault(answer)):
            return Finding(True, fault)
        reaction = reactions.load(self._store, [request_id]).get(request_id)
        if reaction and reaction.kind == "tool" and not reaction.failed:
            reaction = None  # The call was right, and only met bad luck.
        if answer.request.get("tools") and (reaction is None or reaction.kind == "tool"):
            logged = next(requests.each(self._store, [request_id], ends=True), None)
            if logged and logged_calls(logged.tool_calls):
                found = steps.judge(answer, Answer.logged(logged), reaction)
                if isinstance(found, Finding):
                    return found
                unread = Finding(not answer.tool_calls, steps.NO_CALL)
                return self._ask(found) if self._reads else unread
        if reaction is None or not reaction.said:
            for_a_program = work.is_structured(answer) or self._route.json_schema
            asks = self._reads and not for_a_program
            return self._ask(Passage.of(answer)) if asks else Finding(False)
        passage = Passage.of(answer, reaction.said, hindsight=True)
        if reaction.kind == "message":
            return self._ask(passage)
        failed = self._rejected_again(reaction, work.content(answer), passage)
        return Finding(failed, reaction.cause)

    def _rejected_again(self, reaction: Reaction, fresh: str, passage: Passage) -> bool | None:
        """A program gives the same verdict on the same reply."""
        logged = requests.each(self._store, [reaction.request_id], since=reaction.created_at)
        rejected = "".join(work.content(Answer.logged(request)) for request in logged)
        if _same(fresh, rejected) or _same(fresh, reaction.wanted):
            return _same(fresh, rejected)
        if self._reads or not reaction.wanted:
            return self._ask(passage).failed
        return not _is_mended(fresh, rejected, reaction.wanted)

    def _ask(self, passage: Passage) -> Finding:
        """Prompts that give the same reply share one reading, and so its cost and its noise."""
        if self._reads and passage not in self._read:
            self._read[passage] = reader.read(self._calls, passage)
        return self._read.get(passage, Finding(None))


def _same(first: str, second: str) -> bool:
    try:
        return bool(msgspec.json.decode(first) == msgspec.json.decode(second))
    except (ValueError, RecursionError):
        return first == second


def _is_mended(fresh: str, rejected: str, accepted: str) -> bool:
    """Whether it is like the accepted retry wherever that differs from the rejected reply."""
    changed = [path for path, same in field_matches(rejected, accepted).items() if not same]
    if not changed:
        return f1(fresh, accepted) > f1(fresh, rejected)
    right = field_matches(fresh, accepted)
    return all(right.get(path) for path in changed)
