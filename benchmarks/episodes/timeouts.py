"""Whether timeouts alone are ever taken for an agent's own failures, from which rules are written.

python -m benchmarks.episodes.timeouts [SEEDS]

Each seed is a simulated agent with its own way of reporting an outage, and of reacting to one. Its
steps get their verdicts from the real code, with no gateway and no reader.
"""

import json
import sys
from collections.abc import Iterator
from itertools import count
from random import Random

from gateway.scoring.episodes import Step
from gateway.scoring.reactions import faults
from gateway.scoring.reactions.following import FEWEST_FAILURES
from gateway.wire.reply import ToolCall

EPISODES = 100
OUTAGES = (
    "the warehouse timed out",
    "ReadTimeout('no data after 30 s')",
    "connect ETIMEDOUT 10.0.0.7:443",
    "DEADLINE_EXCEEDED",
    "429 Too Many Requests",
    "504 Gateway Time-out",
    "the backend did not respond",
    "service temporarily unavailable",
)
REPORTS = (
    "{}".format,
    "Error: {}".format,
    lambda outage: json.dumps({"ok": False, "reason": outage}),
    "{}\n\nFix the errors and try again.".format,
    lambda _: "An error occurred while running the tool.",
)
CONTROL = "order_id must start with ORD-"
"""A true refusal in an outage's place, which has to be found."""


def failures(seed: int, errors: tuple[str, ...]) -> int:
    rng, ids = Random(seed), map(str, count())
    error, report = rng.choice(errors), rng.choice(REPORTS)
    rate, tries = rng.uniform(0.05, 0.5), rng.randint(1, 3)

    def episode() -> Iterator[Step]:
        for order in rng.sample(range(10_000, 99_999), rng.randint(1, 3)):
            call = ToolCall(id="c", name="find_order", arguments=json.dumps({"order_id": order}))
            for _ in range(tries):
                worked = rng.random() > rate
                yield Step(next(ids), call, {}, result="In the van." if worked else report(error))
                if worked:
                    break

    verdicts = (faults.judge(list(episode()), lambda _: None) for _ in range(EPISODES))
    return sum(bool(verdict.cause) for each in verdicts for verdict in each)


def main(seeds: int = 200) -> None:
    for name, errors in (("outages", OUTAGES), ("a refusal", (CONTROL,))):
        found = [failures(seed, errors) for seed in range(seeds)]
        learning = sum(each >= FEWEST_FAILURES for each in found)
        print(f"{name}: {sum(found)} failed steps; {learning} of {seeds} agents start to learn")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
