"""New variants: written by the writer, screened, and only then added to the tree."""

from collections.abc import Callable, Collection, Iterator, Sequence

from gateway.learner.steps.job import Job
from gateway.learner.steps.screen import Screen
from gateway.llm.client import Calls
from gateway.llm.writer import Writer
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import evidence, traces
from gateway.store.learning.experiments import Experiment
from policies.budgetapo import Trial
from policies.variants import rules
from policies.variants.evidence import FAILURES, chosen, lessons
from policies.variants.tree import BASELINE, Origin, Variant
from reward.triplets import is_test_query

ATTEMPTS = 3


def plant(
    job: Job, experiment: Experiment, variant: Variant, read: Collection[str] = ()
) -> Variant:
    """Store a screened variant, with the queries that its writer had `read`.

    In review mode it comes back pending.
    """
    with job.change(experiment):
        traces.note_sources(job.store, experiment.route, variant.id, read)
        experiment.tree.add(variant)
    return experiment.tree.variants[variant.id]


class Grower:
    """Gives the tree search new children of a variant, each screened and stored as it comes."""

    def __init__(self, job: Job, experiment: Experiment, queries: list[str]) -> None:
        """`queries` are those that can be replayed. A route that has none learns live."""
        self._job, self._experiment, self._queries = job, experiment, queries
        self._route = job.config.route(experiment.route)
        calls = Calls(job.store, job.config, job.run)
        self.writer = Writer(calls, self._route, experiment.template, referenced=bool(queries))
        self.earned: dict[str, float] = {}
        """What each rule has gained. Those that gained least make room for new ones."""
        self._screen = Screen(job, experiment, queries)
        self._refused: set[str] = set()
        self._shown: set[str] = set()

    def vary(self, parent: Variant | None, n: int) -> Iterator[Variant]:
        return self._write(self.writer.vary, parent, n, "pool")

    def refine(self, parent: Variant | None, n: int) -> Iterator[Variant]:
        """From the parent's failures, or as in the paper where there are none to show."""
        if cases := self.evidence(parent):
            return self.mend(parent, cases, n)
        return self._write(self.writer.refine, parent, n, "search")

    def mend(self, parent: Variant | None, cases: Sequence[Trial], n: int) -> Iterator[Variant]:
        text = parent.text if parent else ""
        self._shown.update(case.request for case in cases)
        self._job.progress("writing rules from evidence")
        for draft in self.writer.mend(text, self._screen.vet(cases), n, known=self._known()):
            if readings := self._screen.draft(text, draft, cases).readings:
                yield from self.adopt(parent, readings[0 if draft.aimed else -1])

    def adopt(self, parent: Variant | None, text: str) -> Iterator[Variant]:
        """Plant a text that has passed the checks, cut to size, unless the tree has it."""
        if self._route.rewrite == "append":
            new = rules.added(parent.text if parent else "", text)
            text = rules.fitted(text, self._route.max_variant_chars, self.earned, new)
        if text and text not in self._known():
            child = Variant.of(
                text, self._route.rewrite, parent.id if parent else BASELINE, "search"
            )
            yield plant(self._job, self._experiment, child, self._shown)

    def evidence(self, parent: Variant | None) -> list[Trial]:
        """Cases that haven't been shown yet, and never test queries.

        While a variant has few failures of its own, its ancestors' serve, less those that it has
        learned from.
        """
        job, experiment = self._job, self._experiment
        if not job.config.learns_rules(experiment.route):
            return []
        if parent and parent.kind != self._route.rewrite:
            return []
        found: list[Trial] = []
        for node in experiment.tree.lineage(parent.id if parent else BASELINE):
            trials = (each for each in self._trials(node) if each.request not in self._shown)
            if parent and node != parent.id:
                trials = (each for each in trials if not rules.states(parent.text, lessons([each])))
            found += (each for each in trials if not is_test_query(each.request))
            if sum(each.outcome != 1 for each in found) >= FAILURES / 2:
                break
        return chosen(found)

    def _trials(self, node: str) -> list[Trial]:
        store, experiment = self._job.store, self._experiment
        if not self._queries:
            return evidence.live(store, experiment, node)
        scorer = RouteScorer(self._job.config, experiment.route).version
        return evidence.replayed(store, experiment, scorer, node)

    def _known(self) -> set[str]:
        return self._refused | {variant.text for variant in self._experiment.tree}

    def _write(
        self, ask: Callable[..., list[str]], parent: Variant | None, n: int, origin: Origin
    ) -> Iterator[Variant]:
        """Refused candidates are made up for, as long as the writer has more to offer."""
        experiment, parent_id = self._experiment, parent.id if parent else BASELINE
        self._job.progress(f"writing variants ({len(experiment.tree.variants)} so far)")
        for _ in range(ATTEMPTS):
            texts = ask(
                parent.text if parent else "", n, known=self._known(), queries=self._queries
            )
            for text in texts:
                if self._screen.passes(text, self.writer.read):
                    child = Variant.of(text, self._route.rewrite, parent_id, origin)
                    yield plant(self._job, experiment, child, self.writer.read)
                else:
                    self._refused.add(text)
            if not (n := len(self._refused.intersection(texts))):
                return
