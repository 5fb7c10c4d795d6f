"""Queuing a rehearsal for each candidate and the comparison behind them, and pricing all that."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.config import Config
from gateway.experiments import lacks
from gateway.learner.comparison import measures
from gateway.learner.comparison.report import Measure
from gateway.learner.steps.replay import Case, Replayer
from gateway.learner.upgrade import detection, quote
from gateway.learner.upgrade.quote import Line
from gateway.llm.ledger import Ledger, Work
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store
from policies.search.admission import MAX_PAIRS
from reward.triplets import is_test_query

QUERIES = 100


class Plan(Struct, frozen=True):
    """A `compare` run's parameters."""

    models: list[str]
    queries: int
    searches: dict[str, str] = {}
    """Each model's `budgetapo` run."""
    new_models: list[str] = []
    """The models that have an experiment only for this."""
    unsearched: str | None = None
    """What BudgetAPO lacked, if there are no searches."""


class Estimate(Struct, frozen=True):
    """The most that a comparison would spend."""

    route: str
    models: list[str]
    measure: Measure
    queries: int
    subject_calls: int
    writer_calls: int
    judge_calls: int
    usd: float | None
    """At list prices, for the models whose price is known. None where none is."""
    unpriced: list[str]
    calls_free_today: int
    unsearched: str | None
    obstacle: str | None

    @property
    def calls(self) -> int:
        return self.subject_calls + self.writer_calls + self.judge_calls


def unseen(cases: Sequence[Case], source: Experiment, *, searched: bool) -> list[Case]:
    """Where no prompt in the comparison was learned from the log, every query is unseen."""
    learned = searched or source.rollout.serving or source.rollout.pinned
    return [case for case in cases if not learned or is_test_query(case.query)]


def queue(
    store: Store,
    config: Config,
    source: Experiment,
    models: Sequence[str],
    queries: int = QUERIES,
    budget: int | None = None,
) -> Run:
    """Queue a search for each model where one is possible, and then the run that is returned."""
    unsearched = _search_lacks(store, config, source, models[0])
    searches, new_models = {}, []
    with store.transaction(f"route:{source.route}"):
        for model in () if unsearched else models:
            search, is_new = detection.rehearse(store, source, model, budget)
            searches[model] = search.id
            new_models += [model] * is_new
        plan = msgspec.to_builtins(Plan(list(models), queries, searches, new_models, unsearched))
        version = source.model_version
        return runs.enqueue(
            store, source.route, source.model, "compare", model_version=version, params=plan
        )


def estimate(
    store: Store,
    config: Config,
    source: Experiment,
    models: Sequence[str],
    queries: int = QUERIES,
    budget: int | None = None,
) -> Estimate:
    """What `queue` would lead to, worked out without a call."""
    route, job = source.route, quote.dry_job(store, config, source, source.model)
    unsearched = _search_lacks(store, config, source, models[0])
    measure, cases = measures.choose(job, source, models[0])
    available = len(unseen(cases, source, searched=not unsearched))
    asked, prompts = min(queries, available), 1 if unsearched else 2
    budget = budget or config.learning.upgrade_budget
    search = quote.calls_for(config, route, budget, pairs=min(available, MAX_PAIRS))
    search = replace(search, subject=0, writer=0, judge=0) if unsearched else search
    replies = asked * prompts * len(models)
    verdicts = {
        "quality": (asked + replies) * RouteScorer(config, route).calls_per_score,
        "preference": 2 * replies,
    }.get(measure, 0)
    subjects = [Line("subject", model, search.subject + asked * prompts) for model in models]
    subjects.append(Line("subject", source.model, asked))
    writer = Line("writer", "", search.writer * len(models))
    judge = Line("judge", "", search.judge * len(models) + verdicts)
    usd, unpriced = quote.bill(job, source, cases, [*subjects, writer, judge])
    lack = None if asked else Replayer(job, source, models[0], scored=False).obstacle()
    calls = sum(line.calls for line in subjects), writer.calls, judge.calls
    free = Ledger(store, config).available(route, Work.URGENT)
    return Estimate(
        route, list(models), measure, asked, *calls, usd, unpriced, free, unsearched, lack
    )


def _search_lacks(store: Store, config: Config, source: Experiment, model: str) -> str | None:
    budget = config.learning.upgrade_budget
    lacking = lacks.of_setup(config)
    return lacking[0] if lacking else quote.quote(store, config, source, model, budget).obstacle
