"""Giving each failed reply its one cause, from the most telling thing that is said of it."""

import random
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from gateway.store.learning import evidence, failures
from gateway.store.learning.evidence import Said
from gateway.store.learning.failures import CauseKind, Failure, Report
from gateway.store.log import reactions
from gateway.store.protocol import Store
from policies.problems import wording
from policies.variants.checks import masked

IN_WORDS: tuple[CauseKind, ...] = ("complaint", "rating")
"""The sources that are grouped by meaning. The others are a program's messages."""
MOST_AT_ONCE = 3000
"""Of more new failures than this, a sample is read."""
LONGEST_LABEL, SHORTEST_ERROR = 3, 4  # words
JUDGED_LATELY = 200

_AMONG_OTHER_WORDS = "The right answer comes among other words"


def note(store: Store, route: str, since: float) -> None:
    """Bring the route's failures since then level with the log."""
    new, cleared = failures.changes(store, route, since)
    failures.clear(store, cleared)
    if not new:
        return
    read = random.Random(len(new)).sample(sorted(new), min(len(new), MOST_AT_ONCE))
    reports, said = failures.reports(store, route, since, read), evidence.words(store, read)
    judged = _judged_share(store, route, [f for f, report in reports if _by_judge(report)])
    stock, found = _stock_reason(store, route), []
    for failure, report in reports:
        source, cause, chance = _cause(report, said[failure.request_id], judged, stock)
        cause = masked(cause, "")[: wording.LONGEST_CAUSE]
        pattern, weight = _pattern(source, cause, report), len(new) / len(read) / chance
        found.append(replace(failure, source=source, cause=cause, pattern=pattern, weight=weight))
    with store.transaction("log"):
        failures.save(store, found)
        failures.pass_over(store, route, since, list(set(new).difference(read)))


def _cause(report: Report, said: Said, judged: float, stock: str) -> tuple[CauseKind, str, float]:
    """Its source, its words, and the chance that it had of being noticed."""
    if report.ended in ("upstream_error", "upstream_cut"):
        return "provider", f"HTTP {report.status}: {report.error or 'the reply broke off'}", 1
    if report.reaction and report.kind not in ("message", "regenerated"):
        return ("tool" if report.kind == "tool" else "check"), report.reaction, 1
    if report.reaction and report.kind == "message":
        words = report.said if report.reaction == stock else None
        return "complaint", words or report.reaction, report.chance or 1
    if said.comment:
        return "complaint", said.comment, 1
    if report.fault:
        return "check", report.fault, 1
    if report.reaction:
        return "regenerated", report.reaction, report.chance or 1
    if _by_judge(report):
        return ("complaint" if report.reason else "rating"), report.reason or report.query, judged
    if report.reason:
        return "check", report.reason, 1
    if (answer := said.reference.strip()) and wording.holds(report.reply, answer):
        return "reference", _AMONG_OTHER_WORDS, 1
    if 0 < len(answer.split()) <= LONGEST_LABEL and not any(map(str.isdigit, answer)):
        return "reference", f"Should be {answer}", 1
    return "rating", report.query, 1


def _pattern(source: CauseKind, cause: str, report: Report) -> str:
    if source == "complaint":
        return wording.gist(cause, report.query, report.reply)
    if source == "rating":
        return wording.gist(cause)
    if source == "reference":
        return "_".join(cause.casefold().split())  # as one word, so that labels are never merged
    error = wording.pattern(cause.partition(": ")[2]) if source == "tool" else ""
    # One error is one problem, whichever tool gives it, unless it says too little by itself.
    return error if len(error.split()) >= SHORTEST_ERROR else wording.pattern(cause)


def _stock_reason(store: Store, route: str) -> str:
    """What the reader says of most complaints, if anything. Their own words then tell more."""
    latest = reactions.latest(store, route, JUDGED_LATELY, failed=True)
    counts = Counter(each.cause for each in latest if each.kind == "message")
    return next((cause for cause, n in counts.most_common(1) if n > max(counts.total() / 2, 1)), "")


def _by_judge(report: Report) -> bool:
    return (report.scorer or "").startswith("judge:")


def _judged_share(store: Store, route: str, judged: Sequence[Failure]) -> float:
    if not (serials := [each.serial for each in judged if each.serial]):
        return 1.0
    return failures.judged_share(store, route, min(serials) - JUDGED_LATELY, max(serials))
