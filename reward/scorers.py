"""Scores of a reply against a reference, each in [0, 1]. A model's thinking is never scored."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import regex

from reward.numbers import GROUPED, SIGN, fold, last_number
from reward.replies import json_values, without_thinking

_UNSPACED = r"[[\p{Line_Break=SA}\p{East_Asian_Width=W}\p{Tibetan}\p{Javanese}]--[\p{P}\s]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{No}}\p{{Nl}}]--{_UNSPACED}]"
_WORD = regex.compile(
    "|".join(
        (
            # A number, whole: -1.5, 1/2, 3-4, 10:30.
            rf"(?<number>{SIGN}(?:{GROUPED}|[0-9]++|(?<![\w.])\.[0-9]++)(?:[-./:*^][0-9]++)*+)",
            # A grade or a blood group (A-, A*, AB-), and a negated variable (-x).
            r"(?<!\w)(?:(?:[a-z]|ab|rh)[-*](?![\w*-])|-[a-z](?!\w))",
            # A word, with the marks of C# or C++.
            rf"{_LETTER}++(?:[#+]++(?!\w))?",
            # In a script without spaces, a character with the vowels and tones that lean on it.
            rf"[เ-ไເ-ໄ]?{_UNSPACED}\p{{M}}*+[ะาະາ]?",
            r"!=|[[\p{S}%‰]--[`$^]]",
        )
    ),
    regex.V1,
)
_EMPHASIS = regex.compile(r"(?<![\w*])(\*{1,3}+)([^*]++)\1")
_SPACED_OPERATOR = regex.compile(r"(?<=[0-9])\s*+([-/:*^])\s*+(?=[0-9])")
_BOX = regex.compile(r"\\boxed\s*+\{((?:[^{}]|\{[^{}]*+\}){0,200}+)\}")


def exact(reply: str, reference: str) -> float:
    """1 if the texts are equal but for case, spacing and punctuation that means nothing.

    "Paris." is "paris", but "1/2" is not "12", "-1.5" is not "15", and "C#" is not "C".
    """
    if not (wanted := _run_together(reference)):
        return float(without_thinking(reply).split() == without_thinking(reference).split())
    return float(_run_together(reply) == wanted)


def f1(reply: str, reference: str) -> float:
    """The harmonic mean of precision and recall over the two bags of words."""
    given, wanted = Counter(_words(_plain(reply))), Counter(_words(_plain(reference)))
    if not wanted:
        return exact(reply, reference)
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def contains(reply: str, reference: str) -> float:
    """1 if the reference's words stand together in the reply: "no" is not in "not"."""
    if not (wanted := " ".join(_words(_plain(reference)))):
        return exact(reply, reference)
    return float(f" {wanted} " in f" {' '.join(_words(_plain(reply)))} ")


def number(reply: str, reference: str) -> float:
    r"""1 if the two texts' last numbers have one value. A `\boxed{}` number counts as the last."""
    given, wanted = (last_number(_unboxed(without_thinking(text))) for text in (reply, reference))
    return float(wanted is not None and given == wanted)


def fields(reply: str, reference: str) -> float:
    """The share of a JSON reference's fields that the reply's JSON matches.

    A reference that holds no JSON is one field, compared as `exact` does.
    """
    matches = field_matches(reply, reference)
    return sum(matches.values()) / len(matches) if matches else exact(reply, reference)


def field_matches(reply: str, reference: str) -> dict[str, bool]:
    """Whether the reply has each field right, by the field's path, such as `items[0].price`."""
    given, wanted = ([*json_values(without_thinking(text))] for text in (reply, reference))
    if not wanted:
        return {}
    alike = [value for value in given if type(value) is type(wanted[-1])]
    return dict(_compare(alike[-1] if alike else _ABSENT, wanted[-1]))


_ABSENT = object()


def _compare(given: Any, wanted: Any) -> Iterator[tuple[str, bool]]:
    pending = [("", given, wanted)]
    while pending:
        path, given, wanted = pending.pop()
        if isinstance(wanted, dict) and wanted:
            found = given if isinstance(given, dict) else {}
            prefix = f"{path}." if path else ""
            pending += [(prefix + k, found.get(k, _ABSENT), wanted[k]) for k in reversed(wanted)]
        elif isinstance(wanted, list) and any(isinstance(each, dict | list) for each in wanted):
            found = dict(enumerate(given)) if isinstance(given, list) else {}
            places = reversed(range(len(wanted)))
            pending += [(f"{path}[{n}]", found.get(n, _ABSENT), wanted[n]) for n in places]
        elif isinstance(wanted, list) and isinstance(given, list):
            yield path or "[]", Counter(map(_value, given)) == Counter(map(_value, wanted))
        else:
            yield path or "[]", _value(given) == _value(wanted)


_DECIMAL = regex.compile(rf"-?\p{{Sc}}?(?:{GROUPED}|0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:e[-+][0-9]++)?")


def _value(value: object) -> object:
    """What is compared of one field. Its punctuation counts: it may be an address or a code."""
    if isinstance(value, dict | list):
        return object() if value else type(value)
    if value is None or value is _ABSENT:
        return value
    text = " ".join(fold(str(value)).split()).removesuffix(".")
    return last_number(text) if _DECIMAL.fullmatch(text) else text


def _unboxed(text: str) -> str:
    boxes = [box for box in _BOX.findall(text) if any(map(str.isdigit, box))]
    return boxes[-1] if boxes else text


def _plain(text: str) -> str:
    return _EMPHASIS.sub(r" \2 ", fold(without_thinking(text)))


def _words(text: str) -> list[str]:
    return [
        regex.sub(r"[,$ ]", "", word[0]) if word["number"] else word[0]
        for word in _WORD.finditer(text)
    ]


def _run_together(text: str) -> str:
    """The words with no spaces, except where one keeps two numbers apart."""
    words = _words(_SPACED_OPERATOR.sub(r"\1", _plain(text)))
    return "".join(
        f" {word}" if before[-1:].isdigit() and word[-1].isdigit() else word
        for before, word in pairwise(["", *words])
    )


REFERENCE_SCORERS: Mapping[str, Callable[[str, str], float]] = MappingProxyType(
    {"exact": exact, "f1": f1, "contains": contains, "number": number, "fields": fields}
)

REVISION = 2
"""Rises whenever a built-in scorer comes to read some reply differently."""


def version(name: str) -> str:
    """What a built-in scorer's outcomes are stored under, so that revisions are never pooled."""
    return f"{name}:{REVISION}"
