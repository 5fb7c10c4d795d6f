"""Giving a route's reader its exam, as soon as the log has enough to set one from."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from gateway.llm.client import Calls
from gateway.scoring.answers import Answer
from gateway.scoring.reactions import exam, reader
from gateway.scoring.reactions.exam import FEWEST_MESSAGES, FEWEST_RETRIES, MOST_CASES
from gateway.scoring.reactions.reader import Passage
from gateway.store.log import reactions, readings, requests
from gateway.store.log.reactions import Reaction
from gateway.store.log.readings import Exam
from gateway.store.protocol import Store


def hold(
    store: Store, route: str, model: str, last: Exam | None, calls: Callable[[], Calls]
) -> Exam | None:
    """None if it is too early for one. A reader that fails has its verdicts taken back."""
    read = reactions.read_by(store, route, model, MOST_CASES)
    heard = reactions.has_heard(store, route, model)
    if last and last.stands_for(model) and not heard:
        return last
    if len(read) >= FEWEST_MESSAGES:
        ask, passages = partial(reader.read, calls()), list(_passages(store, read).values())
        flaw = exam.flaw(ask, exam.from_messages(passages, readings.openings(store, route)))
        if not (flaw or heard) and (deaf := exam.deafness(ask, passages)):
            return Exam(model, time.time(), deaf, barred=False)
    elif len(retries := reactions.accepted(store, route, MOST_CASES)) >= FEWEST_RETRIES:
        rejected = _passages(store, retries)
        pairs = [(rejected[e.request_id], e.wanted) for e in retries if e.request_id in rejected]
        flaw = exam.flaw(partial(reader.read, calls()), exam.from_retries(pairs))
    else:
        return None
    if flaw:
        readings.discard_verdicts(store, route, model)
    return Exam(model, time.time(), flaw, barred=bool(flaw))


def _passages(store: Store, drawn: Sequence[Reaction]) -> dict[str, Passage]:
    said = {each.request_id: each.said for each in drawn}
    return {
        request.id: Passage.of(Answer.in_full(store, request), said[request.id])
        for request in requests.each(store, list(said))
    }
