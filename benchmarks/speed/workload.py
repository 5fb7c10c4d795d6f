"""Requests with distinct queries, a 1 KB reply, and a fitted release to rewrite them with."""

import json
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import matrices
from benchmarks.agents import traffic
from gateway.config import Config
from gateway.store.connect import open_store
from gateway.store.learning import experiments, splits
from gateway.store.learning.experiments import Baseline, Experiment
from policies.rollout.split import Share, Split
from policies.routes.templates import Template
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Variant
from reward import SentenceEmbedder, Triplet, fit

ROUTE, MODEL = "shop", "bench"
CONFIG = f'[routes.{ROUTE}]\nmatch = "^You answer"\n'
SYSTEM = "You answer questions for a shop.\n" + "\n".join(
    f"Rule {number}: orders of class {number} ship within {number % 5 + 1} days, by post."
    for number in range(32)
)
REPLY = {
    "id": "chatcmpl-$request_id",
    "object": "chat.completion",
    "created": 1,
    "model": "bench-2026-01-01",
    "choices": [
        {
            "index": 0,
            "message": {"role": "assistant", "content": "It ships within two days. " * 28},
            "finish_reason": "stop",
        }
    ],
    "usage": {"prompt_tokens": 480, "completion_tokens": 170, "total_tokens": 650},
}


def bodies(data: Path, model: str) -> list[str]:
    """Real questions. The load generator puts a new number in place of `@@` each time."""
    return [
        json.dumps(
            {
                "model": model,
                "messages": [
                    {"role": "system", "content": SYSTEM},
                    {"role": "user", "content": f"{query} (Ticket @@)"},
                ],
            },
            separators=(",", ":"),
        )
        for query in matrices.load(data, "shopdesk").queries
    ]


def agent_turns(data: Path, model: str) -> list[str]:
    """The 40th turn of eight conversations: 200 KB with the tools, and a new last message."""

    def turn(seed: int) -> str:
        body, query, _ = next(islice(traffic.turns(seed, 40), 39, None))
        body["messages"][-1]["content"] = f"{query} (Ticket @@)"
        return json.dumps(body | {"model": model}, separators=(",", ":"))

    return list(map(turn, range(8)))


def triplets(data: Path) -> list[Triplet]:
    matrix = matrices.load(data, "shopdesk")
    return [
        Triplet(matrix.queries[q], matrix.prompts[p], float(score))
        for (q, p), score in np.ndenumerate(matrix.scores)
    ]


def release(data: Path, cache: Path) -> Release:
    """35 variants, five children to a node, and a reward model fitted on their replies."""
    if not cache.exists():
        rows = triplets(data)
        effects = fit(rows, baseline=rows[0].prompt, embedder=SentenceEmbedder()).effects()
        variants: list[Variant] = []
        for index, text in enumerate(effects.prompts[1:]):
            parent = variants[index // 5 - 1].id if index >= 5 else BASELINE
            variants.append(Variant.of(text, parent=parent))
        cache.write_bytes(Release(ROUTE, MODEL, tuple(variants), effects).to_bytes())
    return Release.from_bytes(cache.read_bytes())


def put_in_service(folder: Path, release: Release) -> None:
    """With no holdout, so that every request walks the tree."""
    template = Template.literal(SYSTEM)
    with open_store(Config(data=folder / "causeway-data")) as store:
        number = experiments.save_release(
            store, Experiment(ROUTE, MODEL, Baseline(template)), release
        ).number
        shares = (Share("serving", 1.0, release=number),)
        splits.save(
            store, ROUTE, MODEL, Split(template=template, shares=shares, releases=(number,))
        )
