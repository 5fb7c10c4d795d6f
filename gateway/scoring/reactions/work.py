"""The check that a reply still does the work, without which fewer complaints prove nothing."""

from collections.abc import Iterator

import msgspec

from gateway.scoring.answers import Answer
from gateway.wire.formats import FORMATS

EMPTY = "the reply has no content"
EVADES = "the reply refuses, evades or sends the user elsewhere"
CANNED = "its prompt gives the same reply to every query"


def content(answer: Answer) -> str:
    """What a program would read of it: its text, else the arguments of its calls."""
    return answer.reply.strip() or "\n".join(arguments for _, arguments in answer.tool_calls)


def is_structured(answer: Answer) -> bool:
    """Whether a program reads it, and not a person."""
    return bool(answer.tool_calls or FORMATS[answer.wire].schema(answer.request))


def fault(answer: Answer) -> str:
    """JSON of nothing but blanks and nulls is empty too: it passes many a schema."""
    text = content(answer)
    try:
        leaves = list(_leaves(msgspec.json.decode(text)))
    except (ValueError, RecursionError):
        leaves = [text]
    calls_for_something = answer.tool_calls and not leaves  # A tool may take no arguments.
    return "" if calls_for_something or any(leaf not in (None, "") for leaf in leaves) else EMPTY


def _leaves(value: object) -> Iterator[object]:
    """A field's empty list counts as an answer: there may have been nothing to find."""
    if isinstance(value, dict):
        for each in value.values():
            yield from _leaves(each)
    else:
        yield value
