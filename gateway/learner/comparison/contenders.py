"""Who takes part in a comparison: a model under a prompt, with today's as the first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.experiments import releases
from gateway.experiments.releases import Choice
from gateway.learner.comparison.planning import OwnPrompt, Parameters
from gateway.learner.comparison.report import Scorecard
from gateway.learner.steps.job import Job
from gateway.learner.steps.replay import Case, Replay, Replayer
from gateway.llm.client import Unreachable
from gateway.store.learning.experiments import Experiment
from policies.variants import edits, rules
from policies.variants.tree import Variant


@dataclass
class Contender:
    entry: Scorecard
    replayer: Replayer
    pick: Choice
    replays: dict[str, Replay] = field(default_factory=dict)
    """By case."""

    @property
    def plays(self) -> bool:
        return not (self.entry.error or self.entry.unchanged)

    @property
    def answered(self) -> list[Replay]:
        return [replay for replay in self.replays.values() if not replay.error]

    def play(self, cases: Sequence[Case], key: str) -> list[Replay]:
        """A model that stops answering keeps what it has played, and plays no more."""
        try:
            pairs = [(case, self.pick(case.query)) for case in cases]
            done = self.replayer.run(pairs, purpose="compare", key=key)
        except Unreachable as error:
            self.entry.error = str(error)
            return []
        self.replays |= {replay.case_id: replay for replay in done}
        return done


def lineup(job: Job, source: Experiment, setup: Parameters, *, scored: bool) -> list[Contender]:
    """All but the optimized prompts, which the searches have yet to find."""
    pinned = source.tree.variants.get(source.rollout.pinned or "")
    served = always(pinned) if pinned else releases.served(job.store, source)
    today = Replayer(job, source, scored=scored)
    found = [Contender(Scorecard(model=source.model, prompt="served"), today, served)]
    for model in setup.models:
        replayer = Replayer(job, source, model, scored=scored)
        if not setup.drafts:
            found.append(Contender(Scorecard(model=model, prompt="client"), replayer, always(None)))
        for draft in setup.drafts:
            stays = model == source.model
            name = draft.name if stays else f"{draft.name} on {model}"
            entry = Scorecard(model=model, prompt="own", name=name, text=draft.text)
            entry.unchanged = stays and draft.text == source.template.text
            kept = served if stays and _keeps_its_rules(job, source, draft) else always(None)
            found.append(Contender(entry, replayer, _as_shipped(draft, kept)))
    for contender in found:
        contender.entry.error = setup.failed.get(contender.entry.model)
    return found


def always(variant: Variant | None) -> Choice:
    return lambda _: variant


def _keeps_its_rules(job: Job, source: Experiment, draft: OwnPrompt) -> bool:
    continues = job.config.route(source.route).on_edit == "continue"
    return continues and edits.is_small(source.template.text, draft.text)


def _as_shipped(draft: OwnPrompt, kept: Choice) -> Choice:
    """What users would get: the draft, and any served rules that outlive the edit."""

    def pick(query: str) -> Variant:
        variant, rest = kept(query), ""
        if variant and variant.kind == "append":
            pasted = edits.pasted(variant, draft.text)
            rest = rules.without(variant.text, pasted) if pasted else variant.text
        return Variant.of(f"{draft.text}\n\n{rest}" if rest else draft.text, "replace")

    return pick
