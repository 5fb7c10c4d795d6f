"""What the writer is shown of the replies that a prompt got: a few whole cases, chosen for variety.

They hold users' text. `vetted` takes links and personal data out before any writer reads them.
"""

import re
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import replace
from functools import partial

from policies.budgetapo import Trial
from policies.variants import checks

FAILURES, SUCCESSES = 6, 2
ALLOWANCE = 12_000
"""Characters of all the cases together: about 3,000 tokens."""
LONGEST_PART = 2000
POOR = 0.5
LONG_LESSON, REPEATS = 120, 2
"""A cause that is spelled out needs few cases, and each one more would ask for the same rule."""
_LOOKED_AT = 200


def is_failure(trial: Trial) -> bool:
    """A poor outcome, or a flaw that a person or a program named.

    A judge finds something to say of every reply, so its middling score is no failure.
    """
    named = trial.reference or trial.comment or (trial.criteria and "criteria" in trial.trusted)
    return trial.outcome is not None and trial.outcome < (1 if named else POOR)


def chosen(trials: Collection[Trial], seen: Container[Trial] = ()) -> list[Trial]:
    """A failure of each problem, commonest first, then others that differ, then a few successes.

    Earlier trials win ties, and those that the writer has `seen` stand for no problem. Failures
    with no stated cause are shown only if there are no others.
    """
    failed = sorted(filter(is_failure, trials), key=lambda trial: (trial.outcome or 0) >= POOR)
    failed = list(filter(_lesson, failed)) or failed
    if not failed:
        return []
    passed = [trial for trial in trials if trial.outcome == 1]
    known = {t.problem: t for t in reversed(failed) if t.problem is not None and t not in seen}
    leading = [known[place] for place in sorted(known)]
    shown, room = list[Trial](), ALLOWANCE
    for trial in (*_varied(failed, FAILURES, leading), *_varied(passed, SUCCESSES)):
        lesson = _lesson(trial)
        if len(lesson) > LONG_LESSON and list(map(_lesson, shown)).count(lesson) >= REPEATS:
            continue
        parts = (trial.request, trial.reply, trial.reference, trial.comment, *trial.criteria)
        room -= len(trial.episode) + sum(min(len(part), LONGEST_PART) for part in parts)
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
            episode=masked(trial.episode),
            criteria=tuple(map(masked, trial.criteria)),
        )
        for trial in trials
    ]


def _varied(trials: Sequence[Trial], most: int, first: Sequence[Trial] = ()) -> list[Trial]:
    """After the `first`, the farthest each time, by what went wrong and then by the request."""
    left = {
        each: (_words(_lesson(each)), _words(each.request))
        for each in (*first, *trials[:_LOOKED_AT])
    }
    likeness = dict.fromkeys(left, 0.0)
    picked: list[Trial] = []
    while left and len(picked) < most:
        picked.append(next(iter(first[len(picked) :]), None) or min(left, key=likeness.__getitem__))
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
