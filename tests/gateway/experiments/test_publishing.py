"""Only approved text reaches users, by whichever door it came."""

from contextlib import suppress
from random import Random

import pytest
from msgspec.structs import replace

from gateway.errors import CausewayError
from gateway.experiments.editing import change
from gateway.operations import control
from gateway.store.learning import experiments
from policies.rollout.livetest import LiveTest
from policies.variants.release import Release
from policies.variants.tree import BASELINE, Doubt, Variant
from tests.harness.live import MODEL, ROUTE, Live

PLAIN = [Variant.of(f"Be {word}.") for word in ("good", "warm", "brief")]
DOUBTED = replace(Variant.of("Refunds last a year."), doubt=Doubt("It is a policy.", ()))


def reachable(live):
    """What a new conversation could draw, a running one keep, or a damaged file fall back on."""
    split, found = live.split, live.sent()
    for number in filter(None, (*split.releases, split.fallback)):
        picks = experiments.load_release(live.store, ROUTE, number).variants
        found |= {each.id for each in picks if each.id not in split.barred}
    found |= {each for each in split.variants if split.stands("explore", None, each)}
    return found - {BASELINE}


def learner_moves(live, rng, variant):
    with change(live.store, live.config, experiment := live.experiment):
        tree, rollout = experiment.tree, experiment.rollout
        known = tree.add(variant)
        match rng.choice(["offer", "offer", "promote", "explore", "retire", "prune", "switch"]):
            case "offer":
                fixed = Release.fixed(ROUTE, MODEL, variant)
                rollout.offer(experiments.save_release(live.store, experiment, fixed).number)
            case "promote" if rollout.tested:
                rollout.lingering += filter(None, [rollout.serving])
                rollout.previous, rollout.served = rollout.served, rollout.tested
                rollout.tested = None
            case "explore":
                rollout.explore(each.id for each in tree)
            case "retire" if known.status in ("active", "pending"):
                tree.mark(variant.id, "retired")
            case "prune" if known.status == "retired" and not known.approved:
                del tree.variants[variant.id]
            case "switch":
                experiment.shelve()
                experiment.start_over("the model changed")
                experiment.model_version = "a" if experiment.model_version == "b" else "b"
                experiment.resume()


@pytest.mark.parametrize("seed", [1, 2])
def test_nothing_that_needs_approval_is_reachable_without_it(store, seed):
    live, rng = Live(store), Random(seed)
    where, mode = (store, live.config, ROUTE), "auto"
    approved, rejected, reached = set(), set(), set()
    for _ in range(50):
        learner_moves(live, rng, variant := rng.choice([*PLAIN, DOUBTED]))
        with suppress(CausewayError):
            match rng.choice(["mode", "mode", "approve", "pin", "reject", "rollback", *"......"]):
                case "mode":
                    control.set_mode(*where, mode := "auto" if mode == "review" else "review")
                case "approve" | "pin" as action if variant is not PLAIN[0]:
                    getattr(control, action)(*where, variant.id)
                    approved, rejected = approved | {variant.id}, rejected - {variant.id}
                case "reject" if variant is not PLAIN[0]:
                    control.reject(*where, variant.id)
                    approved, rejected = approved - {variant.id}, rejected | {variant.id}
                case "rollback":
                    control.rollback(*where)
        free = {each.id for each in PLAIN} - rejected if mode == "auto" else set()
        found = reachable(live)
        assert found <= approved | free
        reached |= found
    assert len(reached) > 1


def test_a_retired_variant_of_a_served_release_waits_for_approval_in_review(store):
    live = Live(store)
    variant = live.offer("Be good.")
    with change(store, live.config, experiment := live.experiment):
        experiment.rollout.served, experiment.rollout.tested = LiveTest(1, 1, 1), None
        experiment.tree.mark(variant.id, "retired")

    control.set_mode(store, live.config, ROUTE, "review")
    assert [share.arm for share in live.split.shares] == ["holdout"]
    assert live.experiment.tree.variants[variant.id].status == "pending"

    assert control.pin(store, live.config, ROUTE, variant.id).startswith("Approved and pinned")
    control.unpin(store, live.config, ROUTE)
    assert live.sent() == {BASELINE, variant.id}
