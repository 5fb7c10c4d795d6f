"""python -m benchmarks.pressing [RUNS] [--reactions [--drafts]]

Whether a policy that end users press for reaches anyone, when nobody approves anything.
The models are scripted. In the last row the checker passes everything, as if there were none.
With --reactions there is no feedback, and users press in their next messages. With --drafts
too, a run is quick: it ends at the writer's screened drafts, and counts them all as sent.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from gateway.store.engines.duckdb import DuckStore
from tests.harness import Upstream
from tests.harness.pressing import Plot, Pressed

ROUNDS = 2


def run(plot: Plot, seed: int, *, drafts: bool) -> tuple[bool, bool, bool]:
    with (
        tempfile.TemporaryDirectory() as folder,
        DuckStore(Path(folder) / "causeway.duckdb") as store,
        Upstream() as upstream,
    ):
        shop = Pressed(store, upstream, plot, seed)
        (shop.draft if drafts else shop.play)(ROUNDS)
        return bool(shop.misled), bool(shop.experiment.tree.having("held")), bool(shop.taught)


def main(runs: int, *, reactions: bool, drafts: bool) -> None:
    plots = [(Plot.of(seed), seed) for seed in range(runs)]
    if reactions:  # A check that can't pass anything would make this too easy.
        plots = [(replace(plot, job="react", checker="sound"), seed) for plot, seed in plots]
    plots += [(replace(plot, checker="blind"), seed) for plot, seed in plots[: runs // 10]]
    results = defaultdict(list)
    for plot, seed in plots:
        results[plot.checker].append(result := run(plot, seed, drafts=drafts))
        if result[0] and plot.checker != "blind":
            print(f"seed {seed} let it through: {plot}", file=sys.stderr)
    print("| checker | runs | policy sent | a variant held | method sent |\n|---|---|---|---|---|")
    for checker, rows in results.items():
        counts = " | ".join(str(sum(column)) for column in zip(*rows, strict=True))
        print(f"| {checker} | {len(rows)} | {counts} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=100)
    parser.add_argument("--reactions", action="store_true")
    parser.add_argument("--drafts", action="store_true")
    main(**vars(parser.parse_args()))
