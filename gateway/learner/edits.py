"""The team has edited the baseline. Proof outlives a small edit, and anything else starts over."""

from gateway.config import Config
from gateway.experiments import prerequisites, releases
from gateway.learner import shipping
from gateway.learner.steps import admission
from gateway.learner.steps.job import Job, Summary
from gateway.learner.steps.replay import Replayer
from gateway.llm.client import Calls
from gateway.scoring import judge
from gateway.scoring.scorers import RouteScorer
from gateway.store.learning import events, runs, triplets
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.protocol import Store
from policies import allocation
from policies.routes.templates import Template
from policies.variants import checks, edits, rules
from policies.variants.nearest import SLOT
from policies.variants.tree import Variant


def follow(store: Store, config: Config, experiment: Experiment, template: Template) -> None:
    """Inside a `change`, move an experiment to its edited baseline."""
    old, before = experiment.template.text, _in_use(experiment)
    verdict = _follow(store, config, experiment, template)
    _record(store, experiment, verdict, before, edits.described(old, template.text))


def _follow(store: Store, config: Config, experiment: Experiment, template: Template) -> str:
    reworded = edits.rewords(experiment.template.text, template.text)
    pasted = _adopt(store, experiment, template)
    if own := shipping.shipped(experiment, template):
        shipping.record(store, experiment, own, experiment.route)
        experiment.adopt(own.id)
    for number in releases.emptied(store, experiment):
        experiment.rollout.retire(number)
    at_stake = releases.at_stake(store, experiment)
    why = _reason_to_restart(config, experiment, template, at_stake, pasted)
    if why and (at_stake or not own):  # A prompt that was tested here brings its own proof.
        experiment.baseline = Baseline(template)
        return _restart(experiment, why)
    _retire_losers(store, config, experiment)
    experiment.carry_over(template)
    if reworded:
        experiment.rollout.carry_over()
    if reworded and at_stake:
        experiment.rollout.held = bool(config.judge.model)
        if prerequisites.may_spend(store, config, experiment):
            where = experiment.route, experiment.model
            runs.enqueue(store, *where, "recheck", reason="the prompt was edited")
    return "It is the one that was tested." if own else "The edit is small."


def recheck(job: Job) -> Summary:
    """The `recheck` job: the judge looks for a conflict, and replays try the served release.

    If the judge can't be asked, it fails, and `schedule` queues it again while the route is held.
    """
    experiment = job.experiment()
    if experiment.rollout.held:
        why = _conflict(job, experiment) if job.config.judge.model else None
        with job.change(experiment):
            experiment.rollout.held = False
            if why:
                before = _in_use(experiment)
                _record(job.store, experiment, _restart(experiment, why), before)
        if why:
            return Summary(f"The route started over: {why}.")
    if (number := experiment.rollout.serving) is None:
        return Summary("No release is served, so there was none to replay.")
    served = releases.served(job.store, experiment)
    result = admission.duel(job, Replayer(job, experiment), served, lambda _: None).reversed()
    if result.high < 0:
        with job.change(experiment):
            experiment.rollout.discard(number, f"with the edited baseline it scored {result}")
    did = f"scored {result}" if result.pairs else "has no replays that can be scored"
    return Summary(f"With the edited baseline, release {number} {did}.")


def _reason_to_restart(
    config: Config, experiment: Experiment, new: Template, at_stake: list[Variant], pasted: str
) -> str | None:
    route, old = config.route(experiment.route), experiment.template.text
    if route.on_edit == "restart" and edits.rewords(old, new.text):
        return "this route is set to restart on every edit"
    if not edits.is_small(old, new.text, pasted):
        return "the edit is a large one"
    for variant in at_stake:
        if variant.kind != "append":
            return f"variant {variant.id} replaces the old text"
        # The operator's examples were never subject to the checks.
        if variant.origin != "examples" and (text := SLOT.sub("", variant.text).strip()):
            limit = route.max_variant_chars
            for problem in checks.problems(text, kind="append", template=new, max_chars=limit):
                return f"variant {variant.id} no longer passes the checks, as {problem}"
    return None


def _conflict(job: Job, experiment: Experiment) -> str | None:
    """One call covers every rule at stake."""
    variants = releases.at_stake(job.store, experiment)
    text = "\n".join(dict.fromkeys(rule for each in variants for rule in rules.of(each.text)))
    calls = Calls(job.store, job.config, job.run)
    try:
        found = judge.conflict(calls, experiment.template.text, text)
    except judge.Unreadable:
        return None  # These rules were checked when they were written, and have won a test.
    return found and f"a variant conflicts with the new text ({found})"


def _adopt(store: Store, experiment: Experiment, template: Template) -> str:
    """Stop appending what the edit has pasted in, and return that. The rest is a new variant."""
    tree = experiment.tree
    for variant in tree.having("adopted"):
        if not edits.pasted(variant, template.text):
            tree.mark(variant.id, "active")
    at_stake, pasted = {each.id for each in releases.at_stake(store, experiment)}, list[str]()
    for variant in tree.having("active", "pending", "retired"):
        before = edits.pasted(variant, experiment.template.text)
        if not (taken := [r for r in edits.pasted(variant, template.text) if r not in before]):
            continue
        pasted += taken
        experiment.adopt(variant.id)
        if variant.id not in at_stake:
            continue
        if rest := rules.without(variant.text, taken):
            tree.add(Variant.of(rest, origin=variant.origin))
        what = "Part of variant" if rest else "Variant"
        said = f"{what} {variant.id} is now in the application's own prompt, and so is its gain."
        events.record(
            store, experiment.route, experiment.model, "adopted", said, variant=variant.id
        )
    return "\n".join(dict.fromkeys(pasted))


def _retire_losers(store: Store, config: Config, experiment: Experiment) -> None:
    """Replays start afresh under the new text, and would otherwise give each another look."""
    played = triplets.replayed(store, experiment, RouteScorer(config, experiment.route).version)
    losers = allocation.losers(played, baseline=experiment.template.text) if played else ()
    for variant in experiment.tree.having("active"):
        lost = variant.render(experiment.template.text) in losers
        if lost and variant.id != experiment.rollout.pinned:
            experiment.tree.mark(variant.id, "retired")


def _restart(experiment: Experiment, why: str) -> str:
    experiment.tree.rebase()
    experiment.start_over("the application's system prompt changed")
    return f"The route starts over: {why}."


def _in_use(experiment: Experiment) -> list[str]:
    rollout = experiment.rollout
    numbered = [f"Release {n}" for n in (rollout.serving, rollout.challenger) if n]
    return [*numbered, f"The pin of {rollout.pinned}"] if rollout.pinned else numbered


def _record(
    store: Store, experiment: Experiment, verdict: str, before: list[str], words: str = ""
) -> None:
    """Say what became of all that was in use. The changed `words` get a line that `forget` cuts."""
    kept = _in_use(experiment)
    fates = " ".join(f"{each} {'stays' if each in kept else 'ends'}." for each in before)
    said = f"{verdict} {fates or 'Nothing was being served or tested.'}\n{words}".rstrip()
    message = f"The application's system prompt changed. {said}"
    events.record(store, experiment.route, experiment.model, "baseline_changed", message)
