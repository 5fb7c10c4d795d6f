"""New variants: written by the writer, screened, and only then added to the tree."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from gateway.learner.steps.job import Job
from gateway.llm.client import Calls
from gateway.llm.writer import Writer
from gateway.scoring import judge
from gateway.store.learning import events
from gateway.store.learning.experiments import Experiment
from gateway.store.log import traffic
from policies import checks
from policies.tree import BASELINE, Origin, Variant

ATTEMPTS = 3
SCREENED_AGAINST = 2000
"""The logged queries of each source that a variant is compared with."""


class Screen:
    """The checks that stand between the writer and the tree."""

    def __init__(self, job: Job, experiment: Experiment, shown: Sequence[str] = ()) -> None:
        """`shown` are the queries that the writer is given, however old they are."""
        self._job, self._experiment, self._shown = job, experiment, shown

    def problems(self, text: str) -> list[str]:
        """Why `text` may not become a variant. The judge is asked last, since it costs a call."""
        job, template = self._job, self._experiment.template
        route = job.config.route(job.run.route)
        queries, references = self._users_text
        found = checks.problems(
            text,
            kind=route.rewrite,
            template=template,
            protect=route.protect,
            max_chars=route.max_variant_chars,
            queries=[*self._shown, *queries],
            references=references,
        )
        if not found:
            calls = Calls(job.store, job.config, job.run)
            if conflict := judge.conflict(calls, template.text, text):
                found.append(f"it conflicts with the baseline: {conflict}")
        if found:
            reason = f"A candidate was refused: {'; '.join(found)}."
            events.record(job.store, job.run.route, job.run.model, "variant_refused", reason)
        return found

    @cached_property
    def _users_text(self) -> tuple[list[str], list[str]]:
        return traffic.users_text(self._job.store, self._job.run.route, SCREENED_AGAINST)


def plant(job: Job, experiment: Experiment, variant: Variant) -> Variant:
    """Store a screened variant. In review mode it comes back pending."""
    with job.change(experiment):
        experiment.tree.add(variant)
    return experiment.tree.variants[variant.id]


class Grower:
    """Gives `policies.growth` new children of a variant, each screened and stored as it comes."""

    def __init__(self, job: Job, experiment: Experiment, queries: list[str]) -> None:
        self._job, self._experiment, self._queries = job, experiment, queries
        self._route = job.config.route(experiment.route)
        calls = Calls(job.store, job.config, job.run)
        self._writer = Writer(calls, self._route, experiment.template)
        self._screen = Screen(job, experiment, queries)
        self._refused: set[str] = set()

    def vary(self, parent: Variant | None, n: int) -> Iterator[Variant]:
        return self._write(self._writer.vary, parent, n, "pool")

    def refine(self, parent: Variant | None, n: int) -> Iterator[Variant]:
        return self._write(self._writer.refine, parent, n, "search")

    def _write(
        self, ask: Callable[..., list[str]], parent: Variant | None, n: int, origin: Origin
    ) -> Iterator[Variant]:
        """Refused candidates are made up for, as long as the writer has more to offer."""
        experiment, parent_id = self._experiment, parent.id if parent else BASELINE
        self._job.progress(f"writing variants ({len(experiment.tree.variants)} so far)")
        for _ in range(ATTEMPTS):
            known = self._refused | {variant.text for variant in experiment.tree}
            texts = ask(parent.text if parent else "", n, known=known, queries=self._queries)
            for text in texts:
                if self._screen.problems(text):
                    self._refused.add(text)
                else:
                    child = Variant.of(text, self._route.rewrite, parent_id, origin)
                    yield plant(self._job, experiment, child)
            if not (n := len(self._refused.intersection(texts))):
                return
