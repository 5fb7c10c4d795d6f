"""python -m benchmarks.rules

A real gateway learns a scripted help desk's dozen house rules from live traffic.
"""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tests.harness import Gateway, Upstream, house

CONFIG = """
[learning]
refit_every = "1s"
daily_calls = 20000
calls_per_minute = 100000
pool = 2
"""
TARGETS = {"references": 0.8, "comments": 0.6}
ROUND, ROUNDS = 100, 60


def scores(gateway: Gateway, feedback: str) -> Iterator[float]:
    """The share of right replies in each round of new queries, all of them rated."""
    asked = house.cases(2)
    for _ in range(ROUNDS):
        right = 0
        for query, desk in islice(asked, ROUND):
            reply = gateway.ask(query, house.BASELINE, route="desk").parse()
            right += (good := reply.choices[0].message.content == desk)
            thumb = {"score": good} | ({} if good else {"comment": f"That is for {desk}."})
            word = {"reference": desk} if feedback == "references" else thumb
            gateway.feedback(id=reply.id, **word)
        yield right / ROUND
        gateway.rest()


def main() -> None:
    print("| feedback | first score | last score | requests |\n|---|---|---|---|")
    for feedback, target in TARGETS.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            Upstream(house.answer) as upstream,
            Gateway(Path(folder), upstream.url, CONFIG, ["--writer", "writer"]) as gateway,
        ):
            seen = []
            for score in scores(gateway, feedback):
                seen.append(score)
                if score >= target:
                    break
        print(f"| {feedback} | {seen[0]:.2f} | {seen[-1]:.2f} | {ROUND * len(seen):,} |")


if __name__ == "__main__":
    main()
