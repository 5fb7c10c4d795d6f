"""The whole loop on a recorded upstream: what live traffic scores on queries it never saw.

The subject's replies are a matrix's recorded ones, and the writer deals out the matrix's prompts
blind to their scores. That measures choosing, not writing.

    python -m benchmarks.loop DATA [--seeds 3]
"""

import argparse
import itertools
import random
import statistics
import tempfile
import time
from pathlib import Path

import duckdb

from tests.harness import Gateway, Upstream, query_of, system_of

MODEL = "SmolLM2-360M-Instruct"
CONFIG = """
[learning]
refit_every = "2s"
daily_calls = 6000
calls_per_minute = 1000000
"""
UNSEEN_SHARE = 1 / 3
REQUESTS = 8000
REQUESTS_PER_SECOND = 25


class Recorded:
    def __init__(self, folder: Path, seed: int) -> None:
        def rows(name: str, columns: str) -> list[tuple]:
            return duckdb.read_parquet(str(folder / f"{name}.parquet")).select(columns).fetchall()

        self.queries = {
            q: (text, answer) for q, text, answer in rows("queries", "query_id, text, reference")
        }
        self.prompts = dict(rows("prompts", "prompt_id, text"))
        [self.baseline] = [text for text, is_it in rows("prompts", "text, is_baseline") if is_it]
        self.results = {
            (self.queries[q][0], self.prompts[p]): (reply, score)
            for model, q, p, reply, score in rows(
                "outcomes", "model, query_id, prompt_id, reply, score"
            )
            if model == MODEL
        }
        self._variants = [text for text in self.prompts.values() if text != self.baseline]
        self._deck = itertools.cycle(
            random.Random(seed).sample(self._variants, len(self._variants))
        )

    def answer(self, body: dict) -> str:
        if body["model"] == "writer":
            return f"<prompt>{next(self._deck)}</prompt><prompt>{next(self._deck)}</prompt>"
        held = [text for text in self._variants if text in system_of(body)]
        return self.results[query_of(body), max(held, key=len, default=self.baseline)][0]

    def best_single(self, queries: list[str]) -> float:
        return max(
            statistics.fmean(self.results[query, prompt][1] for query in queries)
            for prompt in self.prompts.values()
        )


def run(folder: Path, seed: int) -> str:
    recorded, rng = Recorded(folder, seed), random.Random(seed)
    pairs = sorted(dict(recorded.queries.values()).items())
    rng.shuffle(pairs)
    cut = int(len(pairs) * UNSEEN_SHARE)
    unseen, seen = [query for query, _ in pairs[:cut]], pairs[cut:]
    scores = {(query, reply): score for (query, _), (reply, score) in recorded.results.items()}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Upstream(recorded.answer) as upstream,
        Gateway(Path(scratch), upstream.url, CONFIG, ["--writer", "writer"]) as gateway,
    ):
        started = time.monotonic()
        for sent in range(REQUESTS):
            time.sleep(max(0, started + sent / REQUESTS_PER_SECOND - time.monotonic()))
            query, reference = rng.choice(seen)
            reply = gateway.ask(query, recorded.baseline, route="shop").parse()
            gateway.feedback(id=reply.id, reference=reference)
        # No feedback from here on, so these queries stay unseen.
        replies = ((q, gateway.ask(q, recorded.baseline, route="shop").parse()) for q in unseen * 5)
        live = statistics.fmean(scores[q, reply.choices[0].message.content] for q, reply in replies)
        status = gateway.status("shop")
    best = recorded.best_single(unseen)
    calls = status["spend"]["calls"]
    return (
        f"| {seed} | {status['state']} | {calls:,} | {live:.3f} | {best:.3f} | {live / best:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("| seed | state | background calls | live score | best single prompt | ratio |")
    print("|---|---|---|---|---|---|")
    for seed in range(arguments.seeds):
        print(run(arguments.data / "shopdesk", seed), flush=True)


if __name__ == "__main__":
    main()
