"""Recorded outcomes of real models: every query under every prompt.

A matrix is a folder of three Parquet files: `queries` (query_id, text, reference, group),
`prompts` (prompt_id, text, is_baseline) and `outcomes` (model, query_id, prompt_id, score, and
optionally reply).
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from reward.arrays import Floats

MODELS = {
    "shopdesk": "SmolLM2-360M-Instruct",
    "oirl-arith": "llama-2-7b-chat",
    "faithful-cot-gsm8k": "code-davinci-002",
}


@dataclass(frozen=True)
class Matrix:
    """`scores[q, p]` is for `queries[q]` under `prompts[p]`. Prompt 0 is the baseline."""

    name: str
    model: str
    queries: list[str]
    references: list[str]
    groups: list[str]
    prompts: list[str]
    scores: Floats
    replies: dict[tuple[int, int], str]

    @property
    def baseline(self) -> str:
        return self.prompts[0]


def load(data: Path, name: str, model: str | None = None) -> Matrix:
    """The matrix of one model, over the prompts that were recorded for it."""
    model = model or MODELS[name]
    folder = data / name
    outcomes = pq.read_table(folder / "outcomes.parquet", filters=[("model", "=", model)])
    if not outcomes.num_rows:
        raise ValueError(f"{folder} has no outcomes of {model}")
    recorded = set(outcomes["prompt_id"].to_pylist())
    queries = pq.read_table(folder / "queries.parquet").to_pylist()
    prompts = pq.read_table(folder / "prompts.parquet").to_pylist()
    prompts = [prompt for prompt in prompts if prompt["prompt_id"] in recorded]
    prompts.sort(key=lambda prompt: not prompt["is_baseline"])

    row = {query["query_id"]: q for q, query in enumerate(queries)}
    column = {prompt["prompt_id"]: p for p, prompt in enumerate(prompts)}
    scores = np.full((len(queries), len(prompts)), np.nan)
    replies = {}
    for outcome in outcomes.to_pylist():
        cell = row[outcome["query_id"]], column[outcome["prompt_id"]]
        scores[cell] = outcome["score"]
        if outcome.get("reply") is not None:
            replies[cell] = outcome["reply"]
    return Matrix(
        name=name,
        model=model,
        queries=[query["text"] for query in queries],
        references=[query["reference"] for query in queries],
        groups=[query["group"] for query in queries],
        prompts=[prompt["text"] for prompt in prompts],
        scores=scores,
        replies=replies,
    )
