"""False alarms and catches of model changes. Run as `python -m benchmarks.detection DATA`.

A run is a simulated month of the recorded `shopdesk` replies, with all three signs watched at once.
The recordings are greedy, so sampling is imitated: with the chance `noise`, a reply is the one that
the same model gave to the same query under another prompt.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import typer

from benchmarks import matrices
from benchmarks.matrices import Matrix
from gateway.config import Config
from policies.detection import probes
from policies.detection.detector import DRIFT_BLOCK, WINDOW, Level, established, successor

DAYS = 30
ROUNDS_A_DAY = 4
REQUESTS_A_DAY = 2000
LOOK_EVERY = 25
"""Requests between looks at the served names."""

VERSION_PAIRS = (
    ("shopdesk", "SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct"),
    ("faithful-cot-gsm8k", "code-davinci-001", "code-davinci-002"),
    ("faithful-cot-gsm8k", "gpt-3.5-turbo", "gpt-4"),
)


@dataclass
class Subject:
    matrix: Matrix
    noise: float
    rng: random.Random

    def __call__(self, requests: Sequence[str]) -> list[str]:
        return [self.matrix.replies[int(request), self._prompt()] for request in requests]

    def calibrate(self) -> list[probes.Probe]:
        rows = self.rng.sample(range(len(self.matrix.queries)), Config().learning.probes)
        return probes.calibrate(list(map(str, rows)), self)

    def _prompt(self) -> int:
        sampled = self.rng.random() < self.noise
        return self.rng.randrange(len(self.matrix.prompts)) if sampled else 0


def holdout_block(matrix: Matrix, rng: random.Random) -> list[float]:
    return rng.choices(matrix.scores[:, 0].tolist(), k=DRIFT_BLOCK)


def names_alarm(rng: random.Random) -> bool:
    """A steady mix of two names, from a rare fallback to an even split, and a daily outage."""
    other = rng.choice([0.02, 0.1, 0.3, 0.5])
    names = rng.choices(["main", "other"], [1 - other, other], k=DAYS * REQUESTS_A_DAY)
    for start in range(REQUESTS_A_DAY // 2, len(names), REQUESTS_A_DAY):
        names[start : start + 10] = ["other"] * 10
    current = established(names) or "main"
    looks = range(LOOK_EVERY, len(names), LOOK_EVERY)
    return any(successor(current, names[max(0, end - WINDOW) : end]) for end in looks)


def quiet_month(subject: Subject, names: bool) -> tuple[bool, bool, bool]:
    """Whether the names, the probes and drift each raised an alarm, with nothing changed."""
    known, level = subject.calibrate(), Level()
    return (
        names,
        any(probes.swapped(known, subject) for _ in range(DAYS * ROUNDS_A_DAY)),
        any(level.drifted(holdout_block(subject.matrix, subject.rng)) for _ in range(DAYS)),
    )


def rounds_to_catch(old: Subject, new: Subject) -> int | None:
    known = old.calibrate()
    return next((n for n in range(1, ROUNDS_A_DAY + 1) if probes.swapped(known, new)), None)


def outcomes_to_catch(old: Matrix, new: Matrix, rng: random.Random) -> int | None:
    """By drift alone, after 1,000 outcomes of the old model, and within 1,000 of the new."""
    level = Level()
    for _ in range(10):
        level.drifted(holdout_block(old, rng))
    blocks = (n for n in range(1, 11) if level.drifted(holdout_block(new, rng)))
    return next((n * DRIFT_BLOCK for n in blocks), None)


def main(data: Path, runs: int = 200) -> None:
    rng = random.Random(0)
    small, large = (matrices.load(data, "shopdesk", model) for model in VERSION_PAIRS[0][1:])
    names = [names_alarm(rng) for _ in range(runs)]
    print("| noise | false: names | probes | drift | any | caught at once | caught in a day |")
    for noise in (0.0, 0.2, 0.5, 1.0):
        old, new = Subject(small, noise, rng), Subject(large, noise, rng)
        months = [quiet_month(old, alarm) for alarm in names]
        rounds = [rounds_to_catch(old, new) for _ in range(runs)]
        counts = [*map(sum, zip(*months, strict=True)), sum(map(any, months))]
        counts += [rounds.count(1), runs - rounds.count(None)]
        print(f"| {noise} | {' | '.join(f'{count / runs:.1%}' for count in counts)} |")

    print("\n| swap | baseline's score | caught by drift alone | median outcomes |")
    for name, *models in VERSION_PAIRS:
        before, after = (matrices.load(data, name, model) for model in models)
        caught = [n for _ in range(runs) if (n := outcomes_to_catch(before, after, rng))]
        scores = f"{before.scores[:, 0].mean():.2f} to {after.scores[:, 0].mean():.2f}"
        share, delay = len(caught) / runs, median(caught) if caught else ""
        print(f"| {' to '.join(models)} | {scores} | {share:.0%} | {delay} |")


if __name__ == "__main__":
    typer.run(main)
