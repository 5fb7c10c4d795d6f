"""What a background job is given to work with."""

import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

from msgspec import Struct

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.experiments import editing, publishing
from gateway.llm.ledger import BudgetSpent
from gateway.store.learning import experiments, runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import day_of
from gateway.store.learning.runs import Run
from gateway.store.log import versions
from gateway.store.protocol import Store
from reward.embeddings import Embedder


class LeaseLost(Exception):
    """Another learner has resumed this run, so nothing more may be written to it from here."""


class Postponed(Exception):
    """The job goes back in the queue `until` then. `awaited` follows the words "waiting for"."""

    def __init__(self, awaited: str, until: float) -> None:
        super().__init__(awaited)
        self.until = until


class Summary(Struct, omit_defaults=True):
    """What a job came to, as it is stored with its run."""

    summary: str
    release: int | None = None
    triplets: int = 0


@dataclass(frozen=True)
class Job:
    """`run` is the job as it was claimed: a resumed one finds its `checkpoint` there."""

    store: Store
    config: Config
    run: Run
    embedder: Embedder
    holder: str | None = None

    @property
    def asked(self) -> bool:
        """Whether an operator, and not the schedule, started it."""
        return not self.run.reason

    @property
    def first_today(self) -> bool:
        """Whether no job of its kind has run today, so that what was given up is worth a try."""
        last = runs.finished(self.store, self.run.route, self.run.model, self.run.kind, 1)
        return not last or day_of(last[0].finished_at or 0) != day_of(time.time())

    @property
    def searches(self) -> bool:
        """Whether a cycle may look for new variants. Without new data, that would never end."""
        return bool(self.config.writer.model and self.run.params.get("search"))

    @property
    def writes_rules(self) -> bool:
        return self.searches and self.config.learns_rules(self.run.route)

    @property
    def outlives_edits(self) -> bool:
        """An upgrade's appended rules suit a slightly edited baseline as well as the old one."""
        appends = self.config.route(self.run.route).rewrite == "append"
        return appends and self.run.kind == "budgetapo"

    def experiment(self) -> Experiment:
        """The job's experiment now. Raises `Superseded` if it was queued for an earlier start."""
        experiment = experiments.load(self.store, self.run.route, self.run.model)
        if self.run.params.get("since") not in (None, experiment.known_since):
            raise editing.Superseded
        return experiment

    def require_current(self, experiment: Experiment) -> None:
        """Raises `Superseded` if the job's work on `experiment` no longer applies."""
        editing.require_current(experiment, self.experiment(), across_edits=self.outlives_edits)

    def require_running_route(self) -> None:
        if publishing.suspended(self.store, self.config, self.run.route):
            raise CausewayError("the route is paused, or only observed")

    def require_within_quote(self) -> None:
        """A run that was quoted a price ends there. Ask only while none of its calls is open."""
        if (most := self.run.params.get("most_usd")) and versions.cost(
            self.store, [self.run.id]
        ) >= most:
            raise BudgetSpent("it has cost as much as its quote")

    def change(self, experiment: Experiment) -> AbstractContextManager[None]:
        return editing.change(self.store, self.config, experiment, across_edits=self.outlives_edits)

    def progress(self, doing: str) -> None:
        """Tell whoever is waiting what the job is doing now, unless it has been taken over."""
        if self.holder and not runs.holds(self.store, self.holder, self.run.id):
            raise LeaseLost
        runs.report_progress(self.store, self.run.id, doing)

    def checkpoint(self, state: object) -> None:
        """Save what the job needs in order to resume without paying twice."""
        runs.save_checkpoint(self.store, self.run.id, state)
