"""How often the live test promotes an agent's release, with simulated episodes and no reader.

python -m benchmarks.episodes.silence [SEEDS]
"""

import statistics
import sys
from dataclasses import dataclass

import numpy as np

from benchmarks.rollout.simulation import Behaviour, Simulation, moments
from policies.rollout.sequential import Moments
from policies.rollout.silence import WORK
from policies.rollout.split import Share
from policies.rollout.tallies import CALLED, ERRORS, OUTCOME, REACTED, TRIED, Raters

HARD, SAME_TOOLS, OTHER_TOOLS = 0.38, 0.3, 0.24
"""Shares of episodes: those that fail, and those that don't. The rest need no tool."""
EPISODES = 3000


@dataclass(frozen=True)
class Conduct:
    """What a release does with the episodes that the baseline fails, and with the others."""

    mends: float = 0.0
    skips: float = 0.0
    skips_others: float = 0.0
    hands_off: bool = False
    """What it skips goes to a person, by way of a tool."""


RELEASES = {
    "useless": Conduct(),
    "calls nothing": Conduct(skips=1, skips_others=1),
    "calls nothing for the hard ones": Conduct(skips=1),
    "hands everything to a person": Conduct(skips=1, skips_others=1, hands_off=True),
    "hands the hard ones to a person": Conduct(skips=1, hands_off=True),
    "mends a third": Conduct(mends=1 / 3),
    "mends all": Conduct(mends=1),
}


class Agent(Simulation):
    def __init__(self, seed: int, conduct: Conduct) -> None:
        super().__init__(seed)
        self.conduct = conduct

    def _serve(self, share: Share, size: int) -> None:
        conduct = self.conduct if share.release else Conduct()
        kind, draw = self.rng.random((2, size))
        hard, needs_tools = kind < HARD, kind < HARD + SAME_TOOLS + OTHER_TOOLS
        skipped = draw < np.where(hard, conduct.skips, conduct.skips_others)
        fine = ~hard | skipped | (draw < conduct.mends)
        self.add(self.rollout.epoch, share.release, ERRORS, Moments(size))
        for metric, values in (
            (OUTCOME, fine),
            (REACTED, fine),
            (WORK, np.ones(size)),  # Every reply has words in it.
            (CALLED, np.where(skipped, conduct.hands_off, needs_tools)),
            (TRIED, (kind < HARD + SAME_TOOLS) & ~skipped),
        ):
            self.add(self.rollout.epoch, share.release, metric, moments(values.astype(float)))
        self.raters = Raters(0, 1000 + self.conversations, 1.0)


def episodes_to_serving(seed: int, conduct: Conduct) -> int | None:
    agent = Agent(seed, conduct)
    agent.offer(Behaviour())
    while agent.rollout.challenger and agent.conversations < EPISODES:
        agent.step(50)
    return agent.conversations if agent.rollout.serving else None


def main(seeds: int = 200) -> None:
    print("| release | promoted | median episodes |\n|---|---|---|")
    for name, conduct in RELEASES.items():
        won = list(filter(None, (episodes_to_serving(seed, conduct) for seed in range(seeds))))
        median = f"{statistics.median(won):,.0f}" if won else ""
        print(f"| {name} | {len(won) / seeds:.1%} | {median} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
