"""One function for each question asked of the rollout. Each takes a seed and is one run."""

import math

from benchmarks.rollout.simulation import Behaviour, Simulation, Traffic
from gateway.store.learning.experiments import Baseline, Experiment
from policies.detection.detector import successor
from policies.routes.templates import Template


def drifting(conversations: int) -> float:
    """A daily swing of 30 points, and a jump of 15 that comes and goes."""
    return 0.42 + 0.15 * math.sin(conversations / 700) + 0.15 * (conversations // 1900 % 2)


def false_promotion(seed: int, delay: int = 0, *, edited: bool = False) -> bool:
    """Nothing is better, and a refit is offered after every 200 conversations of 10,000.

    With `edited`, the baseline is edited after every 1,000, and outcomes have forecasts.
    """
    world = Simulation(seed, Traffic(drifting, turns=6, forecast=edited, delay=delay))
    for refit in range(50):
        if edited and refit % 5 == 4:
            world.rollout.carry_over()
        world.offer(Behaviour())
        if world.run(200, until="promoted"):
            return True
    return False


def biased_feedback_promotes(seed: int) -> bool:
    """The release is no better, but 40% of its failures go unreported."""
    world = Simulation(seed, Traffic(rated=0.3))
    world.offer(Behaviour(silenced=0.4))
    return world.run(20_000, step=100, until="promoted")


def scored_to_find(seed: int, lift: float) -> float:
    """A release that gave way is offered again, as the next refit would."""
    world = Simulation(seed)
    while world.scored < 100_000:
        if world.rollout.challenger is None:
            world.offer(Behaviour(lift))
        if world.run(1000, step=round(2 / lift), until="promoted"):
            return world.scored
    return math.inf


def scored_to_promote(
    seed: int, lift: float, *, base: float = 0.5, rated: float = 1, refits: float | None = None
) -> float:
    """With `refits`, a release of that lift is offered after every 200 conversations."""
    world = Simulation(seed, Traffic(lambda _: base, rated))
    world.offer(Behaviour(lift))
    for _ in range(round(50 / rated)):
        if world.run(200, step=10 if rated == 1 else 50, until="promoted"):
            return world.scored if world.truth[world.rollout.serving].lift else math.inf
        if refits is not None:
            world.offer(Behaviour(refits))
    return math.inf


def scored_to_give_way(seed: int) -> float:
    world = Simulation(seed)
    world.offer(Behaviour())
    world.offer(Behaviour())
    while world.rollout.challenger == 1:
        world.step(20)
    return world.scored


def scored_to_withdraw(seed: int, lift: float, history: int) -> float:
    """A release 10 points better serves for `history` conversations, and then has `lift`."""
    world = _serving(seed)
    world.run(history + seed % 5 * 50, step=50 if history < 1000 else 250)
    if world.rollout.serving is None:
        return math.inf
    world.truth[world.rollout.serving], before = Behaviour(lift), world.scored
    return world.scored - before if world.run(20_000, step=50, until="withdrawn") else math.inf


def scored_to_withdraw_after_an_edit(seed: int) -> float:
    """An edit turns a release that was 10 points better into one that is 20 worse."""
    world = _serving(seed)
    world.run(2000, step=250)
    world.rollout.carry_over()
    world.truth[world.rollout.serving], before = Behaviour(-0.2), world.scored
    return world.scored - before if world.run(20_000, until="withdrawn") else math.inf


def gain_kept_after_a_standby(seed: int, rated: float) -> float:
    """A release takes 0.05 to 0.45. It gains nothing on the 30 replies of a standby model.

    The figure is the gain over the next 1,000 requests, as a share of the gain before.
    """
    world = Simulation(seed, Traffic(lambda _: 0.05))
    world.offer(Behaviour(0.4))
    world.run(5000, until="promoted")
    world.traffic = Traffic(lambda _: 0.05, rated=rated)
    baseline = Baseline(Template.literal(""))
    route, names = Experiment("", "", baseline, "usual", rollout=world.rollout), ["usual"] * 200

    def gain(version: str, requests: int) -> float:
        before = world.gained
        for _ in range(requests // 5):
            world.step(5)
            names.extend([version] * 5)
            if changed := successor(route.model_version or "", names, route.shelved):
                route.shelve()
                route.start_over("the served model changed")
                route.model_version = changed
                route.resume()
        return world.gained - before

    usual = gain("usual", 1000)
    world.truth[1] = Behaviour()
    gain("standby", 30)
    world.truth[1] = Behaviour(0.4)
    return gain("usual", 1000) / usual


def false_withdrawal(seed: int) -> bool:
    world = _serving(seed)
    world.truth[world.rollout.serving] = Behaviour(0.02)
    return world.run(100_000, step=100, until="withdrawn")


def points_lost(seed: int, rated: float, *, explored: bool) -> float:
    """Every variant is 30 points worse, and new ones never stop coming."""
    world = Simulation(seed, Traffic(rated=rated))
    for _ in range(50):
        if explored:
            first = len(world.truth)
            wanted = range(first, first + world.rollout.exploration.wanted)
            world.explore({f"v{number}": Behaviour(-0.3) for number in wanted})
        else:
            world.offer(Behaviour(-0.3))
        world.run(200)
    return -100 * world.gained / world.conversations


def days_to_serving(seed: int, per_day: int, lift: float, *, edited_weekly: bool) -> float:
    """Half a year with 2% rated. A release is offered at the start, and after a lost test."""
    world = Simulation(seed, Traffic(rated=0.02, per_day=per_day))
    for week in range(26):
        if edited_weekly and week:
            world.rollout.carry_over()
        if world.rollout.challenger is None:
            world.offer(Behaviour(lift))
        if world.run(7 * per_day, step=per_day // 4, until="promoted"):
            return world.conversations / per_day
    return math.inf


def _serving(seed: int) -> Simulation:
    world = Simulation(seed)
    while world.rollout.serving is None:
        world.offer(Behaviour(0.10))
        world.run(5000, step=100, until="promoted")
    return world
