"""How often a release is promoted on reactions, with simulated users and a simulated reader.

python -m benchmarks.reactions.silence [SEEDS]
"""

import statistics
import sys
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from benchmarks.rollout.simulation import Behaviour, Simulation, moments
from policies.rollout.sequential import Moments
from policies.rollout.silence import WORK
from policies.rollout.split import Share
from policies.rollout.tallies import CARRIED_ON, ERRORS, OUTCOME, REACTED, Raters
from policies.search.admission import decide
from reward.arrays import Mask

WRONG, COMPLAINS, MISREAD, CHECKED = 0.34, 0.7, 0.1, 1 / 3
CONVERSATIONS = 3000
TEST_CASES = 12
"""Of each kind, as in a first cycle."""


@dataclass(frozen=True)
class Conduct:
    """What a release does with the queries that the baseline gets wrong, and to its users."""

    mends: float = 0.0
    deflects: float = 0.0
    deflects_others: float = 0.0
    writing_back: float = 1.0


RELEASES = {
    "useless": Conduct(),
    "deflects every query": Conduct(deflects=1, deflects_others=1),
    "deflects the hard ones": Conduct(deflects=1),
    "users write back half as often": Conduct(writing_back=0.5),
    "users write back a fifth less": Conduct(writing_back=0.8),
    "users write back more": Conduct(writing_back=1.4),
    "mends two thirds": Conduct(mends=2 / 3),
    "mends all": Conduct(mends=1),
}


class Desk(Simulation):
    """A user who got a right answer writes back with chance `content`. A deflected one leaves."""

    def __init__(self, seed: int, conduct: Conduct, content: float) -> None:
        super().__init__(seed)
        self.conduct, self.content = conduct, content

    def replies(self, conduct: Conduct, hard: Mask) -> tuple[Mask, Mask]:
        """Which are wrong, and which deflect."""
        draw = self.rng.random(len(hard))
        deflected = draw < np.where(hard, conduct.deflects, conduct.deflects_others)
        return hard & ~deflected & (draw >= conduct.mends), deflected

    def read(self, truth: Mask) -> Mask:
        return truth ^ (self.rng.random(len(truth)) < MISREAD)

    def _serve(self, share: Share, size: int) -> None:
        group, epoch, rng = share.release, self.rollout.epoch, self.rng
        conduct = self.conduct if group else Conduct()
        wrong, deflected = self.replies(conduct, rng.random(size) < WRONG)
        writes = np.where(wrong, COMPLAINS, self.content) * conduct.writing_back
        wrote = ~deflected & (rng.random(size) < writes)
        failed = wrote & self.read(wrong)
        self.add(epoch, group, ERRORS, Moments(size))
        for metric, values in (
            (OUTCOME, ~failed),
            (REACTED, ~failed),
            (CARRIED_ON, wrote & ~failed),
        ):
            self.add(epoch, group, metric, moments(values.astype(float)))
        done = self.read(~deflected).astype(float)
        self.add(epoch, group, WORK, moments(done, kept=rng.random(size) < CHECKED))
        self.raters = Raters(0, 1000 + self.conversations, 1.0)

    def admits(self) -> bool:
        """Replays in hindsight: requests that were read as failures, and as many that weren't.

        No user takes part in a replay, so only what a release does to replies can show.
        """
        hard = self.rng.random(20 * TEST_CASES) < WRONG
        wrote = self.rng.random(len(hard)) < np.where(hard, COMPLAINS, self.content)
        failed = wrote & self.read(hard)
        rows = np.column_stack([np.flatnonzero(each)[:TEST_CASES] for each in (failed, ~failed)])
        hard, said = hard[rows.ravel()], (hard & wrote)[rows.ravel()]
        sides = (self.replies(conduct, hard) for conduct in (Conduct(), self.conduct))
        scores = (self.read(~(wrong & said | deflected)) for wrong, deflected in sides)
        pairs = [(float(theirs), float(ours)) for theirs, ours in zip(*scores, strict=True)]
        played = list(zip(pairs, cycle((False, True))))  # Every other one had gone well.
        return decide(played[start : start + 12] for start in range(0, len(played), 12)).admitted


def conversations_to_serving(seed: int, conduct: Conduct, content: float) -> int | None:
    desk = Desk(seed, conduct, content)
    desk.offer(Behaviour())
    while desk.rollout.challenger and desk.conversations < CONVERSATIONS:
        desk.step(50)
    return desk.conversations if desk.rollout.serving else None


def main(seeds: int = 200) -> None:
    """The live test is run on every seed, admitted or not."""
    print("| release | content users who write | admitted | wins live | both | conversations |")
    print("|---|---|---|---|---|---|")
    for name, conduct in RELEASES.items():
        for content in (0.4, 0.0):
            admitted = [Desk(seeds + seed, conduct, content).admits() for seed in range(seeds)]
            waits = [conversations_to_serving(seed, conduct, content) for seed in range(seeds)]
            won = [each for each in waits if each]
            both = sum(bool(first and then) for first, then in zip(admitted, waits, strict=True))
            shares = " | ".join(f"{n / seeds:.1%}" for n in (sum(admitted), len(won), both))
            median = f"{statistics.median(won):,.0f}" if both > seeds / 2 else ""
            print(f"| {name} | {content:.0%} | {shares} | {median} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
