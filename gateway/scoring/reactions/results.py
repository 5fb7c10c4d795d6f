"""What a tool's result says of its call, as far as that can be told without a model."""

import re
from enum import Enum, auto
from typing import NamedTuple

from gateway.scoring.episodes import Step
from gateway.scoring.reactions import validators
from gateway.wire import complaints, document

LONGEST_ERROR = 600


class Says(Enum):
    FINE = auto()
    NOT_YET = auto()
    """The work goes on or was held up, and the caller does well to ask again."""
    MISHAP = auto()
    """A timeout, an outage or a person's refusal, which no call could have avoided."""
    NOTHING_THERE = auto()
    """A search that found nothing, or a command that failed: often what there was to learn."""
    UNEXPLAINED = auto()
    REFUSED = auto()
    """The tool rejected the call."""


class Result(NamedTuple):
    says: Says
    error: str = ""


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_OPENS_AN_ERROR = _any_of(
    r"[\w. ]{0,40}(?:error|exception|failure) ?[:(\]>]|(?:error|failed|rejected) ?[:–—-]",
    r"(?-i:ERR(?:OR)?[ _:]|INVALID_)|bad request|http[ /][\d. ]{0,4}[45]\d\d\b",
    r"[45]\d\d\W{1,3}(?:bad|unprocessable|conflict|not found|too many|internal|service|gateway)",
    r"(?:http )?error (?:\d|code|while|when|executing|calling|invoking|running|in tool)",
    r"an? (?:\w{1,12} )?error (?:has )?occurred|traceback \(|fatal:",
    r"(?:invalid|unknown|missing|unsupported|failed to|unable to|cannot|could not) ",
    r"tool '[^']{1,200}' (?:not found|timed out)",
)
_MISHAP = _any_of(
    r"timed?[ _-]?out|deadline.?exceeded|rate[ _-]?limit|too many requests|throttl|quota",
    r"(?:service|server|backend|upstream|temporarily)[ _]?(?:is )?(?:unavailable|down|busy)",
    r"overloaded|bad gateway|(?:internal|server)[ _]?error|try (?:again )?(?:later|in \d)",
    r"connect(?:ion)?[ _]?(?:error|reset|refused|closed|aborted|failed)|network (?:error|is)|econn",
    r"(?:http|status|code|error)\W{1,4}(?:429|50[0234])\b|api[ _]key|credentials",
    r"unreachable|no (?:response|answer)|not respond|transient|for maintenance|^50[0234]\b",
    r"not approved|was not run|interrupted|by (?:the )?user|user (?:denied|declined|doesn't want)",
)
_NOTHING_THERE = _any_of(
    r"not[ _]?found|no such|(?:does not|doesn't) exist|(?:could not|couldn't|cannot|can't) find",
    r"\bno (?:\w{1,20} ){0,3}(?:found|results?|match|records?|with)|exit code",
    r"unknown (?:order|customer|user|account|id)\b|keyerror|lookuperror",
)
_ADVISES = _any_of(
    r"\b(?:must|should|expected|required?s?|use|format|look like|one of|did you mean|first)\b",
    r"\b(?:available|valid)(?: \w{1,20})?:|e\.g\.|for example|prefix|start with",
)
_UNEXPLAINED = _any_of(
    r"an error occurred while running the tool\.(?: please try again\.)?",
    r"(?:an? )?(?:unknown |unexpected )?error(?: occurred)?\.?|error executing tool \w{1,80}",
)
_NOT_YET = _any_of(r"pending|running|in[ _]progress|queued|processing|waiting|not (?:ready|yet)")


def read(step: Step) -> Result:
    text = (step.result or "").strip()
    if (error := _error(text, step.flagged)) is None:
        start = text[:LONGEST_ERROR]
        return Result(
            Says.NOT_YET if _NOT_YET.search(start) or _MISHAP.search(start) else Says.FINE
        )
    error = error[:LONGEST_ERROR]
    # A word such as "timeout" may only be the name of the argument that was wrong.
    if any(f'"{word.lower()}' not in step.call.arguments for word in _MISHAP.findall(error)):
        return Result(Says.MISHAP, error)
    if not error or _UNEXPLAINED.fullmatch(error):
        return Result(Says.UNEXPLAINED, error)
    if _NOTHING_THERE.search(error) and not _ADVISES.search(error):
        return Result(Says.NOTHING_THERE, error)
    return Result(Says.REFUSED, error)


def _error(text: str, flagged: bool) -> str | None:
    """The message, without a framework's wrapping. None if the result is no error."""
    if text.startswith("{") and isinstance(fields := document.loosely(text.encode()), dict):
        said = next(filter(None, map(fields.get, ("error", "errors", "error_message"))), None)
        denied = False in (fields.get("ok", True), fields.get("success", True))
        marked = fields.get("isError") or fields.get("is_error") or fields.get("status") == "error"
        codes = (fields.get(key) for key in ("status", "status_code", "statusCode"))
        marked = marked or any(code in range(400, 600) for code in codes if isinstance(code, int))
        if not (said or denied or marked or flagged):
            return None
        if isinstance(said, str) and len(fields) == 1:
            return said
        return text if len(text) <= LONGEST_ERROR else complaints.in_body(text.encode())
    if complaint := validators.complaint(text):
        return complaint.error
    if text.startswith("Traceback"):
        return text.rpartition("\n")[2]
    return text if flagged or _OPENS_AN_ERROR.match(text.lstrip("<[*❌⚠ ")) else None
