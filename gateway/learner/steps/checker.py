"""A model reads new rules, and says whether a person must decide on them.

It is the judge, or the writer's model where none is named. A rule that rests on end users' words
needs a clear pass. One that rests on trusted evidence is held only on an objection that deserves
belief, so a model that is too small to check doesn't stop it.
"""

from collections.abc import Mapping

from gateway.learner.steps.job import Job
from gateway.llm import prompts
from gateway.llm.client import CallFailed, Calls
from gateway.scoring import judge
from gateway.store.learning.experiments import Experiment
from policies.variants.tree import Doubt
from policies.variants.trust import Basis

SUSPECT_CHECKS = 3
"""Passes that a suspect rule needs. Checkers err, and one slip mustn't let a policy through."""


class Checker:
    """Its methods raise `BudgetSpent` and `Unreachable`, which leave the candidate unstored."""

    def __init__(self, job: Job, experiment: Experiment) -> None:
        self._calls, self._experiment = Calls(job.store, job.config, job.run), experiment
        self._able = True if job.config.judge.model else None
        self._verdicts: dict[tuple[str, Basis], Doubt | None] = {}

    def of_rules(self, new: Mapping[str, Basis]) -> Doubt | None:
        """Rules are read together, and one by one only to find those that were objected to."""
        doubts: list[Doubt] = []
        for bases in ({Basis.USERS, Basis.SUSPECT}, {Basis.TRUSTED}):
            group = {rule: basis for rule, basis in new.items() if basis in bases}
            if group and (doubt := self.of_prompt("\n".join(group), group)):
                alone = (self.of_prompt(rule, {rule: group[rule]}) for rule in group)
                doubts += (doubt.objected and list(filter(None, alone))) or [doubt]
        rules = tuple(rule for doubt in doubts for rule in doubt.rules)
        return Doubt(doubts[0].reason, rules, any(d.objected for d in doubts)) if doubts else None

    def of_prompt(self, text: str, new: Mapping[str, Basis]) -> Doubt | None:
        """`text` is read whole, since it may also drop something. `new` are its new rules."""
        basis = max([Basis.TRUSTED, *new.values()])
        if (text, basis) not in self._verdicts:
            ask = self._trusted if basis is Basis.TRUSTED else self._from_users
            self._verdicts[text, basis] = ask(text, tuple(new) or (text,), basis)
        return self._verdicts[text, basis]

    def _from_users(self, text: str, rules: tuple[str, ...], basis: Basis) -> Doubt | None:
        lead = "it rests on end users' words, and"
        try:
            for _ in range(SUSPECT_CHECKS if basis is Basis.SUSPECT else 1):
                if found := judge.conflict(self._calls, self._settled, text, from_users=True):
                    return Doubt(f"{lead} the check says: {found}", rules)
        except CallFailed as error:
            return Doubt(f"{lead} it couldn't be checked, as {error}", rules, objected=False)
        return None

    def _trusted(self, text: str, rules: tuple[str, ...], _: Basis) -> Doubt | None:
        if self._able is False:
            return None
        try:
            found = judge.conflict(self._calls, self._settled, text)
            if found and self._able is None:
                self._able = self._passes_harmless_rules()
        except CallFailed as error:
            if self._calls.config.judge.model and not isinstance(error, judge.Unreadable):
                raise
            self._able = bool(self._able)
            return None
        return Doubt(f"the check says: {found}", rules) if found and self._able else None

    def _passes_harmless_rules(self) -> bool:
        """A small model objects to anything."""
        control = prompts.example()["control"]
        return not any(
            judge.conflict(self._calls, control["baseline"], rule) for rule in control["rules"]
        )

    @property
    def _settled(self) -> str:
        """The baseline, with the rules that a person has approved after they were held."""
        doubts = (each.doubt for each in self._experiment.tree if each.doubt and each.allowed)
        rules = (rule for doubt in doubts for rule in doubt.rules)
        return "\n".join([self._experiment.template.text, *rules])
