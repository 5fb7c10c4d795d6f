"""What a background job is given to work with."""

from dataclasses import dataclass

from gateway.config import Config
from gateway.store.learning import runs
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store
from reward.embeddings import Embedder


class LeaseLost(Exception):
    """Another learner has resumed this run, so nothing more may be written to it from here."""


@dataclass(frozen=True)
class Job:
    """`run` is the job as it was claimed: a resumed one finds its `checkpoint` there."""

    store: Store
    config: Config
    run: Run
    embedder: Embedder
    holder: str | None = None

    def progress(self, doing: str) -> None:
        """Tell whoever is waiting what the job is doing now, unless it has been taken over."""
        if self.holder and not runs.holds(self.store, self.holder, self.run.id):
            raise LeaseLost
        runs.report_progress(self.store, self.run.id, doing)

    def checkpoint(self, state: object) -> None:
        """Save what the job needs in order to resume without paying twice."""
        runs.save_checkpoint(self.store, self.run.id, state)
