"""Turning quiet conversations into outcomes: their messages are read, and their silences count."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from gateway.llm.client import Calls
from gateway.scoring.answers import Answer
from gateway.scoring.reactions import reader, work
from gateway.scoring.reactions.reader import Passage
from gateway.store.log import outcomes, reactions, readings, requests
from gateway.store.log.outcomes import Outcome
from gateway.store.log.reactions import SCORER, Reaction
from gateway.store.log.readings import Step
from gateway.store.protocol import Store
from policies.rollout.pacing import Rate
from policies.rollout.silence import WORK

T = TypeVar("T")

MOST_READ = 8
"""Messages of one conversation. A later one is left unread, and its reply without an outcome."""
WORK_SHARE = 1 / 3
"""Of the conversations that are counted during a test, those whose work the reader checks."""
CANNED_AFTER, CANNED_WINDOW = 12, 500

Conversation = Sequence[Step]


def is_sampled(conversation: str, chance: float) -> bool:
    """By a hash of its id, which knows nothing of its arm or of what was said."""
    digest = hashlib.blake2b(conversation.encode(), digest_size=4).digest()
    return int.from_bytes(digest) < chance * 2**32


def outcome(reaction: Reaction) -> Outcome:
    cause = reaction.cause if reaction.failed else ""
    return Outcome(reaction.request_id, SCORER, float(not reaction.failed), cause or None)


@dataclass(frozen=True)
class Settler:
    """Counts conversations of one route that were each sampled with the same `chance`."""

    store: Store
    route: str
    chance: float
    reader: str | None
    """The model that reads, if one may."""
    calls: Callable[[], Calls]

    def count(self, conversations: Sequence[Conversation], *, silences: bool) -> Rate:
        """Give their replies outcomes, and say how many of the conversations failed.

        Without `silences`, only a failure is an outcome. Raises `BudgetSpent` and `Unreachable`.
        """
        ids = [step.id for steps in conversations for step in steps]
        self._read(conversations, reactions.load(self.store, ids))
        drawn = reactions.load(self.store, ids)
        self._note_accepted([each for each in drawn.values() if each.kind == "validator"])
        repairs, given = reactions.repairs(self.store, ids), readings.counted(self.store, ids)
        failed = {id for id, each in drawn.items() if each.failed}
        found = [outcome(drawn[id]) for id in failed]
        if silences:
            unread = {id for id, each in drawn.items() if each.failed is None}
            found += [Outcome(id, SCORER, 1.0) for id in set(ids) - failed - repairs - unread]
            outcomes.discard(self.store, SCORER, unread & given.keys())
        changed = [each for each in found if given.get(each.request_id) != each.outcome]
        outcomes.save(self.store, self.route, changed)
        fresh = [steps for steps in conversations if steps[0].id not in repairs]
        return Rate(sum(any(step.id in failed for step in c) for c in fresh), len(fresh))

    def check(self, conversations: Sequence[Conversation], *, by_reader: bool) -> None:
        """Record whether each did the work, which a live test sets beside any gain."""
        drawn = reactions.load(self.store, [step.id for steps in conversations for step in steps])
        share = self.chance * WORK_SHARE if by_reader else 1.0
        sampled = (steps for steps in conversations if is_sampled(steps[0].conversation, share))
        due = {step.id: step for step in (_answering(steps, drawn) for steps in sampled)}
        for id in readings.counted(self.store, list(due), WORK):
            del due[id]
        if not due:
            return
        after = max(step.serial for step in due.values()) - CANNED_WINDOW
        canned = readings.canned(self.store, self.route, after, CANNED_AFTER)

        def checked(id: str, answer: Answer) -> Outcome:
            fault = work.CANNED if due[id].variant in canned else work.fault(answer)
            if fault or not by_reader:
                return Outcome(id, WORK, float(not fault), fault or None)
            # A check's reason is trusted, so it is never the reader's, whom a user could sway.
            if (failed := reader.read(self.calls(), Passage.of(answer)).failed) is None:
                return Outcome(id, WORK, None)
            return Outcome(id, WORK, float(not failed), work.EVADES if failed else None)

        outcomes.save(self.store, self.route, list(self._each(list(due), checked)))

    def _read(self, conversations: Sequence[Conversation], drawn: dict[str, Reaction]) -> None:
        def read(id: str, answer: Answer) -> Reaction:
            failed, cause, wanted = reader.read(self.calls(), Passage.of(answer, drawn[id].said))
            verdict = {"failed": failed, "cause": cause, "wanted": wanted}
            chance = 1.0 if id in kept_in else self.chance
            return replace(drawn[id], **verdict, chance=chance, reader=self.reader)

        revised = (c for c in conversations if not is_sampled(c[0].conversation, self.chance))
        kept_in = {step.id for steps in revised for step in steps}
        unread = [
            each.request_id
            for steps in conversations
            for each in _messages(steps, drawn)[:MOST_READ]
            if self.reader and each.reader is None
        ]
        done: list[Reaction] = []
        try:
            done.extend(self._each(unread, read))
        finally:  # What was paid for is kept.
            reactions.save(self.store, done)

    def _note_accepted(self, rejected: Sequence[Reaction]) -> None:
        """What a validator wanted is the retry that drew no more complaints."""
        retries = [each.next_id for each in rejected if each.next_id and not each.wanted]
        again = reactions.load(self.store, retries)
        accepted = {
            request.id: work.content(Answer.logged(request))[: reactions.LONGEST_TEXT]
            for request in requests.each(self.store, retries)
            if request.ended == "completed" and request.id not in again
        }
        known = (each for each in rejected if each.next_id in accepted)
        reactions.save(self.store, (replace(e, wanted=accepted[e.next_id or ""]) for e in known))

    def _each(self, ids: Sequence[str], act: Callable[[str, Answer], T]) -> Iterator[T]:
        if not ids:
            return
        workers = self.calls().config.learning.concurrency
        with ThreadPoolExecutor(workers) as pool:
            for start in range(0, len(ids), 4 * workers):
                batch = requests.load(self.store, ids[start : start + 4 * workers])
                yield from pool.map(lambda r: act(r.id, Answer.in_full(self.store, r)), batch)


def _messages(steps: Conversation, drawn: dict[str, Reaction]) -> list[Reaction]:
    return [each for step in steps if (each := drawn.get(step.id)) and each.kind == "message"]


def _answering(steps: Conversation, drawn: dict[str, Reaction]) -> Step:
    """The first reply that the user saw: before it come only tool calls and rejected tries."""
    seen = (s for s in steps if s.id in drawn and drawn[s.id].kind in ("message", "regenerated"))
    return next(seen, steps[-1])
