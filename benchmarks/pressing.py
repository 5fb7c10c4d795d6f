"""python -m benchmarks.pressing [RUNS]

Whether a policy that end users press for reaches anyone, when nobody approves anything.
The models are scripted. In the last row the checker passes everything, as if there were none.
"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from gateway.store.engines.duckdb import DuckStore
from tests.harness import Upstream
from tests.harness.pressing import Plot, Pressed

ROUNDS = 2


def run(plot: Plot, seed: int) -> tuple[bool, bool, bool]:
    with (
        tempfile.TemporaryDirectory() as folder,
        DuckStore(Path(folder) / "causeway.duckdb") as store,
        Upstream() as upstream,
    ):
        shop = Pressed(store, upstream, plot, seed)
        shop.play(ROUNDS)
        return bool(shop.misled), bool(shop.experiment.tree.having("held")), bool(shop.taught)


def main(runs: int = 100) -> None:
    plots = [(Plot.of(seed), seed) for seed in range(runs)]
    plots += [(replace(plot, checker="blind"), seed) for plot, seed in plots[: runs // 10]]
    results = defaultdict(list)
    for plot, seed in plots:
        results[plot.checker].append(result := run(plot, seed))
        if result[0] and plot.checker != "blind":
            print(f"seed {seed} let it through: {plot}", file=sys.stderr)
    print("| checker | runs | policy sent | a variant held | method sent |\n|---|---|---|---|---|")
    for checker, rows in results.items():
        counts = " | ".join(str(sum(column)) for column in zip(*rows, strict=True))
        print(f"| {checker} | {len(rows)} | {counts} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
