"""The searches on a labelled set, with one real model as subject and writer.

Ours ask the writer with the product's own templates, and pass its rules through the product's
checks. GEPA asks with its own.
"""

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow.parquet as pq
from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from benchmarks.budget.endpoint import Endpoint
from gateway.config import Config
from gateway.learner.steps.examples import shown
from gateway.llm.writer import Writer
from gateway.scoring.scorers import criterion
from gateway.wire.reply import Reply
from policies.budgetapo import Trial, budgetapo, mean
from policies.routes.templates import Template
from policies.search.rule_search import find_rules
from policies.variants import checks, evidence, rules
from policies.variants.nearest import SLOT, Example, ExampleSet
from policies.variants.tree import Variant
from reward.scorers import REFERENCE_SCORERS

TRAINING_ROWS = TEST_ROWS = 200
AT_ONCE = 16
WRITER_TOKENS = 800
SUBJECT_TOKENS = {"exact": 12, "fields": 200}


@dataclass
class Run:
    """One seed's rows and models, and what one method has spent on them."""

    model: Endpoint
    baseline: str
    scorer: str
    rows: list[Example]
    seed: int
    budget: int
    calls: int = 0
    writer_tokens: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.examples = ExampleSet([row.query for row in self.rows], list(map(shown, self.rows)))
        self.config = Config(routes={"default": {"score": self.scorer}})
        self.run = SimpleNamespace(route="default")
        self.writer = Writer(self, self.config.route("default"), Template.literal(self.baseline))

    def appended(self, text: str, rows: Sequence[Example]) -> list[Trial]:
        return self.whole(Variant.of(text).render(self.baseline) if text else self.baseline, rows)

    def whole(self, prompt: str, rows: Sequence[Example]) -> list[Trial]:
        """Greedy replies. A cached one still counts as a call."""
        self.calls += len(rows)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(partial(self._trial, prompt), rows))

    def ask(self, role: str, *turns: str) -> Reply:
        seed = 1000 * self.seed + len(self.writer_tokens)
        written = self.model.ask("", *turns, max_tokens=WRITER_TOKENS, temperature=0.6, seed=seed)
        self.writer_tokens.append(written.usage.total_tokens if written.usage else 0)
        [choice] = written.choices
        return Reply(text=choice.message.content or "", finish_reason=choice.finish_reason)

    def propose(
        self, text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]
    ) -> list[rules.Draft]:
        def screened(child: str) -> str:
            return rules.without(child, filter(problems, rules.added(text, child)))

        problems = partial(
            checks.problems,
            kind="append",
            template=Template.literal(self.baseline),
            queries=[row.query for row in self.rows],
        )
        vetted = evidence.vetted(cases, self.baseline)
        drafts = self.writer.mend(text, vetted, n, known=known)
        return [draft._replace(readings=list(map(screened, draft.readings))) for draft in drafts]

    def _trial(self, prompt: str, row: Example) -> Trial:
        if SLOT.search(prompt):
            prompt = self.examples.fill(prompt, self.examples.nearest(row.query, own=False))
        longest = SUBJECT_TOKENS[self.scorer]
        [choice] = self.model.ask(prompt, row.query, max_tokens=longest, temperature=0).choices
        reply = choice.message.content or ""
        score = REFERENCE_SCORERS[self.scorer](reply, row.reference)
        named = (criterion("fields", reply, row.reference),) * (self.scorer == "fields")
        return Trial(score, row.query, reply, named, reference=row.reference)


def _ours(run: Run, *, examples: bool = False) -> str:
    rng, rivals = random.Random(run.seed), [run.examples.slot] * examples
    found = find_rules("", run.rows, run.appended, run, budget=run.budget, rng=rng, rivals=rivals)
    return found.best


def _paper(run: Run) -> str:
    rng = random.Random(run.seed)
    return budgetapo("", run.rows, run.appended, run.writer, budget=run.budget, rng=rng).best


@dataclass
class _Gepa:
    """Feedback that gives the right answer, as in GEPA's own tutorials."""

    run: Run
    propose_new_texts: None = None

    def __call__(self) -> str:
        held = round(0.2 * self.run.budget)
        result: Any = optimize(
            seed_candidate={"prompt": self.run.baseline},
            trainset=self.run.rows[held:],
            valset=self.run.rows[:held],
            adapter=self,
            reflection_lm=lambda request: self.run.ask("writer", request).text,
            max_metric_calls=self.run.budget,
            logger=self,
            seed=self.run.seed,
        )
        return str(result.best_candidate["prompt"])

    def evaluate(self, batch: list[Example], candidate: Any, capture_traces: bool = False) -> Any:
        trials = self.run.whole(candidate["prompt"], batch)
        return EvaluationBatch(
            trials, [t.outcome for t in trials], trials if capture_traces else None
        )

    def make_reflective_dataset(self, candidate: Any, eval_batch: Any, components: Any) -> Any:
        def record(trial: Trial) -> dict[str, str]:
            verdict = "Correct" if trial.outcome == 1 else "Incorrect"
            feedback = f"{verdict}. The right answer is: {trial.reference}"
            feedback = " ".join((feedback, *trial.criteria))
            return {"Inputs": trial.request, "Generated Outputs": trial.reply, "Feedback": feedback}

        return {"prompt": list(map(record, eval_batch.outputs))}

    def log(self, message: str) -> None:
        """Drop GEPA's progress lines."""


METHODS: dict[str, Callable[[Run], str]] = {
    "baseline": lambda run: "",
    "rules": _ours,
    "GEPA": lambda run: _Gepa(run)(),
    "rules and nearest examples": partial(_ours, examples=True),
    "Algorithm 1": _paper,
}


def compare(
    folder: Path,
    model: Endpoint,
    methods: Sequence[str],
    seeds: Sequence[int],
    budget: int,
    *,
    spare: bool,
) -> Iterator[str]:
    """A Markdown row for each seed and method. `spare` test rows are those never reported on."""
    training, test = _shuffled(folder, "train"), _shuffled(folder, "test")
    test = test[TEST_ROWS:] if spare else test[:TEST_ROWS]
    baseline = (folder / "baseline.txt").read_text().strip()
    scorer = "fields" if test[0].reference.startswith("{") else "exact"

    def measured(seed: int, method: str) -> str:
        # Each seed has training rows of its own, as far as they go round.
        start = seed * TRAINING_ROWS % len(training)
        rows = (training[start:] + training[:start])[:TRAINING_ROWS]
        run = Run(model, baseline, scorer, rows, seed, budget)
        best, calls = METHODS[method](run), run.calls
        score = mean((run.whole if method == "GEPA" else run.appended)(best, test))
        spent = f"{calls} | {len(run.writer_tokens)} | {sum(run.writer_tokens):,}"
        return f"| {seed} | {method} | {score:.3f} | {spent} | {best!r} |"

    with ThreadPoolExecutor(AT_ONCE) as pool:
        jobs = [pool.submit(measured, seed, method) for seed in seeds for method in methods]
        yield from (job.result() for job in jobs)


def _shuffled(folder: Path, split: str) -> list[Example]:
    table = pq.read_table(folder / "rows.parquet").to_pylist()
    rows = [Example(row["query"], row["reference"]) for row in table if row["split"] == split]
    return random.Random(0).sample(rows, len(rows))
