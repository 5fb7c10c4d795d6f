"""What a cycle finds that its route lacks, which `status` then shows as `waiting_for`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.learner.steps.job import Job
from gateway.llm.failures import CallFailed, Unreachable
from gateway.llm.ledger import BudgetSpent
from gateway.store.learning import runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import DAY, day_of


class Needs:
    def __init__(self) -> None:
        self.phrases: list[str] = []
        self._budget = False

    def add(self, phrase: str) -> None:
        """`phrase` follows the words "waiting for"."""
        self.phrases.append(phrase)

    @contextmanager
    def within_budget(self) -> Iterator[None]:
        """A spent budget ends the block, and the cycle goes on with what was paid for."""
        try:
            yield
        except BudgetSpent as reason:
            self._budget = True
            self.add(f"budget: {reason}")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A call that the writer fails ends the block, and the variants so far are still tried."""
        try:
            yield
        except Unreachable:
            raise
        except CallFailed as reason:
            self.add(f"a reply from the writer: {reason}")

    def record(self, job: Job, experiment: Experiment) -> None:
        with job.change(experiment):
            experiment.cycle.waiting_for = "; ".join(dict.fromkeys(self.phrases))
        if self._budget:
            where, midnight = (job.run.route, job.run.model), (day_of(time.time()) + 1) * DAY
            runs.enqueue(job.store, *where, "fit", reason="calls ran out", not_before=midnight)
