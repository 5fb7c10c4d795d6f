"""Turning an experiment, the settings and the operator's switches into the proxy's split."""

import math
import time
from collections.abc import Set
from typing import Literal

from msgspec import structs

from gateway.config import Config, Mode
from gateway.store.learning import events, experiments, splits
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store
from policies.rollout.lifecycle import Limits, Rollout
from policies.rollout.split import Split
from policies.variants.tree import Tree, Variant

HEARTBEAT = 3600.0  # a split that no learner has renewed for this long lapses

Hold = Literal["paused", "observing", "edited", "starved", "lapsed"]


def limits(config: Config) -> Limits:
    settings = config.learning
    return Limits(
        explore=settings.explore,
        test_share=settings.test_share,
        holdout=settings.holdout,
        max_cost_increase=settings.max_cost_increase,
        expire_after=settings.expire_after,
    )


def mode(store: Store, config: Config, route: str) -> Mode:
    """The operator's choice, else the route's setting, else the general one.

    The general `auto` does not cover a route that sends tools, where a prompt can act.
    """
    switches = splits.switches(store, route)
    if chosen := switches.mode or config.route(route).mode:
        return chosen
    return "review" if switches.tools and config.learning.mode == "auto" else config.learning.mode


def suspended(store: Store, config: Config, route: str) -> bool:
    """Whether all of the route's traffic gets the baseline, outside any test."""
    return splits.switches(store, route).paused or mode(store, config, route) == "observe"


def hold(store: Store, config: Config, experiment: Experiment) -> Hold | None:
    """Why everyone gets the baseline, whatever is served, tested or pinned."""
    route, rollout = experiment.route, experiment.rollout
    if suspended(store, config, route):
        return "paused" if splits.switches(store, route).paused else "observing"
    if rollout.held:
        return "edited"
    if rollout.starved and not rollout.pinned:
        return "starved"
    split = splits.load(store, route, experiment.model)
    return "lapsed" if split and split.expires_at and split.expires_at < time.time() else None


def may_send(variant: Variant, mode: Mode) -> bool:
    """The one check of whether a text may reach users, by whichever release, pin or trial."""
    return not variant.barred and (mode != "review" or variant.approved)


def publish(store: Store, config: Config, experiment: Experiment) -> None:
    """Bring the split in line with an experiment, and record its rollout's events."""
    route, rollout = experiment.route, experiment.rollout
    barred = _bar(store, experiment, mode(store, config, route))
    _forget_unservable(rollout, experiment.tree)
    split = Split(template=experiment.template, epoch=rollout.epoch)
    if suspended(store, config, route):
        rollout.suspend(time.time())
    else:
        shares = rollout.allocate(limits(config), time.time())
        named = (*rollout.exploration.live, rollout.exploration.nominated, rollout.pinned)
        split = Split(
            template=experiment.template,
            epoch=rollout.epoch,
            shares=shares,
            variants={variant.id: variant for variant in experiment.tree if variant.id in named},
            releases=tuple(filter(None, (rollout.serving, rollout.challenger, *rollout.lingering))),
            fallback=rollout.previous.release if rollout.previous else None,
            examples=tuple(sorted({v.examples for v in experiment.tree if v.examples})),
            barred=barred,
            operator_mode=splits.switches(store, route).mode is not None,
            expires_at=_expiry(rollout, config.learning.expire_after),
        )
    splits.save(store, route, experiment.model, split)
    while rollout.events:
        kind, message, release, variant = rollout.events.pop(0)
        if kind == "testing" and release in rollout.idle:
            message += " It gets no traffic until its variants are approved."
        events.record(
            store, route, experiment.model, kind, message, release=release, variant=variant
        )


def _bar(store: Store, experiment: Experiment, mode: Mode) -> frozenset[str]:
    """The ids of the variants that may not be sent, which the rollout is told of too."""
    tree, rollout = experiment.tree, experiment.rollout
    numbers = *rollout.in_play, *rollout.lingering
    rollout.picks = {number: _picks(store, experiment, number) for number in numbers}
    picked = {each for picks in rollout.picks.values() for each in picks}
    _apply_mode(tree, mode, picked)
    barred = {v.id for v in tree if not may_send(v, mode)} | (picked - tree.variants.keys())
    rollout.bar(barred)
    return frozenset(barred)


def _picks(store: Store, experiment: Experiment, number: int) -> list[str]:
    """What a release may choose. Any that was pruned goes back in the tree, for people to see."""
    tree, known = experiment.tree, experiment.rollout.picks.get(number)
    if known is not None and tree.variants.keys() >= set(known):
        return known
    variants = experiments.load_release(store, experiment.route, number).variants
    picks = [variant for variant in variants if variant.status == "active"]
    for variant in picks:
        if variant.kind == "append":  # Any other spells out a baseline that has been edited.
            tree.add(structs.replace(variant, status="retired"))
    return [variant.id for variant in picks]


def _apply_mode(tree: Tree, mode: Mode, picked: Set[str]) -> None:
    """In review, whatever could be sent waits for a person. In auto, nothing is pending."""
    for variant in tree.having("active", "pending", "retired"):
        unasked = mode == "review" and variant.id in picked and not variant.approved
        if mode != "observe" and (variant.status != "retired" or unasked):
            tree.mark(variant.id, "active" if mode == "auto" or variant.approved else "pending")


def _forget_unservable(rollout: Rollout, tree: Tree) -> None:
    exploration = rollout.exploration
    active = {variant.id for variant in tree.having("active")}
    pool = (*exploration.live, *exploration.waiting)
    exploration.consider([*exploration.finished, *(each for each in pool if each in active)])
    if rollout.pinned not in tree.variants:
        rollout.pinned = None


def _expiry(rollout: Rollout, expire_after: float) -> float | None:
    """When the proxy returns to the baseline by itself, rounded so that it seldom changes."""
    if not rollout.at_risk:
        return None
    moment = min(rollout.heard_at + expire_after, time.time() + HEARTBEAT)
    step = min(expire_after, HEARTBEAT) / 10
    return math.ceil(moment / step) * step
