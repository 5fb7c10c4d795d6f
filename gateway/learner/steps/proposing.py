"""The one way to get a new variant: the writer proposes it, and the screen passes it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from gateway.learner.steps.job import Job
from gateway.learner.steps.screen import Screen
from gateway.llm.client import Calls
from gateway.llm.writer import Writer
from gateway.store.learning import traces
from gateway.store.learning.experiments import Experiment
from policies.budgetapo import Trial
from policies.variants.rules import Draft
from policies.variants.tree import BASELINE, Origin, Variant

ATTEMPTS = 3
"""Refused candidates are made up for this often, as long as the writer has more to offer."""


class Proposer:
    def __init__(self, job: Job, experiment: Experiment, queries: Sequence[str] = ()) -> None:
        """`queries` are those that can be replayed. A route that has none learns live."""
        self._job, self._experiment, self._queries = job, experiment, queries
        self._route = job.config.route(experiment.route)
        calls = Calls(job.store, job.config, job.run)
        self.writer = Writer(calls, self._route, experiment.template, referenced=bool(queries))
        self.screen = Screen(job, experiment, queries)
        self._refused = {variant.text for variant in experiment.tree.having("rejected")}

    def propose(
        self, text: str, cases: Sequence[Trial], n: int, *, known: Collection[str]
    ) -> list[Draft]:
        """Children of `text` from the cases, or general advice if there are none to show."""
        if not (cases and self._route.evidence):
            reworded = self.screened(
                partial(self.writer.refine, text, queries=self._queries), n, known
            )
            return [Draft([each], aimed=False) for each in reworded]
        self._job.progress("writing rules from evidence")
        for _ in range(ATTEMPTS):
            offered = self.writer.mend(
                text, self.screen.vet(cases), n, known={*known, *self._refused}
            )
            screened = [self.screen.draft(text, draft, cases) for draft in offered]
            if (passed := [draft for draft in screened if draft.readings]) or not offered:
                break
            self._refused.update(each for draft in offered for each in draft.readings)
        return passed

    def screened(
        self, write: Callable[..., list[str]], n: int, known: Collection[str]
    ) -> Iterator[str]:
        """Up to `n` texts from one of the papers' operators."""
        seen = set(known)
        for _ in range(ATTEMPTS):
            self._job.progress("writing variants")
            texts = write(n, known=seen | self._refused)
            seen.update(texts)
            for text in texts:
                if self.screen.passes(text, self.writer.read):
                    yield text
                else:
                    self._refused.add(text)
            if not (n := len(self._refused.intersection(texts))):
                return

    def grow(
        self, write: Callable[..., list[str]], origin: Origin, parent: Variant | None, n: int
    ) -> Iterator[Variant]:
        """New children for CPO's tree, each planted as it comes."""
        if parent and parent.kind != self._route.rewrite:
            return  # A child of a whole prompt would be appended to the baseline.
        known = [variant.text for variant in self._experiment.tree]
        write = partial(write, parent.text if parent else "", queries=self._queries)
        for text in self.screened(write, n, known):
            child = Variant.of(text, self._route.rewrite, parent.id if parent else BASELINE, origin)
            yield plant(self._job, self._experiment, child, self.writer.read)


def plant(job: Job, experiment: Experiment, variant: Variant, read: Collection[str]) -> Variant:
    """Store a screened variant, with the queries that its writer had `read`.

    One that was retired gets another turn. In review mode it comes back pending.
    """
    with job.change(experiment):
        traces.note_sources(job.store, experiment.route, variant.id, read)
        tree, new = experiment.tree, variant.id not in experiment.tree.variants
        if tree.add(variant).status == "retired":
            tree.mark(variant.id, variant.status)
        if new and _is_disowned(experiment, variant):
            tree.mark(variant.id, "rejected")
    return experiment.tree.variants[variant.id]


def _is_disowned(experiment: Experiment, variant: Variant) -> bool:
    """A run that was under way at a rejection may still build on what was rejected."""
    tree, line = experiment.tree, experiment.tree.lineage(variant.id)
    for rejected in tree.having("rejected"):
        heirs = [
            each for each in tree.heirs(rejected.id, experiment.template.text) if each.id in line
        ]
        if variant in heirs and not any(each.allowed for each in heirs):
            return True
    return False
