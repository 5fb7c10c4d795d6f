"""Which of an agent's calls went wrong by its own doing, and which only met bad luck."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from gateway.scoring.episodes import Step
from gateway.scoring.reactions import results
from gateway.scoring.reactions.results import Says
from gateway.wire import document
from reward import checks

REPEATED = "the same call was repeated, and got the same result"

_WORKED = (Says.FINE, Says.NOT_YET)
_NAMES_SOMETHING = re.compile(r"(?:id|number|code|ref|reference|sku)s?$", re.IGNORECASE)
_WORD, _DIGITS = re.compile(r"[\w.-]+"), re.compile(r"\d{3,}")
_ORDERING = re.compile(r"\b(?:first|before|until|after)\b", re.IGNORECASE)

Told = Callable[[Step], str | None]
"""All the text that the model had when it made a call; None if that isn't known."""


class Verdict(NamedTuple):
    step: Step
    error: str = ""
    """The tool's message, whoever's fault it was."""
    cause: str = ""
    """Why the call was wrong, if it was."""
    wanted: str = ""
    """The later calls that put it right."""
    tools: tuple[str, ...] = ()
    """Those that could do what it was for."""


def judge(steps: Sequence[Step], told: Told) -> Iterator[Verdict]:
    """A verdict for each call that has a result, in the light of the calls round it."""
    read = [(step, results.read(step)) for step in steps if step.result is not None]
    for place, (step, result) in enumerate(read):
        later = [each for each in read[place + 1 :] if each[0].request_id != step.request_id]
        mending = _mending(step, [each for each, its in later if its.says in _WORKED])
        if cause := _cause(step, result, read[:place], mending, told):
            wanted = ", then ".join(map(str, mending)) if result.says not in _WORKED else ""
            yield Verdict(step, result.error, cause, wanted, _tools(step, result.error, mending))
        else:
            yield Verdict(step, result.error)


def _cause(
    step: Step,
    result: results.Result,
    earlier: Sequence[tuple[Step, results.Result]],
    mending: Sequence[Step],
    told: Told,
) -> str:
    name, says = step.call.full_name, result.says
    if says in (Says.MISHAP, Says.NOT_YET):
        return ""
    if says is Says.FINE:
        return f"{name}: {REPEATED}" if _repeats(step, earlier) else ""
    if step.is_unknown:
        return f"{name}: there is no such tool"
    if len(mending) == 1 and _is_same(step, mending[0]):
        return ""  # The call was right, for it worked when it was tried again.
    if says is Says.REFUSED:
        return f"{name}: {result.error}"
    if misshapen := _misshapen(step):
        return f"{name}: {misshapen}"
    if says is Says.UNEXPLAINED:  # It may have been a timeout.
        mended = mending and not _is_about_another(step, mending[-1])
        return f"{name}: {result.error or 'an error'}" if mended else ""
    respelt = mending and _digits(step) and _digits(step) == _digits(mending[-1])
    if respelt or _is_made_up(step, result.error, told):
        return f"{name}: {result.error}"
    return f"{name}: {REPEATED}" if _repeats(step, earlier) else ""


def _mending(step: Step, worked: Sequence[Step]) -> Sequence[Step]:
    """The next calls that worked, up to one of the same tool."""
    for place, each in enumerate(worked):
        if each.call.full_name == step.call.full_name:
            return worked[: place + 1]
    return ()


def _repeats(step: Step, earlier: Sequence[tuple[Step, results.Result]]) -> bool:
    """With no other call between, which might have changed the answer.

    A tool that takes no arguments, or returns nothing, is often meant to be called in a row.
    """
    if not earlier or not _arguments(step) or not step.result:
        return False
    last, _ = earlier[-1]
    return (
        last.request_id != step.request_id and _is_same(last, step) and last.result == step.result
    )


def _is_same(first: Step, second: Step) -> bool:
    return first.call.full_name == second.call.full_name and _arguments(first) == _arguments(second)


def _arguments(step: Step) -> object:
    parsed = document.loosely(step.call.arguments.encode())
    return step.call.arguments if parsed is None else parsed


def _digits(step: Step) -> list[str]:
    return _DIGITS.findall(step.call.arguments)


def _is_about_another(step: Step, later: Step) -> bool:
    ours, theirs = set(_digits(step)), set(_digits(later))
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def _misshapen(step: Step) -> str:
    name = step.call.full_name
    if step.tool and step.tool.schema:
        with suppress(checks.BadSchema):
            return checks.valid_tool_calls([(name, step.call.arguments)], {name: step.tool.schema})
    return ""


def _is_made_up(step: Step, error: str, told: Told) -> bool:
    """Whether it asked after a number that nobody had given it."""
    if not isinstance(arguments := _arguments(step), dict):
        return False
    numbers = [
        number
        for key, value in arguments.items()
        if isinstance(value, str | int) and (_NAMES_SOMETHING.search(key) or str(value) in error)
        for number in _DIGITS.findall(str(value))
    ]
    known = told(step) if numbers else None
    return known is not None and any(number.lstrip("0") not in known for number in numbers)


def _tools(step: Step, error: str, mending: Sequence[Step]) -> tuple[str, ...]:
    """Its own, and any that the error names in its place, as against one to call beforehand."""
    named = {word.strip(".") for word in _WORD.findall(error)}
    instead = () if mending or _ORDERING.search(error) else named & step.offered.keys()
    return tuple(sorted({*instead, *(() if step.is_unknown else [step.call.full_name])}))
