"""The releases that an experiment has in play, and what they could still send."""

from collections.abc import Callable
from contextlib import suppress

from gateway.errors import NotFound
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store
from policies.variants.tree import Variant

Choice = Callable[[str], Variant | None]
"""The variant for a query, or None for the baseline."""


def served(store: Store, experiment: Experiment) -> Choice:
    """The served release's choice. As in the proxy, a barred pick gets the baseline."""
    number = experiment.rollout.serving
    release = experiments.load_release(store, experiment.route, number) if number else None
    barred = {variant.id for variant in experiment.tree if variant.barred}

    def choose(query: str) -> Variant | None:
        variant = release.choose(query) if release else None
        return None if variant and variant.id in barred else variant

    return choose


def in_play(store: Store, experiment: Experiment) -> dict[int, list[Variant]]:
    """For each release that is served, tested, queued or next in a rollback, what it may pick."""
    rollout = experiment.rollout
    gone = {variant.id for variant in experiment.tree.having("rejected", "adopted")}
    found: dict[int, list[Variant]] = {number: [] for number in rollout.in_play}
    for number in found:
        with suppress(NotFound):  # It was deleted while its model version was away.
            variants = experiments.load_release(store, experiment.route, number).variants
            found[number] = [v for v in variants if v.status == "active" and v.id not in gone]
    return found


def emptied(store: Store, experiment: Experiment) -> list[int]:
    """A release with nothing left to pick is the baseline under another name."""
    return [number for number, variants in in_play(store, experiment).items() if not variants]


def discard_empty(store: Store, experiment: Experiment) -> None:
    for number in emptied(store, experiment):
        experiment.rollout.discard(number, "its last variant was rejected")


def at_stake(store: Store, experiment: Experiment) -> list[Variant]:
    """Every variant that users get, or could get with no new release."""
    rollout = experiment.rollout
    named = (*rollout.exploration.live, *rollout.exploration.waiting, rollout.pinned)
    found = [each for variants in in_play(store, experiment).values() for each in variants]
    found += (each for each in experiment.tree.having("active") if each.id in named)
    return list({variant.id: variant for variant in found}.values())
