"""What a cycle finds that its route lacks, which `status` then shows as `waiting_for`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.errors import CausewayError
from gateway.learner.steps.job import Job
from gateway.llm.failures import CallFailed
from gateway.llm.ledger import BudgetSpent
from gateway.store.learning import runs
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.ledger import midnight_after


class Needs:
    def __init__(self) -> None:
        self.phrases: list[str] = []
        self._budget = False

    def add(self, phrase: str) -> None:
        """`phrase` follows the words "waiting for"."""
        self.phrases.append(phrase)

    def note(self, setback: CausewayError) -> None:
        spent = isinstance(setback, BudgetSpent)
        self._budget |= spent
        self.add(f"{'budget' if spent else 'a reply from the writer'}: {setback}")

    @contextmanager
    def noted(self) -> Iterator[None]:
        """A spent budget or a failed call ends the block. The cycle goes on with what it has."""
        try:
            yield
        except (BudgetSpent, CallFailed) as setback:
            self.note(setback)

    def record(self, job: Job, experiment: Experiment) -> str:
        with job.change(experiment):
            experiment.cycle.waiting_for = "; ".join(dict.fromkeys(self.phrases))
        if self._budget:
            where, midnight = (job.run.route, job.run.model), midnight_after(time.time())
            runs.enqueue(job.store, *where, "fit", reason="calls ran out", not_before=midnight)
        return experiment.cycle.waiting_for
