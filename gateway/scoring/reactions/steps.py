"""Scoring one replayed step of an agent against the logged one. No tool is ever run."""

from dataclasses import replace

from gateway.scoring.answers import Answer
from gateway.scoring.reactions.reader import Finding, Passage, shown
from gateway.store.log.reactions import Reaction
from gateway.wire import document

NO_CALL = "the reply calls no tool, though a call did this work"


def judge(fresh: Answer, logged: Answer, reaction: Reaction | None) -> Finding | Passage:
    """`reaction` is what made the logged step a failure, if it was one.

    Only a reader can tell whether a different call does the same work, so that is left to it.
    """
    ours, theirs = _calls(fresh), _calls(logged)
    if reaction is None:
        if not ours or ours == theirs:
            return Finding(not ours, "" if ours else NO_CALL)
        return replace(Passage.of(fresh), worked=shown(logged))
    if any(call in theirs for call in ours) and (len(theirs) == 1 or ours == theirs):
        return Finding(True, reaction.cause)
    if not reaction.said:  # It repeated itself, and anything else is an advance.
        return Finding(False)
    if not ours and reaction.wanted:
        return Finding(True, NO_CALL, reaction.wanted)
    if ours and reaction.wanted.startswith("{}({})".format(*fresh.tool_calls[0])):
        return Finding(False)
    return Passage.of(fresh, reaction.said, hindsight=True)


def _calls(answer: Answer) -> list[tuple[str, object]]:
    """Neither their order nor the layout of their arguments matters."""
    parsed = ((name, document.loosely(text.encode()) or text) for name, text in answer.tool_calls)
    return sorted(parsed, key=lambda call: call[0])
