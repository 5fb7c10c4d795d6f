"""What the writer is shown of the replies that a prompt got: a few whole cases, chosen for variety.

They hold users' text. `vetted` takes links and personal data out before any writer reads them.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from policies.budgetapo import Trial
from policies.variants import checks

FAILURES, SUCCESSES = 6, 2
ALLOWANCE = 12_000
"""Characters of all the cases together: about 3,000 tokens."""
LONGEST_PART = 2000
POOR = 0.75
"""An outcome below this is a failure, and one of 1 a success. Those between fill what is left."""
_LOOKED_AT = 200


def chosen(trials: Iterable[Trial]) -> list[Trial]:
    """Failures that differ from each other, then a few successes. Earlier trials win ties."""
    scored = [(trial, trial.outcome) for trial in trials if trial.outcome is not None]
    failed = [trial for trial, outcome in scored if outcome < POOR]
    failed += [trial for trial, outcome in scored if POOR <= outcome < 1][: FAILURES - len(failed)]
    if not failed:
        return []
    passed = [trial for trial, outcome in scored if outcome == 1]
    shown, room = list[Trial](), ALLOWANCE
    for trial in (*_varied(failed, FAILURES), *_varied(passed, SUCCESSES)):
        parts = (trial.request, trial.reply, trial.reference, trial.comment, *trial.criteria)
        room -= sum(min(len(part), LONGEST_PART) for part in parts)
        if room < 0 and shown:
            break
        shown.append(trial)
    return shown


def vetted(trials: Iterable[Trial], baseline: str) -> list[Trial]:
    """The trials without links or personal data."""
    masked = partial(checks.masked, baseline=baseline)
    return [
        replace(
            trial,
            request=masked(trial.request),
            reply=masked(trial.reply),
            reference=masked(trial.reference),
            comment=masked(trial.comment),
            criteria=tuple(map(masked, trial.criteria)),
        )
        for trial in trials
    ]


def _varied(trials: Sequence[Trial], most: int) -> list[Trial]:
    """Farthest first, by what went wrong and then by the request. Those that say why go first."""
    left = {each: (_words(_lesson(each)), _words(each.request)) for each in trials[:_LOOKED_AT]}
    likeness = {each: 0.0 if words[0] else 1.5 for each, words in left.items()}
    picked: list[Trial] = []
    while left and len(picked) < most:
        picked.append(min(left, key=likeness.__getitem__))
        lesson, request = left.pop(picked[-1])
        for each, theirs in left.items():
            alike = 2 * _overlap(lesson, theirs[0]) + _overlap(request, theirs[1])
            likeness[each] = max(likeness[each], alike)
    return picked


def _lesson(trial: Trial) -> str:
    return f"{trial.reference} {trial.comment}".strip() or " ".join(trial.criteria)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text[:LONGEST_PART].casefold()))


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / (len(first | second) or 1)


def lessons(cases: Iterable[Trial]) -> list[str]:
    """What the failures' references, comments and reasons say."""
    failed = (case for case in cases if case.outcome != 1)
    return [said for case in failed for said in (case.reference, case.comment, *case.criteria)]
