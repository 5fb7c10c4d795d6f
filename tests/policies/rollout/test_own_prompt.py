"""A prompt that the team wrote wins by being better, or by being as good and cheaper."""

import pytest

from benchmarks.rollout.simulation import Behaviour, Simulation, Traffic


def trying(behaviour, seed=0, *, own=True):
    world = Simulation(seed, Traffic(base=lambda _: 0.85))
    release = world.release(behaviour)
    world.rollout.offer_own(release) if own else world.rollout.offer(release)
    world.run(8000, step=200, until="promoted")
    return world


def test_as_good_and_cheaper_wins_and_stays():
    world = trying(Behaviour(tokens=600))
    assert "as good, to within 5.0 points" in world.events[-1].message
    assert not world.run(10_000, step=500, until="withdrawn")
    assert world.rollout.serving == 1


@pytest.mark.parametrize(
    ("behaviour", "own"),
    [(Behaviour(-0.05, tokens=600), True), (Behaviour(), True), (Behaviour(tokens=600), False)],
    ids=["worse", "no cheaper", "the writer's"],
)
def test_nothing_else_wins_without_a_gain(behaviour, own):
    assert not any(trying(behaviour, seed, own=own).saw("promoted") for seed in range(3))


def test_it_goes_ahead_of_the_learners_challenger():
    world = Simulation(0)
    theirs = world.offer(Behaviour(0.1))
    world.rollout.offer_own(ours := world.release(Behaviour()))
    assert (world.rollout.challenger, world.rollout.queued) == (ours, theirs)
