"""What is to be compared, and queuing it: first its price, then any searches, then itself."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import CausewayError
from gateway.learner.comparison.report import Measure
from gateway.learner.steps.replay import Case
from gateway.learner.upgrade import detection
from gateway.store.learning import experiments, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store
from reward.triplets import is_test_query

QUERIES = 100


class OwnPrompt(Struct, frozen=True):
    """A whole prompt of the team's own, with the route's placeholders in it."""

    name: str
    text: str


class Parameters(Struct, frozen=True):
    """The parameters of a `price` run, and of the `compare` run that follows it."""

    models: list[str]
    """Each answers under each of the `drafts`, or if there are none, under the client's prompt."""
    queries: int = QUERIES
    drafts: list[OwnPrompt] = []
    optimize: bool = True
    budget: int | None = None
    start: bool = True
    """Whether to go on once it is priced."""

    # The rest is what pricing found.
    priced_by: str | None = None
    most_usd: float | None = None
    failed: dict[str, str] = {}
    """The models that don't answer, and what they said."""
    searches: dict[str, str] = {}
    """Each model's `budgetapo` run."""
    new_models: list[str] = []
    """The models that have an experiment only for this."""
    unsearched: str | None = None
    """What BudgetAPO lacked, where a model has no search."""


class Estimate(Struct, frozen=True, kw_only=True):
    """The most that a comparison will spend, by what a few of its calls cost."""

    route: str
    models: list[str]
    measure: Measure
    queries: int
    subject_calls: int
    writer_calls: int = 0
    judge_calls: int
    usd: float | None = None
    """It stops here. None where no price is known."""
    searched: dict[str, float] = {}
    """The models that get a search, each with its part of `usd`."""
    unpriced: list[str] = []
    failed: dict[str, str] = {}
    calls_free_today: int
    unsearched: str | None = None
    obstacle: str | None = None
    """What it needs before it can start."""
    spent_usd: float = 0.0
    """On the few calls."""

    @property
    def calls(self) -> int:
        return self.subject_calls + self.writer_calls + self.judge_calls


def request(store: Store, source: Experiment, setup: Parameters, reason: str = "") -> Run:
    """Queue a comparison's `price` run. Only a learner is sure to have the keys for its calls."""
    where, params = (source.route, source.model), msgspec.to_builtins(setup)
    version = source.model_version
    return runs.enqueue(store, *where, "price", model_version=version, params=params, reason=reason)


def start(store: Store, priced: Run, estimate: Estimate) -> Run:
    """Queue the searches and the comparison that were priced, once. Returns the comparison."""
    if estimate.obstacle:
        raise CausewayError(f"it needs {estimate.obstacle}")
    with store.transaction(f"route:{priced.route}"):
        if started := following(store, priced):
            return started
        source = experiments.load(store, priced.route, priced.model)
        setup, searches, new_models = msgspec.convert(priced.params, Parameters), {}, []
        for model, usd in estimate.searched.items():
            search, is_new = detection.rehearse(
                store, source, model, setup.budget, {"most_usd": usd}
            )
            searches[model] = search.id
            new_models += [model] * is_new
        own = estimate.usd and estimate.usd - sum(estimate.searched.values())
        setup = replace(setup, searches=searches, new_models=new_models, priced_by=priced.id)
        setup = replace(setup, most_usd=own, failed=estimate.failed, unsearched=estimate.unsearched)
        params, version = msgspec.to_builtins(setup), source.model_version
        where = source.route, source.model
        return runs.enqueue(store, *where, "compare", model_version=version, params=params)


def following(store: Store, priced: Run) -> Run | None:
    """The comparison that a `price` run led to."""
    made = runs.recent(store, priced.route, "compare")
    return next((run for run in made if run.params.get("priced_by") == priced.id), None)


def unseen(cases: Sequence[Case], source: Experiment, key: str, *, searched: bool) -> list[Case]:
    """The cases that no prompt in the comparison was learned from, in the order of `key`."""
    learned = searched or source.rollout.serving or source.rollout.pinned
    fresh = (case for case in cases if not learned or is_test_query(case.query))
    return sorted(fresh, key=lambda case: hashlib.sha256(f"{key}{case.id}".encode()).digest())
