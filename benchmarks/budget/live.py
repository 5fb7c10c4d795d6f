"""The comparison on real models: SmolLM2-360M answers, and a local model writes."""

import copy
import random
import shelve
from collections.abc import Collection, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from string import Template
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.budget.methods import METHODS, Task
from benchmarks.budget.results import Result
from benchmarks.matrices import Matrix
from gateway.cli.demo.local import fastest_dtype
from policies.budgetapo import Failure, Trial, mean
from reward.scorers import REFERENCE_SCORERS

TEST_ROWS, SEARCH_ROWS = 60, 120
BATCH = 30
COMPARED = ("advice only", "Algorithm 1", "GEPA, validation 20% of budget", "GEPA, default")


@dataclass
class LocalModel:
    """A chat model, loaded when the cache first fails to answer."""

    name: str
    _last: tuple[tuple[int, ...], Any] = ((), None)

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        tokenizer = AutoTokenizer.from_pretrained(self.name, padding_side="left")
        return tokenizer, AutoModelForCausalLM.from_pretrained(self.name, dtype=fastest_dtype())

    def _read(self, tokens: tuple[int, ...]) -> Any:
        """The model's state after these tokens, taken up from what it read last."""
        last, cache = self._last
        same = sum(1 for _ in takewhile(bool, map(int.__eq__, last, tokens[:-1])))
        if 0 < same < len(last):
            cache.crop(same - len(last))
        with torch.no_grad():
            read = self._parts[1].base_model(
                torch.tensor([tokens[same:]]),
                past_key_values=cache if same else None,
                use_cache=True,
            )
        self._last = tokens, read.past_key_values
        return read.past_key_values

    def generate(self, chats: list[list[dict[str, str]]], start: str, **options: Any) -> list[str]:
        """Each chat's reply, continuing from `start`. What the chats share is read only once."""
        tokenizer, model = self._parts
        texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        ids = tokenizer([text + start for text in texts])["input_ids"]
        columns = zip(*(each[:-1] for each in ids), strict=False)
        shared = [column[0] for column in takewhile(lambda c: len(set(c)) == 1, columns)]
        cache = copy.deepcopy(self._read(tuple(shared)))
        cache.batch_repeat_interleave(len(ids))
        rest = tokenizer.pad({"input_ids": [each[len(shared) :] for each in ids]})
        inputs = torch.tensor([shared + each for each in rest["input_ids"]])
        mask = torch.tensor([[1] * len(shared) + each for each in rest["attention_mask"]])
        tokens = model.generate(
            inputs, attention_mask=mask, past_key_values=cache, tokenizer=tokenizer, **options
        )
        replies = tokens[:, inputs.shape[1] :]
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
        key = repr((self.model.name, request, n, self.run, self.asked))
        if key not in self.cache:
            torch.manual_seed(1000 * self.run + self.asked)
            self.cache[key] = self.model.generate(
                [[{"role": "user", "content": request}]] * n,
                'New instruction: "',
                max_new_tokens=36,
                do_sample=True,
                temperature=1.0,
                top_p=0.9,
                stop_strings=['"', "\n"],
            )
        texts = [reply.split('"')[0].split("\n")[0].strip() for reply in self.cache[key]]
        return [text for text in texts if text]


def compare(
    matrix: Matrix, cache_file: Path, runs: int, budget: int, writer: str
) -> Iterator[Result]:
    """Every method's result on each run, scored on queries that no search saw."""
    shuffled = random.Random(0).sample(range(len(matrix.queries)), len(matrix.queries))
    test, rows = shuffled[:TEST_ROWS], shuffled[TEST_ROWS : TEST_ROWS + SEARCH_ROWS]
    writing = LocalModel(writer)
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
