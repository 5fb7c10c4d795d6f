"""BudgetAPO: prompt optimization on a few hundred subject calls.

Liu, Wang, Yan and Tang, "How Should a Prompt Optimizer Spend a Tight Budget?", Algorithm 1.
Equation numbers are the paper's.
"""

import random
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

PROBE_ROWS = 16
TARGET_ERROR = 0.10
MIN_SLICE, MAX_SLICE = 10, 30
PER_STEP = 2
MIN_ROWS = MAX_SLICE
MIN_BUDGET = PROBE_ROWS + MAX_SLICE

Row = TypeVar("Row")


@dataclass(frozen=True, slots=True)
class Trial:
    """One subject call. `outcome` is None when the reply could not be had or scored."""

    outcome: float | None
    request: str = ""
    reply: str = ""
    criteria: tuple[str, ...] = ()
    reference: str = ""
    comment: str = ""
    trusted: frozenset[str] = frozenset({"reference"})
    """The fields that come from the operator or the application. The rest are end users' words."""
    episode: str = ""
    """What an agent did for the request, and what its tools returned."""
    problem: int | None = None
    """Where the request failed live, the place of its problem. The commonest is 0."""


@dataclass(frozen=True, slots=True)
class Failure:
    """What the writer sees of a row that scored below 1: never the right answer."""

    request: str
    reply: str
    criteria: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Candidate:
    """A prompt that a search paid for, with its mean outcome over `rows` rows.

    `spent` is the search's subject calls when it was last scored.
    """

    text: str
    parent: str | None
    score: float
    rows: int
    spent: int


@dataclass(frozen=True, slots=True)
class Search:
    """The chosen prompt, every prompt scored (the seed first), and the subject calls spent."""

    best: str
    candidates: list[Candidate]
    calls: int


class Writer(Protocol):
    """The paper's reflective operator G."""

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        """Up to `n` rewrites of `text`, avoiding those in `known`."""


Subject = Callable[[str, Sequence[Row]], Sequence[Trial]]
"""Scores a prompt on rows, in order, at one subject call a row."""


def budgetapo(
    seed: str,
    rows: Sequence[Row],
    subject: Subject[Row],
    writer: Writer,
    *,
    budget: int,
    rng: random.Random,
) -> Search:
    """Algorithm 1: size a slice to the task's noise, then climb greedily on that slice.

    It ends early in the one case that the paper leaves open: a writer with nothing to offer.
    """
    require_enough(len(rows), budget)
    shuffled = rng.sample(rows, len(rows))
    size = slice_size(outcomes(subject(seed, shuffled[:PROBE_ROWS])))
    fixed = shuffled[:size]

    best, best_trials = seed, subject(seed, fixed)
    used = PROBE_ROWS + size
    scored = [Candidate(seed, None, mean(best_trials), size, used)]
    while budget - used >= PER_STEP * size:
        parent = best
        texts = writer.reflect(best, mean(best_trials), failures(best_trials), PER_STEP, known=())
        if not texts:
            break
        for text in texts[:PER_STEP]:
            trials = subject(text, fixed)
            used += size
            scored.append(Candidate(text, parent, mean(trials), size, used))
            if beats(trials, best_trials):
                best, best_trials = text, trials
    return Search(best, scored, used)


def from_the_best(
    seed: str,
    rows: Sequence[Row],
    subject: Subject[Row],
    writer: Writer,
    *,
    budget: int,
    rng: random.Random,
    rivals: Sequence[str],
) -> Search:
    """Algorithm 1 from the best of `seed` and its `rivals`, with that check inside the budget."""
    require_enough(len(rows), budget)
    size = min(PROBE_ROWS, (budget - MIN_BUDGET) // (1 + len(rivals)))
    checked: list[Candidate] = []
    if rivals and size:
        shared = rng.sample(rows, size)
        for place, text in enumerate([seed, *rivals], 1):
            checked.append(Candidate(text, None, mean(subject(text, shared)), size, place * size))
        seed = max(checked, key=lambda candidate: candidate.score).text
    used = size * len(checked)
    found = budgetapo(seed, rows, subject, writer, budget=budget - used, rng=rng)
    later = [replace(each, spent=used + each.spent) for each in found.candidates]
    return Search(found.best, [*checked, *later[bool(checked) :]], used + found.calls)


def slice_size(probe: Sequence[float]) -> int:
    """s = clamp(round(σ²/τ²), 10, 30), with ties to even and σ² divided by n (Eq. 3 and 4)."""
    variance = statistics.pvariance(probe) if probe else 0.0
    # 0.1² is not 0.01 in binary, which would push every tie downwards.
    return min(max(round(round(variance / TARGET_ERROR**2, 9)), MIN_SLICE), MAX_SLICE)


def failures(trials: Iterable[Trial]) -> list[Failure]:
    """The first three rows that scored below 1, cut to the lengths of Appendix X (Eq. 6)."""
    missed = [trial for trial in trials if trial.outcome is not None and trial.outcome < 1]
    return [Failure(t.request[:150], t.reply[:160], t.criteria[:2]) for t in missed[:3]]


def beats(challenger: Sequence[Trial], incumbent: Sequence[Trial]) -> bool:
    """Whether the mean is strictly higher (Eq. 7), over the rows where both have an outcome."""
    gaps = [
        ours.outcome - theirs.outcome
        for ours, theirs in zip(challenger, incumbent, strict=True)
        if ours.outcome is not None and theirs.outcome is not None
    ]
    return sum(gaps) > 1e-9


def outcomes(trials: Iterable[Trial]) -> list[float]:
    """The outcomes that exist: a failed call is missing, not a zero."""
    return [trial.outcome for trial in trials if trial.outcome is not None]


def mean(trials: Iterable[Trial]) -> float:
    """The mean outcome, or 0 where there is none."""
    return statistics.fmean(outcomes(trials) or [0.0])


def require_enough(rows: int, budget: int) -> None:
    """Raise ValueError unless calibration fits, whatever slice it picks."""
    if rows < MIN_ROWS:
        raise ValueError(f"BudgetAPO needs at least {MIN_ROWS} scorable queries, and has {rows}")
    if budget < MIN_BUDGET:
        raise ValueError(f"BudgetAPO needs a budget of at least {MIN_BUDGET} calls, not {budget}")
