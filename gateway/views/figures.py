"""Numbers and times in the words that people read them in. What is unknown is a dash."""

import time
from datetime import UTC, datetime

from gateway.store.learning.runs import Run
from gateway.store.log.counting import PEOPLE, REACTION
from gateway.wire.document import readable

__all__ = [
    "ago",
    "count",
    "counted",
    "dollars",
    "excerpt",
    "gist",
    "moment",
    "percent",
    "points",
    "readable",
    "score",
    "scorer",
    "signed",
]

UNKNOWN = "–"

_SCORERS = {PEOPLE: "ratings", REACTION: "reactions", "judge": "the judge", "check": "the check"}


def count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def counted(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def percent(share: float | None) -> str:
    """Never rounds a share to none or to all of it."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def score(outcome: float | None) -> str:
    return UNKNOWN if outcome is None else f"{outcome:.2f}".replace("-", "−")


def scorer(name: str) -> str:
    """What outcomes are stored under, in words. A version stays, as two are never pooled."""
    kind, _, version = name.partition(":")
    if kind not in _SCORERS:
        return f"{kind} (version {version})" if version.isdigit() else name
    return f"{_SCORERS[kind]} ({version})" if version and kind != REACTION else _SCORERS[kind]


def signed(value: float | None, digits: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:+z,.{digits}f}".replace("-", "−")


def points(difference: float | None) -> str:
    """A difference of outcomes, in hundredths."""
    return UNKNOWN if difference is None else signed(100 * difference, 1)


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def ago(at: float) -> str:
    seconds = time.time() - at
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:,.0f} {unit} ago"
    return "just now"


def excerpt(text: str, length: int = 80) -> str:
    """The beginning of a text, on one line."""
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def gist(run: Run) -> str:
    """What a run came to, or what it is doing."""
    if run.finished_at is None:
        return run.progress
    result = run.result or {}
    return run.error or str(result.get("summary") or result.get("conclusion") or "")
