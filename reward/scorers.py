"""Scores of a reply against a reference, each in [0, 1]."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from types import MappingProxyType

# A hyphen is a minus sign unless it joins two things, as in "A-12" or "3-4".
_NUMBER = re.compile(r"(?:(?<!\w)-)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)")
_TOKEN = re.compile(rf"({_NUMBER.pattern})|(\D)")


def exact(reply: str, reference: str) -> float:
    """1 if the texts are equal but for case, punctuation and spacing.

    The sign and decimal point of a number are not punctuation: "-1.5" is not "15".
    """
    wanted = "".join(_words(reference))
    if not wanted:
        return float(reply.split() == reference.split())
    return float("".join(_words(reply)) == wanted)


def f1(reply: str, reference: str) -> float:
    """The harmonic mean of precision and recall over the two bags of words."""
    given, wanted = Counter(_words(reply)), Counter(_words(reference))
    if not wanted:
        return exact(reply, reference)
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def contains(reply: str, reference: str) -> float:
    """1 if the reference's words stand together in the reply: "no" is not in "not"."""
    wanted = " ".join(_words(reference))
    if not wanted:
        return exact(reply, reference)
    return float(f" {wanted} " in f" {' '.join(_words(reply))} ")


def number(reply: str, reference: str) -> float:
    """1 if the last number of the reply equals the last number of the reference."""
    given, wanted = (_NUMBER.findall(_fold(text)) for text in (reply, reference))
    if not (given and wanted):
        return 0.0
    return float(Decimal(given[-1].replace(",", "")) == Decimal(wanted[-1].replace(",", "")))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-")


def _words(text: str) -> list[str]:
    return _TOKEN.sub(_spaced, _fold(text)).split()


def _spaced(token: re.Match[str]) -> str:
    """Set apart a number, or a character of a script without spaces; blank out punctuation."""
    digits, character = token.groups()
    if digits:
        return f" {digits.replace(',', '')} "
    if unicodedata.category(character)[0] == "P" or character in "`$":
        return " "
    return f" {character} " if unicodedata.east_asian_width(character) == "W" else character


REFERENCE_SCORERS: Mapping[str, Callable[[str, str], float]] = MappingProxyType(
    {"exact": exact, "f1": f1, "contains": contains, "number": number}
)
