"""What a BudgetAPO run and its test would cost, worked out without a call."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from gateway.config import Config
from gateway.learner.steps.admission import CASES
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.upgrade.preparation import shortage
from gateway.llm import prices
from gateway.llm.ledger import Ledger, Work
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.log import versions
from gateway.store.log.versions import Tokens
from gateway.store.protocol import Store
from policies.budgetapo import PER_STEP
from policies.search.admission import MAX_PAIRS
from policies.search.rule_search import WRITING_SHARE
from policies.search.scoreboard import BATCH
from reward.embeddings import SentenceEmbedder
from reward.triplets import is_test_query

BYTES_PER_TOKEN = 4
USUAL_OUTPUT = 300
INSTRUCTIONS = 600
"""Tokens that a request to the writer or the judge has beside the subject's own."""


class CallCounts(NamedTuple):
    subject: int = 0
    writer: int = 0
    judge: int = 0


class Quote(Struct, frozen=True):
    """The subject's calls are upper bounds. The writer's assume that it complies at once."""

    route: str
    model: str
    queries: int
    search_calls: int
    test_calls: int
    writer_calls: int
    judge_calls: int
    usd: float | None
    """At list prices, for the models whose price is known. None where none is."""
    unpriced: list[str]
    calls_free_today: int
    obstacle: str | None


def calls_for(config: Config, route: str, budget: int, *, pairs: int) -> CallCounts:
    """For a search, and a test on `pairs` queries. A judge also screens each candidate."""
    subject = budget + 2 * pairs
    writer = math.ceil(WRITING_SHARE * budget / (PER_STEP * BATCH))
    screening = PER_STEP * writer if config.judge.model else 0
    return CallCounts(
        subject, writer, subject * RouteScorer(config, route).calls_per_score + screening
    )


def bill(
    job: Job, source: Experiment, cases: Sequence[Case], calls: CallCounts
) -> tuple[float | None, list[str]]:
    """What these calls cost where the price is known, and the models whose price isn't."""
    config, size = job.config, fmean([len(case.body) + len(case.baseline) for case in cases] or [0])
    usual = versions.usual_tokens(job.store, source.route)
    tokens = usual or Tokens(size / BYTES_PER_TOKEN, USUAL_OUTPUT)
    background = Tokens(tokens.input + tokens.output + INSTRUCTIONS, USUAL_OUTPUT)
    known, unpriced = [], []
    for role, count in calls._asdict().items():
        if role == "subject":
            model = job.run.model
            served = source.model_version if model == source.model else None
            price, each = prices.of_subject(config, model, served), tokens
        else:
            price, each = prices.of_role(config, role), background
            model = getattr(config, role).model or f"the {role}"
        if count and price:
            known.append(count * price.cost(*each))
        elif count:
            unpriced.append(model)
    return sum(known) if known else None, list(dict.fromkeys(unpriced))


def quote(store: Store, config: Config, source: Experiment, model: str, budget: int) -> Quote:
    """The cost of optimizing for `model` on the traffic of `source`. Nothing is stored."""
    route = source.route
    run = Run("dry-run", route, model, "budgetapo", "queued", None, {}, 0.0)
    job = Job(store, config, run, SentenceEmbedder(config.learning.embedder))
    replayer = Replayer(job, source, model)
    cases = replayer.cases(CASES)
    pairs = min(MAX_PAIRS, sum(is_test_query(case.query) for case in cases))
    calls = calls_for(config, route, budget, pairs=pairs)
    usd, unpriced = bill(job, source, cases, calls)
    return Quote(
        route=route,
        model=model,
        queries=len(cases),
        search_calls=budget,
        test_calls=2 * pairs,
        writer_calls=calls.writer,
        judge_calls=calls.judge,
        usd=usd,
        unpriced=unpriced,
        calls_free_today=Ledger(store, config).available(route, Work.URGENT),
        obstacle=shortage(job, replayer, cases),
    )
