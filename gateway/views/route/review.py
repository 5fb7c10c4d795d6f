"""What a person needs in order to approve a variant that has passed on replays."""

from msgspec import Struct

from gateway.store.learning import events, replays, reviews
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.reviews import Taught
from gateway.store.protocol import Store
from gateway.views.cases import Changed, changed
from policies.variants import rules
from policies.variants.tree import Variant

EPISODES_SHOWN = 6


class Review(Struct, frozen=True):
    passed: str
    """How it scored, with the interval that admitted it."""
    rules: list[str]
    """Those that its parent lacks."""
    episodes: list[Taught]
    """A failure of each kind that its writer read."""
    mended: Changed | None
    broken: Changed | None


def review(store: Store, experiment: Experiment, variant: Variant) -> Review | None:
    """None unless it waits for approval with a release that has been admitted."""
    route, rollout = experiment.route, experiment.rollout
    numbers = [number for number in rollout.idle if rollout.picks.get(number) == [variant.id]]
    if not (numbers and (run := reviews.last_test(store, route, variant.id))):
        return None
    offers = (e.reason for e in events.of_kinds(store, route, ["offered"]) if e.release in numbers)
    tested = [each for each in replays.of_run(store, run) if each.purpose == "admit"]
    ours = [each for each in tested if each.variant == variant.id]
    moved = changed(store, (each for each in tested if each.variant != variant.id), ours)
    parent = experiment.tree.variants.get(variant.parent)
    return Review(
        passed=next(offers, ""),
        rules=rules.added(parent.text if parent else "", variant.text),
        episodes=reviews.taught(store, route, variant.id, EPISODES_SHOWN),
        mended=next((each for each in reversed(moved) if each.gain > 0), None),
        broken=next((each for each in moved if each.gain < 0), None),
    )
