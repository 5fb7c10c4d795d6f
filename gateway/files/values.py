"""Read one cell as text, a reference or an outcome. Each raises `ValueError` with the reason."""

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
_NUMBER = re.compile(r"([-+]?(?:\d++[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,3})?) ?(%?)", re.ASCII)
_ERRORS = {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"}
_ERRORS |= {"#CALC!", "#NV", "#WERT!", "#BEZUG!", "#N/D", "#N/B", "#VALEUR!", "#¡REF!", "########"}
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


def checked(value: object) -> object:
    if isinstance(value, str) and len(value) < 20 and value.strip() in _ERRORS:
        raise ValueError(f"it holds a spreadsheet's error, {value.strip()}")
    return value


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


def reference(value: object, field: str = "reference") -> str | None:
    """The right answer. A structure becomes its JSON text, and a boolean is spelled as in JSON."""
    if is_blank(value):
        return None
    if isinstance(value, list | dict | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return text(value, field)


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
