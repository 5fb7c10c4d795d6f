"""The model that reads a reply with what came after it. It never sees the variant or the arm."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from gateway.config import Config
from gateway.llm import prompts
from gateway.llm.client import CallFailed, Calls
from gateway.scoring.answers import Answer
from gateway.scoring.verdicts import read_verdict

PASS_MARK = 0.5
LONGEST_REASON = 500

_LABELLED = re.compile(r"^[ *#-]{0,6}(fault|wanted)\*{0,2}:[ *]*(.*)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Passage:
    """What the reader is shown."""

    instructions: str
    earlier: str
    query: str
    reply: str
    next: str | None = None
    """With none, it is asked whether the reply took on the work."""
    hindsight: bool = False
    """`next` was drawn by another reply to the same request."""
    worked: str = ""
    """Other calls that an agent once made at this step, and that met no error."""
    by_tool: bool = False
    """`next` is the result of the reply's call."""

    @classmethod
    def of(cls, answer: Answer, next: str | None = None, *, hindsight: bool = False) -> "Passage":
        turns = answer.turns
        earlier = "\n".join(turns[-8:]) if len(turns) > 1 else ""
        return cls(answer.baseline, earlier, answer.query, shown(answer), next, hindsight)

    @property
    def prompt(self) -> str:
        return prompts.render("reaction", case=self)


class Finding(NamedTuple):
    failed: bool | None
    """None where the reader's answer holds no score."""
    cause: str = ""
    wanted: str = ""


def model(config: Config, route: str) -> str | None:
    """The judge, else the writer, unless the route keeps its users' text from the writer."""
    return config.judge.model or (config.writer.model if config.route(route).evidence else None)


def read(calls: Calls, passage: Passage) -> Finding:
    """Raises `BudgetSpent` and `Unreachable`, which say nothing about this passage."""
    try:
        return finding(calls.ask("judge", passage.prompt).text)
    except CallFailed:
        return Finding(None)


def finding(text: str) -> Finding:
    score, reason = read_verdict(text)
    if score is None or score >= PASS_MARK:
        return Finding(None if score is None else False)
    said = {label.lower(): words for label, words in _LABELLED.findall(reason)}
    cause, wanted = said.get("fault") or reason, said.get("wanted", "")
    return Finding(True, cause.strip()[:LONGEST_REASON], wanted.strip()[:LONGEST_REASON])


def shown(answer: Answer) -> str:
    calls = (shown_call(*call) for call in answer.tool_calls)
    return "\n".join(filter(None, (answer.reply, *calls)))


def shown_call(name: str, arguments: str) -> str:
    return f"[calls {name} with {arguments}]"
