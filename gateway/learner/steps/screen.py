"""The checks on either side of the writer: on what it is shown, and on what it returns.

A candidate passes, is refused, or is held. The screen itself puts a held one in the tree, where
it waits for a person. No search is ever handed it, so no child, merge or winner can carry it.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import structs

from gateway.learner.steps.checker import Checker
from gateway.learner.steps.job import Job
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import events, evidence, traces
from gateway.store.learning.experiments import Experiment
from gateway.store.log.counting import REACTION, is_opinion
from gateway.store.log.readings import load as load_reading
from policies.budgetapo import Trial
from policies.variants import checks, rules
from policies.variants.evidence import vetted
from policies.variants.tree import BASELINE, Doubt, Variant
from policies.variants.trust import Basis, Shown, rewords, touches

SCREENED_AGAINST = 2000
"""The logged queries and remarks of each source that a variant is compared with."""

MOST_HELD = 10
"""Variants that may be held at once, so that users who keep pressing can't bury the operator."""


class Screen:
    def __init__(self, job: Job, experiment: Experiment, shown: Sequence[str] = ()) -> None:
        """`shown` are the queries that the writer is given, however old they are."""
        self._job, self._experiment, self._shown = job, experiment, set(shown)
        self._template, self._route = experiment.template, job.config.route(experiment.route)
        self._rejected = {v.id: set(rules.of(v.text)) for v in experiment.tree.having("rejected")}
        self._checker = Checker(job, experiment)
        self.refused: list[str] = []
        """Why each candidate, or each rule of one, was stopped."""

    def vet(self, cases: Iterable[Trial]) -> list[Trial]:
        """The cases as the writer may see them."""
        cases = list(cases)
        self._shown.update(case.request for case in cases)
        return vetted(cases, self._template.text)

    def passes(self, text: str, read: Iterable[str]) -> bool:
        """Whether `text` may become a variant. Its writer had `read` those queries, and no more."""
        trusted = frozenset(() if self._shows_opinions else ["criteria"])
        cases = [Trial(None, query, trusted=trusted) for query in read]
        return self._unrejected(text) and self._harmless(text) and not self._held("", [text], cases)

    def draft(self, parent: str, draft: rules.Draft, cases: Sequence[Trial]) -> rules.Draft:
        """The draft without the new rules that are refused or held. Its writer had read `cases`."""
        texts = [text for text in draft.readings if self._unrejected(text, parent)]
        if self._route.rewrite == "replace":
            left = (self._replacement(parent, text, cases) for text in texts)
            return draft._replace(readings=list(filter(None, left)))
        new = list(dict.fromkeys(rule for text in texts for rule in rules.added(parent, text)))
        stopped = [r for r in new if not self._harmless(r)] if draft.aimed and new[1:] else []
        if sound := [rule for rule in new if rule not in stopped]:
            if not self._harmless("\n".join(sound)):
                return draft._replace(readings=[])
            stopped += self._held(parent, [rules.without(text, stopped) for text in texts], cases)
        if stopped:
            apart = draft.aimed and len(stopped) < len(new)
            texts = [rules.without(text, stopped) for text in texts] if apart else []
        return draft._replace(readings=texts)

    def _replacement(self, parent: str, text: str, cases: Sequence[Trial]) -> str:
        """A whole prompt without its held lines, if what is left says anything new and passes."""
        while self._harmless(text):
            if not (held := self._held(parent, [text], cases)):
                return text
            rest = rules.without(text, held)
            if rest == text or not rules.added(f"{self._template.text}\n{parent}", rest):
                break
            text = rest
        return ""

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

    def _held(self, parent: str, readings: list[str], cases: Sequence[Trial]) -> list[str]:
        """The new rules that a person must decide on. One in doubt gets no second check."""
        tree, text = self._experiment.tree, readings[0]
        settled = "\n".join([self._template.text, parent, *(v.text for v in tree if v.allowed)])
        shown = Shown(f"{settled}\n{self._route.task or ''}", cases)
        new = {r: shown.basis(r) for each in readings for r in rules.added(settled, each)}
        doubts = [each.doubt for each in tree if each.doubt and not each.allowed]
        again = [r for r in new if any(_raised_by(doubt, r, new[r]) for doubt in doubts)]
        if again:
            self.refused.append("it repeats a rule that was held for a person to decide on")
        opposed = [rule for doubt in doubts if doubt.objected for rule in doubt.rules]
        full = len(tree.having("held")) >= MOST_HELD  # and so further doubts aren't kept
        for rule, basis in new.items():
            if basis is Basis.USERS and (full or any(touches(rule, each) for each in opposed)):
                new[rule] = Basis.SUSPECT
        if self._route.rewrite == "replace":
            doubt = None if again else self._checker.of_prompt(text, new)
            if doubt and doubt.objected:
                doubt = self._checker.of_rules(new) or doubt
        else:
            doubt = self._checker.of_rules({r: new[r] for r in new if r not in again})
        if doubt:
            self._hold(parent, rules.without(text, again) if again else text, doubt, cases)
        return [*again, *(doubt.rules if doubt else ())]

    def _hold(self, parent: str, text: str, doubt: Doubt, cases: Sequence[Trial]) -> None:
        job, experiment = self._job, self._experiment
        if len(experiment.tree.having("held")) >= MOST_HELD:
            self._record([f"{MOST_HELD} variants are held already, and of this one {doubt.reason}"])
            return
        above = next((each.id for each in experiment.tree if each.text == parent), BASELINE)
        variant = Variant.of(text, self._route.rewrite, above, "search", "held")
        if variant.id in experiment.tree.variants:
            return
        self.refused.append(f"it waits for approval as {variant.id}, since {doubt.reason}")
        with job.change(experiment):
            traces.note_sources(job.store, job.run.route, variant.id, {c.request for c in cases})
            experiment.tree.add(structs.replace(variant, doubt=doubt))
            said, where = f"A variant waits for approval: {doubt.reason}.", job.run
            events.record(
                job.store, where.route, where.model, "variant_held", said, variant=variant.id
            )

    def _record(self, problems: list[str]) -> bool:
        if problems:
            self.refused.append("; ".join(problems))
            reason, run = f"A candidate was refused: {self.refused[-1]}.", self._job.run
            events.record(self._job.store, run.route, run.model, "variant_refused", reason)
        return not problems

    @cached_property
    def _shows_opinions(self) -> bool:
        """Whether the route scores by an opinion, as do the reactions that BudgetAPO quotes."""
        store, config, route = self._job.store, self._job.config, self._job.run.route
        reacted = config.learning.optimizer == "paper" and load_reading(store, route).decides
        return any(map(is_opinion, [REACTION] if reacted else RouteScorer(config, route).weights))

    @cached_property
    def _queries(self) -> list[str]:
        return evidence.queries(self._job.store, self._job.run.route, SCREENED_AGAINST)

    @cached_property
    def _remarks(self) -> checks.Remarks:
        return evidence.remarks(self._job.store, self._job.run.route, SCREENED_AGAINST)


def _raised_by(doubt: Doubt, rule: str, basis: Basis) -> bool:
    if basis > Basis.TRUSTED and doubt.objected:
        return any(rewords(rule, other) for other in doubt.rules)
    return basis > Basis.REPEATED and rule in doubt.rules
