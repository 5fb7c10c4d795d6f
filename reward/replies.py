"""The parts of a model's reply that a scorer reads: its answer, and any JSON in that."""

import json
import re
from collections.abc import Iterator
from typing import Any

_THINKING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
    "<unused94>": "<unused95>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
"""How open-weight models mark their thinking, where the server leaves it in the reply."""

_MARK_STARTS = {mark[0] for marks in _THINKING.items() for mark in marks}
_JSON_START = re.compile(r'\{\s*"|\[\s*[{"]')
_MAX_JSON_STARTS = 64
_MARKED = re.compile(
    r"<(?:final_)?answer>([^<]{1,200})</|^#### ?([-$]*\d[\d,.]*)\s*$"
    r"|\bfinal answer(?: is\b|\**:)[*: ]*([^\s*:][^\n]{0,200}?)(?:\. |$)",
    re.IGNORECASE | re.MULTILINE,
)


def without_thinking(reply: str) -> str:
    """The answer alone. A reply that was cut off while it thought has none."""
    if not any(map(reply.__contains__, _MARK_STARTS)):
        return reply
    answer = reply
    for opening, closing in _THINKING.items():
        *closed, last = answer.split(closing)
        # Some chat templates write the opening mark themselves, so the reply has only the other.
        answer = "".join(part[: max(0, part.find(opening))] for part in closed) + last
        if answer.lstrip().startswith(opening):
            return ""
    return reply if answer == reply else answer.strip()


def marked_answer(reply: str) -> str:
    """What it last marks as its answer, by a tag, `####` or "Final answer"; or all of it."""
    return "".join(found[-1]) if (found := _MARKED.findall(reply)) else reply


def whole_json(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or list that the text is, with nothing but a code fence round it."""
    bare = text.strip().removeprefix("```json").strip("`")
    try:
        value = json.loads(bare, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def json_values(text: str) -> Iterator[Any]:
    """Each outermost JSON object or list in a text, bare, in a code fence or among sentences."""
    if (whole := whole_json(text)) is not None:
        return iter([whole])
    return (value for *_, value in json_spans(text))


def json_spans(text: str) -> Iterator[tuple[int, int, Any]]:
    """The start, end and value of each outermost object, or list of objects or strings."""
    decoder, at = json.JSONDecoder(strict=False), 0
    for _ in range(_MAX_JSON_STARTS):
        if not (start := _JSON_START.search(text, at)):
            return
        try:
            value, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            at = max(error.pos, start.end())  # what lies inside a broken value is not outermost
        except (ValueError, RecursionError):
            return
        else:
            yield start.start(), at, value
