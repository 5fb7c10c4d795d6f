"""Read one cell as text, an outcome or a chat. Each raises `ValueError` with the reason."""

import json
import math
import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple, Self

from gateway.errors import CausewayError

MAX_TEXT_CHARS = 1_000_000

_GOOD = ("yes", "y", "true", "t", "pass", "passed", "correct", "good", "up", "thumbs up", "👍")
_BAD = ("no", "n", "false", "f", "fail", "failed", "incorrect", "bad", "down", "thumbs down", "👎")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?) ?(%?)", re.ASCII)
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


class Scale(NamedTuple):
    """The numbers that stand for the worst outcome and the best."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def parse(cls, text: str) -> Self:
        number = r"-?\d{1,9}(?:\.\d+)?"
        found = re.fullmatch(rf"(?:({number})\.\.)?({number})", text.strip())
        if not found or float(found[1] or 0) >= float(found[2]):
            raise CausewayError(f"--scale takes a range such as 0..100 or 1..5, not {text!r}")
        return cls(float(found[1] or 0), float(found[2]))


def is_blank(value: object) -> bool:
    """Data frames write a missing value as NaN."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def text(value: object, field: str) -> str:
    """Text is kept word for word, outer spaces included."""
    if isinstance(value, str):
        if len(value) > MAX_TEXT_CHARS:
            raise ValueError(f"the {field} is longer than {MAX_TEXT_CHARS:,} characters")
        if _UNSTORABLE.search(value):
            raise ValueError(f"the {field} holds a NUL or half a surrogate pair")
        return value
    if is_blank(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"the {field} is not text but a {type(value).__name__}")
    return str(value)


def outcome(value: object, scale: Scale) -> float:
    """A number on the scale, a percentage, or a word such as yes or no."""
    if is_blank(value):
        raise ValueError("the outcome is empty")
    shown = repr(value if isinstance(value, str) else str(value))[:40]
    spelled = unicodedata.normalize("NFKC", str(value)).casefold().strip().rstrip("\ufe0f")
    if (word := spelled.replace("_", " ")) in _GOOD + _BAD:
        return float(word in _GOOD)
    if len(spelled) > 40 or not (found := _NUMBER.fullmatch(spelled)):
        raise ValueError(f"the outcome {shown} is not a number, a percentage, or yes or no")
    low, high = (Decimal(str(end)) for end in (Scale(0, 100) if found[2] else scale))
    number = Decimal(found[1].replace(",", "."))
    if not low <= number <= high:
        advice = "" if found[2] else "; give its range with --scale, such as 0..100 or 1..5"
        raise ValueError(f"the outcome {shown} is outside {float(low):g}..{float(high):g}{advice}")
    return float((number - low) / (high - low))


def chat(value: object) -> tuple[str, str]:
    """The system prompt and the query of OpenAI-style messages, or of their JSON text."""
    try:
        messages = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError("the messages are not JSON") from None
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise ValueError("the messages are not a list of objects")
    turns = [(str(each.get("role", "tool")).strip().lower(), each) for each in messages]
    if unknown := {role for role, _ in turns}.difference(_ROLES):
        raise ValueError(f"a message's role is {min(unknown)[:40]!r}, not one of {_ROLES}")
    prompts = (each for role, each in turns if role in ("system", "developer"))
    queries = (each for role, each in reversed(turns) if role == "user")
    return _content(next(prompts, {}), "prompt"), _content(next(queries, {}), "query")


def _content(message: dict[str, object], field: str) -> str:
    content = message.get("content")
    if not isinstance(content, list):
        return text(content, field)
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(text(part, field) for part in parts if part is not None)
