"""Tools' refusals that nothing marks as errors, such as prose in any language.

A tool has few kinds of result, which differ in their values alone. So the reader is shown a few of
each kind, once, and its verdict then holds for all of them.
"""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle

from msgspec import structs

from gateway.scoring import episodes
from gateway.scoring.episodes import Step
from gateway.scoring.reactions import exam, reader, results
from gateway.scoring.reactions.reader import Finding, Passage
from gateway.store.log.readings import Reading, ResultKind
from gateway.store.protocol import Store
from gateway.wire import document
from policies.problems import wording

SHOWN, MAJORITY = 5, 3
"""Results of one kind that the reader waits for, and the verdicts that settle it."""
FIRST_WORDS, LAST_WORDS, MOST_KINDS = 8, 3, 200
FIRST_KINDS, REQUESTS_A_KIND = 40, 2000
"""So many kinds are read at once, and one more for so many requests."""
ACCEPTED = "OK"


def marked(reading: Reading, step: Step) -> Step:
    """The step, flagged if its result is a known refusal. Takes note of a kind that is unread."""
    if not (name := _kind(step)):
        return step
    kinds = reading.results
    kinds[name] = kind = kinds.pop(name, None) or ResultKind()  # The latest is last.
    if kind.refusal is None and step.next_id not in (None, *kind.next_ids):
        kind.next_ids = [*kind.next_ids, str(step.next_id)][-SHOWN:]
    if len(kinds) > MOST_KINDS:
        oldest = list(kinds)[: MOST_KINDS // 2]
        del kinds[min(oldest, key=lambda old: (kinds[old].refusal is not None, _seen(kinds[old])))]
    return structs.replace(step, flagged=True) if kind.refusal else step


def due(reading: Reading) -> list[str]:
    """The kinds that are ready to be read."""
    allowed = FIRST_KINDS + reading.noticed // REQUESTS_A_KIND - reading.kinds_read
    ready = (name for name, kind in reading.results.items() if _seen(kind) == SHOWN)
    return list(ready)[: max(0, allowed)]


def passages(store: Store, name: str, kind: ResultKind) -> list[Passage]:
    """One for each result that the log still has."""
    found = []
    for episode in episodes.answered_by(store, kind.next_ids, most=1, since=0).values():
        if step := next((each for each in episode.steps if _kind(each) == name), None):
            call = reader.shown_call(step.call.full_name, step.call.arguments)
            found.append(Passage("", "", episode.query, call, step.result, by_tool=True))
    return found


def is_refusal(read: Callable[[Passage], Finding], shown: Sequence[Passage]) -> bool | None:
    """None if too few were left, or could be read, to tell."""
    verdicts: list[bool | None] = []
    for passage in shown:
        verdicts.append(failed := read(passage).failed)
        if verdicts.count(failed) == MAJORITY:
            return failed
    return None


def flaw(read: Callable[[Passage], Finding], shown: Sequence[Passage]) -> str:
    """Why the reader can't be believed: it finds fault with these calls when they succeed too."""
    accepted = (exam.Question(replace(each, next=ACCEPTED), failed=False) for each in cycle(shown))
    return exam.flaw(read, accepted)


def _seen(kind: ResultKind) -> int:
    return len(kind.next_ids)


def _kind(step: Step) -> str:
    """A hash of the tool and the ends of its result, less any value. "" if it needs no reader."""
    text = (step.result or "").strip()
    if not 0 < len(text) <= results.LONGEST_ERROR or results.read(step).error:
        return ""
    arguments = document.loosely(step.call.arguments.encode())
    for value in arguments.values() if isinstance(arguments, dict) else ():
        if isinstance(value, str) and value and value in text:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", wording.BLANK, text)
    said = wording.pattern(text).split()
    words = [step.call.full_name, *said[:FIRST_WORDS], *said[-LAST_WORDS:]]
    return hashlib.blake2b(" ".join(words).encode(), digest_size=8).hexdigest()
