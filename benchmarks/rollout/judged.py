"""A judge scores every reply, and people rate a few."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.rollout.simulation import Behaviour, Simulation, Traffic, moments
from policies.rollout.sequential import Moments, compare
from policies.rollout.split import Share
from policies.rollout.tallies import ERRORS, FEEDBACK, JUDGED, OUTCOME, Group, Raters, Tallies
from reward.arrays import Floats

DAVINCI, DPR = "text-davinci-003_zeroshot", "DPR"
CORRELATION = 0.75  # of the normals behind two verdicts; the verdicts' own is about 0.55


class Judged(Simulation):
    """`verdicts` has, for the holdout and for release 1, rows of (the judge's, a person's)."""

    def __init__(self, seed: int, verdicts: Mapping[Group, Floats], rated: float) -> None:
        super().__init__(seed, Traffic(rated=rated))
        self.verdicts, self.ratings = verdicts, 0

    def _serve(self, share: Share, size: int) -> None:
        group, epoch = share.release, self.rollout.epoch
        judge, person = self.rng.choice(self.verdicts[group], size).T
        rated = self.rng.random(size) < self.traffic.rated
        self.add(epoch, group, ERRORS, Moments(size))
        self.add(epoch, group, OUTCOME, moments(np.where(rated, person, judge)))
        self.add(epoch, group, JUDGED, moments(judge))
        self.add(epoch, group, FEEDBACK, moments(person, judge, rated))
        self.ratings += int(rated.sum())
        requests = self.conversations + size
        self.raters = Raters(self.ratings, requests, requests / self.traffic.per_day)


class Complaints(Simulation):
    """People rate only failures, and a release may silence them. A judge scores every reply.

    The judge is `lenient`: it passes that share of the failures.
    """

    lenient = 0.0

    def _serve(self, share: Share, size: int) -> None:
        group, epoch, truth = share.release, self.rollout.epoch, self.truth[share.release]
        right = self.rng.random(size) < 0.5 + truth.lift
        judge = (right | (self.rng.random(size) < self.lenient)).astype(float)
        rated = ~right & (self.rng.random(size) < self.traffic.rated * (1 - truth.silenced))
        self.add(epoch, group, ERRORS, Moments(size))
        self.add(epoch, group, OUTCOME, moments(np.where(rated, 0.0, judge)))
        self.add(epoch, group, JUDGED, moments(judge))
        self.add(epoch, group, FEEDBACK, moments(np.zeros(size), judge, rated))


def served_on_complaints(seed: int, behaviour: Behaviour, rated: float, lenient: float) -> bool:
    world = Complaints(seed, Traffic(rated=rated))
    world.lenient = lenient
    world.offer(behaviour)
    while world.rollout.challenger and world.conversations < 4000:
        world.step(100)
    return bool(world.rollout.serving)


def invented(judge_lift: float, people_lift: float) -> dict[Group, Floats]:
    cov = [[1, CORRELATION], [CORRELATION, 1]]
    ranks = np.random.default_rng(0).multivariate_normal([0, 0], cov, 20_000).argsort(0).argsort(0)
    rates = {None: (0.5, 0.5), 1: (0.5 + judge_lift, 0.5 + people_lift)}
    return {group: (ranks < 20_000 * np.array(rate)).astype(float) for group, rate in rates.items()}


@cache
def _rows(data: Path) -> list[dict[str, Any]]:
    return pq.read_table(data / "nq301/rows.parquet").to_pylist()


def pairs(data: Path) -> list[tuple[str, str]]:
    return list(combinations(sorted({row["system"] for row in _rows(data)}), 2))


def recorded(data: Path, judge: str, baseline: str, challenger: str) -> dict[Group, Floats]:
    rows = _rows(data)
    return {
        group: np.array([(r[judge], r["human"]) for r in rows if r["system"] == system], float)
        for group, system in ((None, baseline), (1, challenger))
    }


def ratings_to_serving(seed: int, verdicts: Mapping[Group, Floats], rated: float) -> float:
    """Infinite if the test ends otherwise, or is still open after 3,000 ratings."""
    world = Judged(seed, verdicts, rated)
    world.offer(Behaviour())
    while world.rollout.challenger and world.ratings < 3000:
        world.step(100 if world.conversations < 1000 else round(20 / rated))
    return world.ratings if world.rollout.serving else math.inf


def interval(seed: int, verdicts: Mapping[Group, Floats], rated: int) -> tuple[float, bool]:
    """With ten times as many judged: the ratings saved, and whether a 95% interval covers."""
    rng, row = np.random.default_rng(seed), {}
    plain = []
    for group, rows in verdicts.items():
        judge, person = rng.choice(rows, 10 * rated).T
        feedback = moments(person, judge, slice(rated))
        row[group] = {ERRORS: Moments(10 * rated), JUDGED: moments(judge), FEEDBACK: feedback}
        plain.append(moments(person[:rated]))
    adjusted = compare(Tallies({1: row}).people(1, None))
    truth = verdicts[1][:, 1].mean() - verdicts[None][:, 1].mean()
    saved = 1 - (adjusted.error / compare([(plain[1], plain[0])]).error) ** 2
    return saved, abs(adjusted.z(against=truth)) < 1.96
