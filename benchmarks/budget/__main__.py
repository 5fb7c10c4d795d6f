"""Run as `python -m benchmarks.budget recorded|live|labelled|ideas DATA`."""

from pathlib import Path

import typer

from benchmarks import matrices
from benchmarks.budget import recorded
from benchmarks.budget.methods import METHODS
from benchmarks.budget.results import Result, gap, table

BUDGETS = (100, 150, 250)
OLDER_MODELS = {"shopdesk": "SmolLM2-135M-Instruct", "faithful-cot-gsm8k": "code-davinci-001"}

app = typer.Typer(add_completion=False)


@app.command("recorded")
def on_recordings(data: Path, runs: int = 500) -> None:
    """Every method at every budget on the recorded matrices."""
    results = [
        result
        for name in matrices.MODELS
        for result in recorded.compare(matrices.load(data, name), runs, BUDGETS)
    ]
    print(table(results), end="\n\n")
    print(gap(results, ("rules", 150), ("Algorithm 1", 250)))
    for rival in list(METHODS)[1:]:
        for budget in BUDGETS:
            print(gap(results, ("rules", budget), (rival, budget)))


@app.command("live")
def on_real_models(
    data: Path,
    cache: Path,
    runs: int = 3,
    budget: int = 100,
    writer: str = "HuggingFaceTB/SmolLM2-360M-Instruct",
) -> None:
    """Every method on real models. CACHE keeps their replies, so a stopped run can go on."""
    from benchmarks.budget import live

    print(table(list(live.compare(matrices.load(data, "shopdesk"), cache, runs, budget, writer))))


@app.command("labelled")
def on_labelled_rows(
    folder: Path,
    cache: Path,
    model: str,
    *,
    method: list[str] | None = None,
    seed: list[int] | None = None,
    budget: int = 150,
    spare: bool = False,
) -> None:
    """Every search on one labelled set, with MODEL at OPENAI_BASE_URL as subject and writer.

    The folder CACHE keeps the replies, so a stopped run can go on. Develop with --spare, which
    scores on other test rows, and with seeds from 3 up.
    """
    from openai import OpenAI

    from benchmarks.budget import labelled
    from benchmarks.budget.endpoint import Endpoint

    cache.mkdir(parents=True, exist_ok=True)
    endpoint = Endpoint(OpenAI(timeout=None), model, cache)
    methods, seeds = method or list(labelled.METHODS), seed or range(3)
    print("| seed | method | score | subject calls | writer calls | writer tokens | result |")
    for row in labelled.compare(folder, endpoint, methods, seeds, budget, spare=spare):
        print(row, flush=True)


@app.command("ideas")
def on_ideas(data: Path, runs: int = 500, budget: int = 150) -> None:
    """What ordering candidates and drawing in failures are each worth."""
    from benchmarks.budget import ideas
    from gateway.config import Config
    from reward.embeddings import SentenceEmbedder

    embedder = SentenceEmbedder(Config().learning.embedder)
    results: list[Result] = []
    for name, older in OLDER_MODELS.items():
        old, new = matrices.load(data, name, older), matrices.load(data, name)
        results += ideas.ordering(old, new, embedder, runs, budget)
    print(table(results), gap(results, ("ordered", budget), ("blind", budget)), sep="\n")
    results = list(ideas.perfect_slices(runs, budget))
    print(table(results))
    print(gap(results, ("drawing in", budget), ("stopping", budget)))


app()
