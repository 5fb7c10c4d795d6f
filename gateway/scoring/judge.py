"""The LLM that scores replies. It sees the client's baseline, and never the variant."""

import re

from gateway.config import Route
from gateway.llm import prompts
from gateway.llm.client import CallFailed, Calls
from gateway.scoring.answers import Answer
from gateway.scoring.verdicts import Verdict, read_verdict
from reward.replies import without_thinking

_WINNER = re.compile(r"<winner>\W*(?:reply )?(a|b|tie)\W*</winner>", re.IGNORECASE)
_BARE_WINNER = re.compile(r"\A\W*(?:reply )?(a|b|tie)\W*\Z", re.IGNORECASE)
_CONFLICT = re.compile(r"<conflict>([^<]*)</conflict>", re.IGNORECASE)
_NO_CONFLICT = re.compile(r"\W*(?:none|no|no conflicts?(?: found)?|n/a)\W*", re.IGNORECASE)


class Unreadable(CallFailed):
    """The check's reply gives no verdict."""


def grade(calls: Calls, route: Route, answer: Answer) -> Verdict:
    request = prompts.render("judge", route=route, answer=answer)
    return read_verdict(calls.ask("judge", request).text)


def prefer(calls: Calls, route: Route, answer: Answer, first: str, second: str) -> float | None:
    """1 if the judge prefers the first of two replies to `answer`'s request, and 0.5 for a tie."""
    request = prompts.render("prefer", route=route, answer=answer, first=first, second=second)
    said = without_thinking(calls.ask("judge", request).text)
    found = _WINNER.findall(said) or _BARE_WINNER.findall(said)
    return {"a": 1.0, "b": 0.0, "tie": 0.5}[found[-1].lower()] if found else None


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
