"""The comparison on real models: SmolLM2-360M answers, and SmolLM2-1.7B writes."""

import random
import shelve
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.budget.methods import METHODS, Task
from benchmarks.budget.results import Result
from benchmarks.matrices import Matrix
from gateway.demo.processes import fastest_dtype
from policies.budgetapo import Failure, Trial, mean
from reward.scorers import REFERENCE_SCORERS

TEST_ROWS, SEARCH_ROWS = 60, 120
BATCH = 30
COMPARED = ("race", "Algorithm 1", "GEPA, validation 20% of budget", "GEPA, default")


@dataclass
class LocalModel:
    """A chat model, loaded when the cache first fails to answer."""

    name: str

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        tokenizer = AutoTokenizer.from_pretrained(self.name, padding_side="left")
        return tokenizer, AutoModelForCausalLM.from_pretrained(self.name, dtype=fastest_dtype())

    def generate(self, chats: list[list[dict[str, str]]], start: str, **options: Any) -> list[str]:
        """Each chat's reply, continuing from `start`."""
        tokenizer, model = self._parts
        texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer([text + start for text in texts], padding=True, return_tensors="pt")
        tokens = model.generate(**inputs, tokenizer=tokenizer, **options)
        replies = tokens[:, inputs["input_ids"].shape[1] :]
        return list(tokenizer.batch_decode(replies, skip_special_tokens=True))


@dataclass
class LiveSubject:
    """Greedy replies of up to six tokens. A cached reply still counts as a call."""

    model: LocalModel
    matrix: Matrix
    cache: MutableMapping[str, Any]

    def __call__(self, prompt: str, rows: Sequence[int]) -> list[Trial]:
        queries = [self.matrix.queries[row] for row in rows]
        fresh = [query for query in queries if repr((prompt, query)) not in self.cache]
        for start in range(0, len(fresh), BATCH):
            self._answer(prompt, fresh[start : start + BATCH])
        replies = [self.cache[repr((prompt, query))] for query in queries]
        return [
            Trial(REFERENCE_SCORERS["exact"](reply, self.matrix.references[row]), query, reply)
            for row, query, reply in zip(rows, queries, replies, strict=True)
        ]

    def _answer(self, prompt: str, queries: list[str]) -> None:
        system = {"role": "system", "content": prompt}
        chats = [[system, {"role": "user", "content": query}] for query in queries]
        replies = self.model.generate(chats, "", max_new_tokens=6, do_sample=False)
        for query, reply in zip(queries, replies, strict=True):
            self.cache[repr((prompt, query))] = reply


@dataclass
class LiveWriter:
    """Samples at temperature 1, seeded by the run and by how often it has been asked."""

    model: LocalModel
    cache: MutableMapping[str, Any]
    run: int
    asked: int = 0

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str],
    ) -> list[str]:
        shown = "\n".join(f"Q: {failure.request}\nA: {failure.reply}" for failure in failures)
        template = Template(Path(__file__).with_name("reflect.txt").read_text())
        request = template.substitute(text=text, failures=shown)
        self.asked += 1
        key = repr((request, n, self.run, self.asked))
        if key not in self.cache:
            torch.manual_seed(1000 * self.run + self.asked)
            self.cache[key] = self.model.generate(
                [[{"role": "user", "content": request}]],
                'New instruction: "',
                max_new_tokens=36,
                do_sample=True,
                temperature=1.0,
                top_p=0.9,
                num_return_sequences=n,
                stop_strings=['"', "\n"],
            )
        texts = [reply.split('"')[0].split("\n")[0].strip() for reply in self.cache[key]]
        return [text for text in texts if text]


def compare(matrix: Matrix, cache_file: Path, runs: int, budget: int) -> Iterator[Result]:
    """Every method's result on each run, scored on queries that no search saw."""
    shuffled = random.Random(0).sample(range(len(matrix.queries)), len(matrix.queries))
    test, rows = shuffled[:TEST_ROWS], shuffled[TEST_ROWS : TEST_ROWS + SEARCH_ROWS]
    writing = LocalModel("HuggingFaceTB/SmolLM2-1.7B-Instruct")
    with shelve.open(str(cache_file)) as cache:
        subject = LiveSubject(LocalModel(f"HuggingFaceTB/{matrix.model}"), matrix, cache)
        for run in range(runs):
            for name in COMPARED:
                task = Task(
                    matrix.baseline, rows, subject, LiveWriter(writing, cache, run), budget, run
                )
                best = METHODS[name](task)
                result = Result.of(task, name, matrix.name, best, mean(subject(best, test)))
                print(f"run {run}, {name}: {result.score:.3f} with {best!r}", flush=True)
                yield result
