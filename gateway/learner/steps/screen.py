"""The checks on either side of the writer: on what it is shown, and on what it returns."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from gateway.learner.steps.job import Job
from gateway.llm.client import Calls
from gateway.scoring import judge
from gateway.store.learning import events, evidence
from gateway.store.learning.experiments import Experiment
from policies.budgetapo import Trial
from policies.variants import checks, rules
from policies.variants.evidence import vetted

SCREENED_AGAINST = 2000
"""The logged queries and remarks of each source that a variant is compared with."""


class Screen:
    def __init__(self, job: Job, experiment: Experiment, shown: Sequence[str] = ()) -> None:
        """`shown` are the queries that the writer is given, however old they are."""
        self._job, self._template, self._shown = job, experiment.template, set(shown)
        self._route = job.config.route(experiment.route)
        self._rejected = {v.id: set(rules.of(v.text)) for v in experiment.tree.having("rejected")}
        self.refused: list[str] = []
        """Why each candidate, or each rule of one, was stopped."""

    def vet(self, cases: Iterable[Trial]) -> list[Trial]:
        """The cases as the writer may see them."""
        cases = list(cases)
        self._shown.update(case.request for case in cases)
        return vetted(cases, self._template.text, self._remarks)

    def passes(self, text: str) -> bool:
        """Whether `text` may become a variant. The judge is asked last, since it costs a call."""
        return self._unrejected(text) and self._harmless(text) and self._consistent(text)

    def draft(self, parent: str, draft: rules.Draft) -> rules.Draft:
        """The draft without the new rules that fail. Those that it inherits have passed before."""
        if self._route.rewrite == "replace":
            return draft._replace(readings=list(filter(self.passes, draft.readings)))
        draft = draft._replace(readings=[t for t in draft.readings if self._unrejected(t, parent)])
        new = list(dict.fromkeys(r for text in draft.readings for r in rules.added(parent, text)))
        listed = draft.aimed and len(new) > 1
        sound = [rule for rule in new if self._harmless(rule)] if listed else new
        if new and not (sound and self.passes("\n".join(sound))):
            return draft._replace(readings=[])
        if len(sound) == len(new):
            return draft
        unsound = set(new).difference(sound)
        return draft._replace(readings=[rules.without(text, unsound) for text in draft.readings])

    def _unrejected(self, text: str, parent: str = "") -> bool:
        """A rejected variant doesn't come back with its rules in another order, or among others."""
        has, inherited = set(rules.of(text)), set(rules.of(parent))
        back = (id for id, theirs in self._rejected.items() if theirs <= has and theirs - inherited)
        return self._record([f"it has every rule of {id}, which was rejected" for id in back])

    def _harmless(self, text: str) -> bool:
        return self._record(
            checks.problems(
                text,
                kind=self._route.rewrite,
                template=self._template,
                protect=self._route.protect,
                max_chars=self._route.max_variant_chars,
                queries=[*self._shown, *self._queries],
                remarks=self._remarks,
            )
        )

    def _consistent(self, text: str) -> bool:
        calls = Calls(self._job.store, self._job.config, self._job.run)
        conflict = judge.conflict(calls, self._template.text, text)
        return self._record([f"it conflicts with the baseline: {conflict}"] if conflict else [])

    def _record(self, problems: list[str]) -> bool:
        if problems:
            self.refused.append("; ".join(problems))
            reason, run = f"A candidate was refused: {self.refused[-1]}.", self._job.run
            events.record(self._job.store, run.route, run.model, "variant_refused", reason)
        return not problems

    @cached_property
    def _queries(self) -> list[str]:
        return evidence.queries(self._job.store, self._job.run.route, SCREENED_AGAINST)

    @cached_property
    def _remarks(self) -> checks.Remarks:
        return evidence.remarks(self._job.store, self._job.run.route, SCREENED_AGAINST)
