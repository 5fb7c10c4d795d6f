"""The application has begun to send a prompt of the team's own that was tested here."""

from gateway.experiments import releases
from gateway.store.learning import events, tallies
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store
from policies.rollout.livetest import FEWEST_TO_RAMP
from policies.rollout.tallies import OUTCOME
from policies.routes import drafts
from policies.routes.templates import Template
from policies.variants.tree import Variant


def shipped(experiment: Experiment, template: Template) -> Variant | None:
    """The whole prompt in the tree that this template is, if any."""
    living = (v for v in experiment.tree.having("active", "retired") if v.kind == "replace")
    return next((v for v in living if drafts.is_shipped(v.text, template)), None)


def record(store: Store, experiment: Experiment, variant: Variant, route: str) -> None:
    """Keep what its test showed in the history of `route`."""
    said = f"The application now sends variant {variant.id} as its own prompt."
    said += _proof(store, experiment, variant)
    for name in {experiment.route, route}:
        events.record(store, name, experiment.model, "adopted", said, variant=variant.id)


def _proof(store: Store, experiment: Experiment, variant: Variant) -> str:
    rollout, picks = experiment.rollout, releases.in_play(store, experiment)
    for test in filter(None, (rollout.served, rollout.tested)):
        if [each.id for each in picks[test.release]] == [variant.id]:
            counted = tallies.load(store, experiment.route, experiment.model).since(test.since)
            outcomes = counted.contrast(OUTCOME, test.release, None)
            won = "It had won its live test" if test is rollout.served else "It was under test"
            if outcomes.smaller_arm < FEWEST_TO_RAMP:
                return f" {won}, with too few outcomes to tell more."
            return f" {won}, and that result carries over: {test.summary(outcomes)}."
    return ""
