"""Queries that two prompts or two models answered differently, side by side."""

from collections.abc import Iterable

from msgspec import Struct

from gateway.learner.comparison.measures import spoken
from gateway.store.learning import evidence
from gateway.store.learning.replays import Replay
from gateway.store.protocol import Store


class Changed(Struct, frozen=True):
    query: str
    reference: str
    before: str
    after: str
    gain: float


def changed(store: Store, before: Iterable[Replay], after: Iterable[Replay]) -> list[Changed]:
    """The cases whose outcome moved, the worst loss first."""
    earlier = {each.case_id: (_said(each), each.outcome) for each in before}
    said, found = evidence.words(store, list(earlier)), []
    for new in after:
        reply, outcome = earlier.get(new.case_id, ("", None))
        if outcome is not None and new.outcome is not None and new.outcome != outcome:
            reference = said[new.case_id].reference
            found.append(Changed(new.query, reference, reply, _said(new), new.outcome - outcome))
    return sorted(found, key=lambda each: (each.gain, each.query))


def _said(replay: Replay) -> str:
    return spoken(replay.reply, replay.tool_calls)
