"""An episode as the writer is shown it: cut to fit round the step that went wrong."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from gateway.scoring.episodes import Episode, Step
from gateway.wire.turns import Turn

BEFORE, AFTER = 3, 3
"""Calls."""
LONG, SHORT = 700, 150
"""Characters of each part of the step itself, and of those round it."""
RECALLED = 3

_IDENTIFIER, _WORD = re.compile(r'"([\w.:/-]{5,80})"'), re.compile(r"[a-z]{3,}")
_DATE = re.compile(r"\d{4}-\d\d-")


def excerpt(episode: Episode, request_id: str, error: str = "", turns: Sequence[Turn] = ()) -> str:
    """Round the request's call that met `error`. If it made none, the episode's last calls.

    `turns` are that request's own, which may tell what the model knew from earlier episodes.
    """
    steps = episode.steps
    own = [place for place, step in enumerate(steps) if step.request_id == request_id]
    if not own:
        return "\n".join(_earlier(steps, BEFORE + AFTER))
    place = next((each for each in own if error in (steps[each].result or "")), own[0])
    later = steps[place + 1 :]
    lines = [*_recalled(steps[place], turns), *_earlier(steps[:place], BEFORE)]
    lines += _in_full(steps[place])
    lines += (f"Then: {_in_brief(step, 2 * SHORT)}" for step in later[:AFTER])
    if len(later) > AFTER:
        lines.append(f"Then {len(later) - AFTER} more calls.")
    if episode.reply:
        lines.append(f"The last reply: {_cut(episode.reply, 2 * SHORT)}")
    return "\n".join(lines)


def _recalled(step: Step, turns: Sequence[Turn]) -> Iterator[str]:
    """Where earlier results spoke of the things that the call names, the error's own first."""
    error = step.result or ""
    words = set(_WORD.findall(error.lower()))
    quoted = dict.fromkeys(_IDENTIFIER.findall(step.call.arguments[: 4 * LONG]))
    named = [value for value in quoted if any(map(str.isdigit, value)) and not _DATE.match(value)]
    named.sort(key=lambda value: (value not in error, words.isdisjoint(_WORD.findall(value))))
    results, shown = [turn.text for turn in reversed(turns) if turn.role == "tool"], list[str]()
    for value in named:
        text = next((text for text in results if value in text and text != error), None)
        if text and len(shown) < RECALLED and not any(value in each for each in shown):
            start = max(text.find(value) - SHORT // 2, 0)
            shown.append(_cut(text[start : start + 2 * SHORT], 2 * SHORT))
            yield f"An earlier result had said: … {shown[-1]} …"


def _earlier(steps: Sequence[Step], most: int) -> Iterator[str]:
    if len(steps) > most:
        yield f"First {len(steps) - most} other calls."
    yield from (f"Earlier: {_in_brief(step, SHORT)}" for step in steps[-most:])


def _in_full(step: Step) -> Iterator[str]:
    yield f"The call in question: {_cut(str(step), LONG)}"
    if step.is_unknown:
        yield f"The tools on offer: {_cut(', '.join(step.offered), LONG)}"
    elif step.tool:
        if step.tool.description:
            yield f"The tool's description: {_cut(step.tool.description, LONG)}"
        if wanted := (step.tool.schema or {}).get("properties"):
            yield f"Its parameters: {_cut(msgspec.json.encode(wanted).decode(), LONG)}"
    if step.result is not None:
        yield f"Its result: {_cut(step.result, LONG)}"


def _in_brief(step: Step, length: int) -> str:
    if step.result is None:
        return f"{_cut(str(step), length)}, whose result never came back"
    return f"{_cut(str(step), length)} returned {_cut(step.result, SHORT) or 'nothing'}"


def _cut(text: str, length: int) -> str:
    """On one line, so that no result can pass for another part. Its middle goes first."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length // 2]} … {text[-length // 2 :]}"
