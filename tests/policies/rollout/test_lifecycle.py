"""The rollout under simulated traffic. `benchmarks.rollout` measures the rates over many seeds."""

import math
import statistics
from random import Random

import msgspec
import pytest

from benchmarks.rollout import scenarios
from benchmarks.rollout.simulation import Behaviour, Simulation, Traffic
from policies.rollout import estimates
from policies.rollout.exploration import capacity
from policies.rollout.lifecycle import DAY, Limits, Rollout


def share(world, *arms):
    shares = world.rollout.allocate(world.limits, world.now)
    return sum(each.fraction for each in shares if each.arm in arms)


def serving(lift=0.3, **options):
    world = Simulation(0, **options)
    world.offer(Behaviour(lift))
    assert world.run(5000, until="promoted")
    return world


def test_useless_refits_under_drift_are_not_promoted():
    assert sum(scenarios.false_promotion(seed) for seed in range(4)) == 0


def test_a_large_gain_is_promoted_within_two_hundred_conversations():
    waits = [scenarios.scored_to_promote(seed, 0.4, base=0.05) for seed in range(20)]
    assert statistics.median(waits) < 200


def test_constant_refits_do_not_starve_a_gain():
    waits = [scenarios.scored_to_promote(seed, 0.1, refits=0.1) for seed in range(9)]
    assert statistics.median(waits) < 1500


def test_a_challenger_starts_small_ramps_on_evidence_and_then_leaves_only_the_holdout():
    world = Simulation(1, Traffic(rated=0))
    world.offer(Behaviour(0.1))
    world.run(20_000, step=1000)
    seen = [share(world, "testing")]
    world.traffic = Traffic()
    while not world.run(20, until="promoted"):
        seen.append(share(world, "testing"))
    assert (seen[0], max(seen)) == (0.1, 0.5)
    assert share(world, "holdout") == pytest.approx(0.05)


def test_the_challenger_is_frozen_and_only_the_latest_refit_waits():
    world = Simulation(0)
    for lift in (0, 0, 0.3):
        world.offer(Behaviour(lift))
    assert (world.rollout.challenger, world.rollout.queued) == (1, 3)
    assert world.run(10_000, until="promoted")
    assert world.rollout.serving == 3


def test_each_failed_attempt_tightens_the_next_even_across_a_reset():
    world = Simulation(0)
    world.offer(Behaviour(-0.3))
    first = world.rollout.tested.alpha
    assert world.run(5000, until="withdrawn")
    world.rollout.reset("the model changed")
    world.offer(Behaviour())
    assert world.rollout.tested.alpha == pytest.approx(first / 3)


def test_a_successor_must_beat_the_served_release_which_keeps_its_place():
    world = serving(0.3)
    world.offer(Behaviour(0.1))
    assert world.run(5000, until="withdrawn")
    assert (world.rollout.serving, world.rollout.challenger) == (1, None)
    world.offer(Behaviour(0.45))
    assert world.run(5000, until="promoted")
    assert (world.rollout.serving, world.rollout.lingering) == (3, [1])
    world.rollout.roll_back()
    assert (world.rollout.serving, world.rollout.lingering) == (1, [])


def test_a_barred_release_keeps_its_results_unless_it_goes_on_with_other_variants():
    world = Simulation(0)
    world.offer(Behaviour(0.3))
    world.run(5000, until="promoted")
    rollout, since = world.rollout, world.rollout.served.since
    rollout.picks = {1: ["a", "b"]}
    for barred, arms in ((set(), 2), ({"a", "b"}, 1), (set(), 2)):
        rollout.bar(barred)
        assert len(rollout.allocate(world.limits, world.now)) == arms
        assert rollout.served.since == since
    rollout.bar({"a"})
    rollout.allocate(world.limits, world.now)
    assert rollout.served.since == rollout.epoch > since


def test_a_drop_widens_the_holdout_and_then_withdraws_however_long_the_history():
    world = serving()
    assert not world.run(30_000, step=500, until="withdrawn")
    world.truth[1], start, widest = Behaviour(-0.2), world.scored, 0
    while not world.run(20, until="withdrawn"):
        widest = max(widest, share(world, "holdout"))
    assert world.scored - start < 3000
    assert widest > 0.5
    assert share(world, "holdout") == 1


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [(Behaviour(0.3, errors=0.3), "upstream errors"), (Behaviour(0.3, tokens=3000), "cost rose")],
)
def test_errors_or_cost_withdraw_a_release_whose_outcomes_are_good(behaviour, cause):
    world = serving()
    world.truth[1] = behaviour
    assert world.run(5000, until="withdrawn")
    assert cause in world.events[-1].message


