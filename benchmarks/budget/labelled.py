"""The searches on a labelled set, with one real model as subject and writer.

Ours ask the writer with the product's own templates, and pass its rules through the product's
checks. GEPA asks with its own.
"""

import random
import shelve
from collections.abc import Callable, Collection, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow.parquet as pq
import torch
from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from benchmarks.budget.live import LocalModel
from gateway.config import Config
from gateway.learner.steps.examples import shown
from gateway.llm.writer import Writer
from gateway.wire.reply import Reply
from policies import checks, rules
from policies.budgetapo import Trial, budgetapo, mean
from policies.climbing import climb
from policies.nearest import SLOT, Example, ExampleSet
from policies.racing import race
from policies.templates import Template
from policies.tree import Variant
from reward.scorers import REFERENCE_SCORERS

TRAINING_ROWS = TEST_ROWS = 200
BATCH = 20
WRITER_TOKENS = 400
PLAIN = " /no_think /system_override"  # SmolLM3: no thinking, and no preamble of its own


@dataclass
class Run:
    """One seed's rows and models, and what one method has spent on them."""

    model: LocalModel
    cache: MutableMapping[str, Any]
    baseline: str
    scorer: str
    rows: list[Example]
    seed: int
    budget: int
    switches: str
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
        chats = [(self._filled(prompt, row.query), row.query) for row in rows]
        fresh = [chat for chat in dict.fromkeys(chats) if repr(chat) not in self.cache]
        longest = 12 if self.scorer == "exact" else 200
        for batch in (fresh[at : at + BATCH] for at in range(0, len(fresh), BATCH)):
            asked = [self._chat(system, query) for system, query in batch]
            replies = self.model.generate(asked, "", max_new_tokens=longest, do_sample=False)
            self.cache.update(zip(map(repr, batch), replies, strict=True))
        score = REFERENCE_SCORERS[self.scorer]
        return [
            Trial(score(reply, row.reference), row.query, reply, reference=row.reference)
            for row, reply in zip(rows, (self.cache[repr(chat)] for chat in chats), strict=True)
        ]

    def ask(self, role: str, *turns: str) -> Reply:
        key = repr((turns, self.seed, len(self.writer_tokens)))
        if key not in self.cache:
            torch.manual_seed(1000 * self.seed + len(self.writer_tokens))
            options = {"max_new_tokens": WRITER_TOKENS, "do_sample": True, "temperature": 0.6}
            [text] = self.model.generate([self._chat("", *turns)], "", **options)
            self.cache[key] = text, self.model.tokens("".join([*turns, text]))
        text, tokens = self.cache[key]
        self.writer_tokens.append(tokens)
        return Reply(text=text)

    def mend(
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
        drafts = self.writer.mend(text, cases, n, known=known)
        return [draft._replace(readings=list(map(screened, draft.readings))) for draft in drafts]

    def _filled(self, prompt: str, query: str) -> str:
        if not SLOT.search(prompt):
            return prompt
        return self.examples.fill(prompt, self.examples.nearest(query, own=False))

    def _chat(self, system: str, *turns: str) -> list[dict[str, str]]:
        roles = ("user", "assistant") * len(turns)
        said = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
        return [{"role": "system", "content": system + self.switches}, *said]


def _ours(run: Run, *, examples: bool = False) -> str:
    rng, rivals = random.Random(run.seed), [run.examples.slot] * examples
    return climb(run.rows, run.appended, run, budget=run.budget, rng=rng, rivals=rivals).best


def _reflective(search: Callable[..., Any], run: Run) -> str:
    rng = random.Random(run.seed)
    return str(search("", run.rows, run.appended, run.writer, budget=run.budget, rng=rng).best)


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
            return {"Inputs": trial.request, "Generated Outputs": trial.reply, "Feedback": feedback}

        return {"prompt": list(map(record, eval_batch.outputs))}

    def log(self, message: str) -> None:
        """Drop GEPA's progress lines."""


METHODS: dict[str, Callable[[Run], str]] = {
    "baseline": lambda run: "",
    "rules": _ours,
    "GEPA": lambda run: _Gepa(run)(),
    "rules and nearest examples": partial(_ours, examples=True),
    "race": partial(_reflective, race),
    "Algorithm 1": partial(_reflective, budgetapo),
}


def compare(folder: Path, cache_file: Path, name: str, runs: int, budget: int) -> Iterator[str]:
    """A Markdown row for each seed and method, as soon as it is known."""
    table = pq.read_table(folder / "rows.parquet").to_pylist()
    training, test = (
        [Example(row["query"], row["reference"]) for row in table if row["split"] == split]
        for split in ("train", "test")
    )
    test = random.Random(0).sample(test, min(TEST_ROWS, len(test)))
    baseline, model = (folder / "baseline.txt").read_text().strip(), LocalModel(name)
    scorer = "fields" if test[0].reference.startswith("{") else "exact"
    switches = PLAIN if "SmolLM3" in name else ""
    with shelve.open(str(cache_file)) as cache:
        for seed in range(runs):
            rows = random.Random(seed).sample(training, min(TRAINING_ROWS, len(training)))
            for method, search in METHODS.items():
                run = Run(model, cache, baseline, scorer, rows, seed, budget, switches)
                best, calls = search(run), run.calls
                score = mean((run.whole if method == "GEPA" else run.appended)(best, test))
                cache.sync()
                spent = f"{calls} | {len(run.writer_tokens)} | {sum(run.writer_tokens):,}"
                yield f"| {seed} | {method} | {score:.3f} | {spent} | {best!r} |"
