"""The LLM that scores replies. It sees the client's baseline, and never the variant."""

import re
from typing import NamedTuple

from gateway.config import Route
from gateway.llm import prompts
from gateway.llm.client import CallFailed, Calls
from gateway.scoring.answers import Answer
from reward.replies import json_values, without_thinking

_TAG = re.compile(r"<score>([^<]*)</score>", re.IGNORECASE)
_LABELS = tuple(
    re.compile(rf"{label}[\s\"'*]{{0,8}}([^\n\"}}]{{0,200}})", re.IGNORECASE | re.MULTILINE)
    for label in (
        r"(?<!\\)[\"']score[\"'] ?:",  # JSON that is broken, or cut short
        r"^[ *#-]{0,6}(?:final |overall )?score\*{0,2} ?[:=]",
        r"\bscore[\"'*]{0,2} ?[:=]",
    )
)
_NUMBER = r"\d{1,6}(?:\.\d+|,\d{1,2})?|\.\d+"
_SCORE = re.compile(
    rf"[\s*]*(?P<points>{_NUMBER})\**"
    rf"(?:\s*+[(\[]?\s*(?:/|out of|of)\s*(?P<top>{_NUMBER})[)\]]?|\s*(?P<percent>%))?(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
# After a number, the signs that it is on a scale that we haven't read, or is no score at all.
_DOUBT = re.compile(
    r"[a-z]|\W*(?:\d|(?:to|or|of|in|points?)\b)|[^.]*?(?:/|\b(?:scale|out of|stars?|max\w*)\b)",
    re.IGNORECASE,
)
_TOPS = ("max_score", "max", "out_of", "scale")
_REASONS = ("reason", "reasoning", "explanation", "rationale", "fault")
_WINNER = re.compile(r"<winner>\W*(?:reply )?(a|b|tie)\W*</winner>", re.IGNORECASE)
_BARE_WINNER = re.compile(r"\A\W*(?:reply )?(a|b|tie)\W*\Z", re.IGNORECASE)
_CONFLICT = re.compile(r"<conflict>([^<]*)</conflict>", re.IGNORECASE)
_NO_CONFLICT = re.compile(r"\W*(?:none|no|no conflicts?(?: found)?|n/a)\W*", re.IGNORECASE)


class Unreadable(CallFailed):
    """The check's reply gives no verdict."""


class Verdict(NamedTuple):
    score: float | None
    reason: str = ""


def grade(calls: Calls, route: Route, answer: Answer) -> Verdict:
    request = prompts.render("judge", route=route, answer=answer)
    return read_verdict(calls.ask("judge", request).text)


def prefer(calls: Calls, route: Route, answer: Answer, first: str, second: str) -> float | None:
    """1 if the judge prefers the first of two replies to `answer`'s request, and 0.5 for a tie."""
    request = prompts.render("prefer", route=route, answer=answer, first=first, second=second)
    said = without_thinking(calls.ask("judge", request).text)
    found = _WINNER.findall(said) or _BARE_WINNER.findall(said)
    return {"a": 1.0, "b": 0.0, "tie": 0.5}[found[-1].lower()] if found else None


def read_verdict(text: str) -> Verdict:
    """The last score in a tag, in JSON or after a label, or a bare number that ends the text.

    A number outside [0, 1] with no stated scale is no score: clipping it would be a guess.
    """
    text = without_thinking(text).strip()
    scored = [
        fields
        for value in json_values(text)
        if isinstance(value, dict)
        and "score" in (fields := {key.lower(): each for key, each in value.items()})
    ]
    # A tag inside the JSON is one that its reason quotes, and JSON outside the tag is quoted too.
    tags = list(_TAG.finditer(text))
    if scored and not (tags and "}" not in text[tags[-1].end() :]):
        return _json_verdict(scored[-1])
    for found in (tags, *(list(label.finditer(text)) for label in _LABELS)):
        if found:
            return _verdict(found[-1][1], text[: found[-1].start()])
    reason, _, last_line = text.rpartition("\n")
    bare = _SCORE.fullmatch(last_line)
    return _verdict(last_line, reason) if bare and not bare["rest"].strip(".*") else Verdict(None)


def _json_verdict(fields: dict[str, object]) -> Verdict:
    top = next((f"/{fields[key]}" for key in _TOPS if key in fields), "")
    reason = next((str(fields[key]) for key in _REASONS if key in fields), "")
    return _verdict(f"{fields['score']}{top}", reason)


def _verdict(score: str, reason: str) -> Verdict:
    if not (found := _SCORE.match(score)) or _DOUBT.match(found["rest"]):
        return Verdict(None)
    points = float(found["points"].replace(",", "."))
    top = 100 if found["percent"] else float((found["top"] or "1").replace(",", "."))
    return Verdict(points / top, reason.strip(' \n{"')) if 0 < top >= points else Verdict(None)


def conflict(calls: Calls, baseline: str, text: str, *, from_users: bool = False) -> str | None:
    """Why a person must decide on a candidate, if the judge or else the writer's model says so.

    Text that is drawn `from_users` may not state a fact either. Raises `Unreadable`.
    """
    request = prompts.render("conflict", baseline=baseline, text=text, from_users=from_users)
    reply = calls.ask("judge", request)
    said = without_thinking(reply.text).replace(request.rpartition("\n")[2], "")
    if not (found := [" ".join(each.split()) for each in _CONFLICT.findall(said) if each.strip()]):
        raise Unreadable("the check's reply had no verdict")
    return next(
        (each[:300].rstrip(".") for each in found if not _NO_CONFLICT.fullmatch(each)), None
    )