@pytest.mark.parametrize(("limit", "promoted"), [(0.1, False), (1.5, True)])
def test_max_cost_increase_bounds_what_is_promoted(limit, promoted):
    world = Simulation(0, limits=Limits(max_cost_increase=limit))
    world.offer(Behaviour(0.3, tokens=1800))
    assert world.run(3000, until="promoted") == promoted


@pytest.mark.parametrize(("limit", "promoted"), [(None, True), (0.5, False)])
def test_unless_a_limit_is_set_a_tiny_prompt_may_grow_by_a_sentence(limit, promoted):
    world = Simulation(0, limits=Limits(max_cost_increase=limit))
    world.truth[None] = Behaviour(tokens=20)
    world.offer(Behaviour(0.3, tokens=60))
    assert world.run(3000, until="promoted") == promoted


def test_a_lift_that_feedback_rates_explain_is_warned_of_and_not_promoted():
    world = Simulation(0, Traffic(rated=0.8))
    world.offer(Behaviour(silenced=0.7))
    assert not world.run(5000, until="promoted")
    assert "could explain its lift" in world.rollout.warning


def test_a_release_expires_without_outcomes_and_is_tested_again_when_they_return():
    world = serving(limits=Limits(expire_after=DAY))
    world.traffic = Traffic(rated=0)
    assert world.run(25_000, step=1000, until="expired")
    world.offer(Behaviour(0.3))
    world.run(3000, step=1000)
    assert share(world, "holdout") == 1
    world.traffic = Traffic()
    assert world.run(3000, until="promoted")


@pytest.mark.parametrize("explored", [True, False])
def test_endless_harmful_variants_cost_less_than_a_point(explored):
    assert scenarios.points_lost(0, 1.0, explored=explored) < 1


def test_exploration_finds_the_good_variant_within_its_allowance():
    world = Simulation(0, Traffic(delay=100))
    world.explore({f"v{i}": Behaviour(0.3 if i == 11 else -0.1) for i in range(14)})
    while not world.run(20, until="promoted"):
        assert share(world, "explore") <= 0.1 + 1e-9
        assert world.conversations < 20_000
    assert world.truth[world.rollout.serving].lift == 0.3


def test_only_as_many_variants_run_as_feedback_can_resolve():
    assert [capacity(scored, 0.1) for scored in (0, 400, 10**6)] == [1, 2, 8]
    world = Simulation(0, Traffic(rated=0.02))
    world.explore({f"v{i}": Behaviour() for i in range(14)})
    world.run(10_000, step=5000)
    assert share(world, "explore") > 0
    assert len(world.rollout.exploration.live) <= 3
    assert world.rollout.exploration.wanted == 0


def test_the_forecast_is_near_the_time_that_tests_take():
    def forecast_and_truth(seed):
        world = Simulation(seed, Traffic(rated=0.02))
        world.offer(Behaviour(0.03))
        world.run(20_000, step=20_000)
        days = estimates.days_to_decision(world.rollout, world.tallies, world.limits)
        done = world.run(4_000_000, step=50_000, until="promoted")
        return days, world.now / DAY - 1 if done else math.inf

    forecasts, truths = zip(*map(forecast_and_truth, range(25)), strict=True)
    assert 0.5 < statistics.median(forecasts) / statistics.median(truths) < 2


@pytest.mark.parametrize("seed", range(20))
def test_any_history_keeps_the_shares_within_their_limits_and_the_state_encodable(seed):
    rng = Random(seed)
    limits = Limits(*(rng.choice(options) for options in ((0, 0.1, 0.4), (0, 0.5), (0, 0.05, 0.5))))
    world, epochs = Simulation(seed, limits=limits), {}
    actions = [
        lambda: world.offer(Behaviour(rng.uniform(-0.4, 0.4))),
        lambda: world.explore({f"v{rng.random()}": Behaviour(rng.uniform(-0.4, 0.4))}),
        lambda: world.rollout.roll_back(),
        lambda: world.rollout.reset("a test"),
        lambda: world.rollout.suspend(world.now),
    ]
    for _ in range(40):
        rng.choices(actions, [6, 6, 1, 1, 1])[0]()
        world.step(200)
        world.rollout = msgspec.json.decode(msgspec.json.encode(world.rollout), type=Rollout)
        shares = world.rollout.allocate(limits, world.now)
        assert epochs.setdefault(world.rollout.epoch, shares) == shares
        assert sum(each.fraction for each in shares) == pytest.approx(1)
        assert min(each.fraction for each in shares) >= 0
        assert share(world, "holdout") >= limits.holdout - 1e-9
        assert share(world, "explore") <= limits.explore + 1e-9
        assert share(world, "explore", "testing") <= max(limits.test_share, limits.explore) + 1e-9
