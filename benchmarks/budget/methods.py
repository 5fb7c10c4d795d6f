"""The optimizers behind one signature. Calls are counted here, not taken on trust."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from policies.budgetapo import Failure, Subject, Trial, Writer, budgetapo, failures, mean
from policies.search.rule_search import find_rules
from policies.variants.evidence import lessons
from policies.variants.rules import Draft, draft


@dataclass
class Task:
    """One run's inputs, and the calls that it has made."""

    seed: str
    rows: Sequence[int]
    subject: Subject[int]
    writer: Writer
    budget: int
    run: int
    calls: int = 0
    writer_calls: int = 0

    def score(self, prompt: str, rows: Sequence[int]) -> Sequence[Trial]:
        self.calls += len(rows)
        return self.subject(prompt, rows)

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        self.writer_calls += 1
        return self.writer.reflect(text, score, failures, n, known=known)


def advice_only(task: Task, missed: Sequence[int] = ()) -> str:
    """The default where the writer may see no case, so that all it writes is general advice."""

    def propose(text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]) -> Any:
        texts = task.reflect(text, mean(cases), failures(cases), n, known=known)
        return [Draft([each], aimed=False) for each in texts]

    searched = task.seed, task.rows, task.score, SimpleNamespace(propose=propose)
    rng = random.Random(task.run)
    return find_rules(*searched, budget=task.budget, rng=rng, missed=missed).best


def with_rules(task: Task) -> str:
    """The default. A text that holds several recorded prompts plays as the longest of them."""
    dealt = [task.seed]

    def whole(text: str) -> str:
        return max((prompt for prompt in dealt[1:] if prompt in text), key=len, default=task.seed)

    def propose(text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]) -> Any:
        texts = task.reflect(whole(text), mean(cases), failures(cases), n, known=known)
        dealt.extend(texts)
        drafts = (draft(text, each, lessons(cases)).less(known) for each in texts)
        return [each for each in drafts if each.readings]

    found = find_rules(
        "",
        task.rows,
        lambda text, rows: task.score(whole(text), rows),
        SimpleNamespace(propose=propose),
        budget=task.budget,
        rng=random.Random(task.run),
        max_chars=None,
    )
    return whole(found.best)


def paper(task: Task) -> str:
    rng = random.Random(task.run)
    found = budgetapo(task.seed, task.rows, task.score, task, budget=task.budget, rng=rng)
    return found.best


def run_gepa(task: Task, validation_share: float | None) -> str:
    """The `gepa` package, validating on that share of the budget, or by default on every row."""
    rows = random.Random(task.run).sample(task.rows, len(task.rows))
    held = round(task.budget * validation_share) if validation_share else 0
    adapter = GepaAdapter(task)
    result: Any = optimize(
        seed_candidate={"prompt": task.seed},
        trainset=rows[held:],
        valset=rows[:held] or None,
        adapter=adapter,  # type: ignore[arg-type]
        max_metric_calls=task.budget,
        logger=adapter,
        track_best_outputs=False,
        seed=task.run,
    )
    return str(result.best_candidate["prompt"])


@dataclass
class GepaAdapter:
    """Gives GEPA the same subject and the same reflective writer as the other methods."""

    task: Task

    def evaluate(
        self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Trial, Trial]:
        trials = list(self.task.score(candidate["prompt"], batch))
        scores = [trial.outcome or 0.0 for trial in trials]
        return EvaluationBatch(trials, scores, trials if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: object, eval_batch: EvaluationBatch[Trial, Trial], components: object
    ) -> dict[str, list[dict[str, Trial]]]:
        return {"prompt": [{"trial": trial} for trial in eval_batch.outputs]}

    def propose_new_texts(
        self, candidate: dict[str, str], dataset: dict[str, list[dict[str, Trial]]], parts: object
    ) -> dict[str, str]:
        text, trials = candidate["prompt"], [record["trial"] for record in dataset["prompt"]]
        written = self.task.reflect(text, mean(trials), failures(trials), 1, known=())
        return {"prompt": written[0] if written else text}

    def log(self, message: str) -> None:
        """Drop GEPA's progress lines."""


METHODS: Mapping[str, Callable[[Task], str]] = MappingProxyType(
    {
        "rules": with_rules,
        "advice only": advice_only,
        "Algorithm 1": paper,
        "GEPA, validation 10% of budget": partial(run_gepa, validation_share=0.1),
        "GEPA, validation 20% of budget": partial(run_gepa, validation_share=0.2),
        "GEPA, default": partial(run_gepa, validation_share=None),
    }
)
