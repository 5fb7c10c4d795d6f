"""The LLM that scores replies. It sees the client's baseline, and never the variant."""

import re
from typing import NamedTuple

from gateway.config import Route
from gateway.llm import prompts
from gateway.llm.client import Calls
from gateway.scoring.answers import Answer

_NUMBER = r"(-?(?:\d{1,6}(?:\.\d+)?|\.\d+))(?:\s*(?:/|out of)\s*(\d{1,3})|\s*(%))?(?!\.?\d)"
_SCORES = tuple(
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"<score>\s*{_NUMBER}\s*</score>",
        rf"\bscore[\"'*]{{0,2}} ?[:=][\s\"'*]{{0,8}}{_NUMBER}",
        rf"(?:\A|\n)[ *]{{0,4}}{_NUMBER}[.*]{{0,3}}\Z",
    )
)
_CONFLICT = re.compile(r"<conflict>([^<]*)</conflict>", re.IGNORECASE)
_NO_CONFLICT = re.compile(r"\W*(?:none|no|no conflicts?\b.*|n/a|)\W*", re.IGNORECASE | re.DOTALL)


class Verdict(NamedTuple):
    score: float | None
    reason: str = ""


def grade(calls: Calls, route: Route, answer: Answer) -> Verdict:
    request = prompts.render("judge", route=route, answer=answer)
    return read_verdict(calls.ask("judge", request).text)


def read_verdict(text: str) -> Verdict:
    """The last score in a tag, in JSON or after a label, or a bare number that ends the text.

    A number outside [0, 1] with no stated scale is no score: clipping it would be a guess.
    """
    text = prompts.without_reasoning(text)
    for pattern in _SCORES:
        if found := list(pattern.finditer(text)):
            number, scale, percent = found[-1].groups()
            top = 100 if percent else int(scale or 1)
            if top and 0 <= float(number) <= top:
                return Verdict(float(number) / top, text[: found[-1].start()].strip(' \n{"'))
            break
    return Verdict(None)


def conflict(calls: Calls, baseline: str, text: str) -> str | None:
    """How a candidate contradicts the baseline, if the judge says that it does.

    With no judge named, or a reply that names no conflict, the string checks stand alone.
    """
    if not (calls.config.judge.model and baseline):
        return None
    reply = calls.ask("judge", prompts.render("conflict", baseline=baseline, text=text))
    found = _CONFLICT.findall(prompts.without_reasoning(reply.text))
    if not found or _NO_CONFLICT.fullmatch(found[-1]):
        return None
    return " ".join(found[-1].split())[:300]
