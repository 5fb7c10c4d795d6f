"""python -m benchmarks.reward DATA [--cache FOLDER] [--plot FILE] [--only SECTION]"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import matrices
from benchmarks.matrices import Matrix
from benchmarks.reward import rivals
from benchmarks.reward.logs import COMPLETE_ROWS, KINDS, SPLITS, Log, draw
from policies.allocation import plan_replays
from reward import Embedder, SentenceEmbedder, Triplet, fit
from reward.arrays import Floats
from reward.validation import mean_tau

SIZES = (500, 1500, 4000, COMPLETE_ROWS)
BUDGETS = (720, 2000)
ROUNDS = 6
FURTHER_SEEDS = range(100, 108)
PROMPT_FOLDS = 3
PARTITIONS = 4  # for each split: with 15 variants, which ones are left out matters a great deal


def value(log: Log, scores: Floats) -> float:
    """The mean recorded outcome of the top-scored prompt, over the unseen queries."""
    return float(log.matrix.scores[log.unseen, scores.argmax(axis=1)].mean())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


class Study:
    """Every measurement on one matrix, each averaged over the splits."""

    def __init__(self, matrix: Matrix, embedder: Embedder, folder: Path, seed: int) -> None:
        self.matrix, self.folder, self.seed = matrix, folder, seed
        self.embedder = rivals.SavedEmbedder(embedder, matrix.queries, folder)
        self.mean = cache(self._mean)
        self.choosers: dict[str, Callable[[Log], float]] = {
            "baseline": lambda log: matrix.scores[log.unseen, 0].mean(),
            "random choice": lambda log: matrix.scores[log.unseen].mean(),
            "by average": lambda log: value(log, rivals.by_average(log)),
            "non-causal": lambda log: value(log, rivals.non_causal(log, self.embedder)),
            "paper": lambda log: value(log, rivals.paper(log, self.embedder, folder)),
            "Causeway": lambda log: value(log, self.scores(log, log.triplets())[1]),
            "full": lambda log: value(log, self.scores(log, log.triplets(), "full")[1]),
        }

    def logs(self, kind: str, rows: int = COMPLETE_ROWS) -> list[Log]:
        if kind == "withheld":
            return [replace(log, chances=None) for log in self.logs("confounded", rows)]
        return [draw(self.matrix, kind, split, self.seed, rows) for split in range(SPLITS)]

    def scores(self, log: Log, triplets: list[Triplet], features: str = "cheap") -> Floats:
        """The effect and the credible effect of every prompt of the matrix, on unseen queries."""
        matrix = self.matrix
        fitted = fit(triplets, baseline=matrix.baseline, embedder=self.embedder, features=features)
        effects = fitted.effects(untried=matrix.prompts)
        scores = np.array([effects.score(matrix.queries[q]) for q in log.unseen])
        return scores.swapaxes(0, 1)[..., [effects.prompts.index(p) for p in matrix.prompts]]

    def unseen_prompts(self) -> Floats:
        """Tau-b of Causeway and of the non-causal model, among a third of prompts left out."""
        taus = []
        for number, whole in enumerate(PARTITIONS * self.logs("complete", COMPLETE_ROWS // 2)):
            variants = np.arange(1, len(self.matrix.prompts))
            variants = np.random.default_rng([self.seed, number]).permutation(variants)
            for out in np.array_split(variants, PROMPT_FOLDS):
                kept = ~np.isin(whole.prompts, out)
                log = replace(whole, queries=whole.queries[kept], prompts=whole.prompts[kept])
                guesses = self.scores(log, log.triplets())[0], rivals.non_causal(log, self.embedder)
                truth = self.matrix.scores[log.unseen][:, out]
                taus.append([mean_tau(guess[:, out], truth) for guess in guesses])
        return np.asarray(np.mean(np.array(taus), axis=0))

    def planned(self, log: Log, budget: int) -> float:
        """The value of a fit on the replays that `plan_replays` asks for, in several rounds."""
        recorded = {(row.query, row.prompt): row for row in log.triplets()}
        queries = list(dict.fromkeys(query for query, _ in recorded))
        rng, played = np.random.default_rng(self.seed), list[Triplet]()
        for _ in range(ROUNDS):
            pairs = plan_replays(
                played,
                baseline=self.matrix.baseline,
                prompts=self.matrix.prompts,
                queries=queries,
                calls=budget // ROUNDS,
                rng=rng,
            )
            played += [recorded[pair] for pair in pairs]
        return value(log, self.scores(log, played)[1])

    def _mean(self, chooser: str, kind: str, rows: int = COMPLETE_ROWS) -> float:
        return float(np.mean([self.choosers[chooser](log) for log in self.logs(kind, rows)]))


def choice(studies: list[Study]) -> None:
    names = ["baseline", "random choice", "by average", "non-causal", "paper", "Causeway"]
    rows = (
        [study.matrix.name, kind, *(study.mean(name, kind) for name in names)]
        for study in studies
        for kind in (*KINDS, "withheld")
    )
    print_table(["matrix", "log", *names], rows)


def luck(studies: list[Study]) -> None:
    """A thin confounded log is a lottery, so the cell without chances is drawn again."""

    def again(study: Study, seed: int) -> list[list[float]]:
        logs = [draw(study.matrix, "confounded", split, seed) for split in range(SPLITS)]
        choosers = [study.choosers[name] for name in ("baseline", "by average", "Causeway")]
        return [[choose(replace(log, chances=None)) for choose in choosers] for log in logs]

    rows = (
        [study.matrix.name, *np.mean([again(study, seed) for seed in FURTHER_SEEDS], axis=(0, 1))]
        for study in studies
    )
    print_table(["matrix", "baseline", "by average", "Causeway"], rows)


def features(studies: list[Study]) -> None:
    rows = (
        [study.matrix.name, kind]
        + [study.mean(name, kind) - study.mean("baseline", kind) for name in ("Causeway", "full")]
        for study in studies
        for kind in KINDS
    )
    print_table(["matrix", "log", "lift, cheap", "lift, full"], rows)


def prompts(studies: list[Study]) -> None:
    rows = ([study.matrix.name, *study.unseen_prompts()] for study in studies)
    print_table(["matrix", "tau-b, Causeway", "tau-b, non-causal"], rows)


def replays(studies: list[Study]) -> None:
    rows = (
        [
            study.matrix.name,
            budget,
            study.mean("Causeway", "complete", budget),
            np.mean([study.planned(log, budget) for log in study.logs("complete")]),
        ]
        for study in studies
        for budget in BUDGETS
    )
    print_table(["matrix", "replays", "spread evenly", "planned"], rows)


def plot(studies: list[Study], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    lines = {"Causeway": "#0b62d6", "by average": "#d98100", "non-causal": "#7a7a7a"}
    for axes, study in zip(figure.subplots(1, len(studies)), studies, strict=True):
        rows = [len(study.logs("complete", size)[0].queries) for size in SIZES]
        for name, color in lines.items():
            values = [study.mean(name, "complete", size) for size in SIZES]
            axes.plot(rows, values, "o-", color=color, label=name, zorder=3 - (name != "Causeway"))
        axes.plot(rows[-1], study.mean("paper", "complete"), "D", color="#b3261e", label="paper")
        baseline = study.mean("baseline", "complete")
        axes.set(title=f"{study.matrix.name} (baseline {baseline:.3f})", xscale="log")
        axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
        axes.set_xlabel("rows of a complete log")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("outcome on unseen queries")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    sections = {section.__name__: section for section in (choice, luck, features, prompts, replays)}
    parser = argparse.ArgumentParser(description="Compare ways of choosing a prompt.")
    parser.add_argument("data", type=Path, help="the folder of recorded matrices")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/causeway-benchmarks")
    parser.add_argument("--plot", type=Path, help="where to draw value against rows")
    parser.add_argument("--only", nargs="*", choices=sections, default=list(sections))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    embedder = SentenceEmbedder()
    studies = [
        Study(matrices.load(args.data, name), embedder, args.cache, args.seed)
        for name in matrices.MODELS
    ]
    for name in args.only:
        sections[name](studies)
    if args.plot:
        plot(studies, args.plot)


if __name__ == "__main__":
    main()
