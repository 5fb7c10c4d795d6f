"""What an operator can do to a route. Each action is published at once, with its reason."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

import msgspec

from gateway.config import Config, Mode
from gateway.errors import CausewayError, NotFound
from gateway.experiments.editing import change
from gateway.experiments.publishing import mode
from gateway.learner import survey
from gateway.store.learning import events, experiments, runs, splits
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store
from policies import checks
from policies.tree import Variant

LONGEST_REASON = 500


def approve(store: Store, config: Config, route: str, variant_id: str, reason: str = "") -> str:
    """Let a variant be tried. It must still win a live test to be served."""
    for experiment in _holding(store, route, variant_id):
        with change(store, config, experiment):
            _activate(experiment, variant_id)
        _learn_soon(store, config, experiment)
    return _record(
        store, experiment, "approve", f"Approved variant {variant_id}", reason, variant_id
    )


def reject(store: Store, config: Config, route: str, variant_id: str, reason: str = "") -> str:
    """Never send a variant again, even to a running conversation."""
    for experiment in _holding(store, route, variant_id):
        with change(store, config, experiment):
            experiment.tree.mark(variant_id, "rejected")
            if experiment.rollout.pinned == variant_id:
                experiment.rollout.pinned = None
            _discard_emptied_releases(store, experiment)
    return _record(
        store, experiment, "reject", f"Rejected variant {variant_id}", reason, variant_id
    )


def pin(store: Store, config: Config, route: str, variant_id: str, reason: str = "") -> str:
    """Send one variant to all but the holdout, without a test, until `unpin`."""
    for experiment in _holding(store, route, variant_id):
        with change(store, config, experiment):
            experiment.tree.mark(variant_id, "active", approved=True)
            experiment.rollout.pinned = variant_id
    return _record(store, experiment, "pin", f"Pinned variant {variant_id}", reason, variant_id)


def unpin(store: Store, config: Config, route: str, reason: str = "") -> str:
    pinned = [each for each in _experiments(store, route) if each.rollout.pinned]
    if not pinned:
        raise CausewayError(f"route {route!r} has no pinned variant")
    for experiment in pinned:
        with change(store, config, experiment):
            variant_id, experiment.rollout.pinned = experiment.rollout.pinned, None
    return _record(store, experiment, "unpin", f"Unpinned variant {variant_id}", reason, variant_id)


def rollback(
    store: Store, config: Config, route: str, reason: str = "", *, to_baseline: bool = False
) -> str:
    """End any pin and any test, and go back one served release, or to the baseline."""
    messages = []
    for experiment in _experiments(store, route):
        before = experiment.rollout
        if before.served or before.tested or before.pinned:
            with change(store, config, experiment):
                experiment.rollout.roll_back(to_baseline=to_baseline)
            serving = experiment.rollout.serving
            done = f"Rolled back to {f'release {serving}' if serving else 'the baseline'}"
            undone = before.serving or before.challenger
            messages.append(_record(store, experiment, "rollback", done, reason, release=undone))
    if not messages:
        raise CausewayError(f"route {route!r} has nothing served, tested or pinned to roll back")
    return messages[0]


def pause(store: Store, config: Config, route: str, reason: str = "") -> str:
    """Send the baseline to everyone, and keep all state for `resume`."""
    with _switching(store, config, route) as before:
        splits.set_switches(store, route, before.mode, paused=True)
    return _record_for_route(store, route, "pause", "Paused", reason)


def resume(store: Store, config: Config, route: str, reason: str = "") -> str:
    with _switching(store, config, route) as before:
        splits.set_switches(store, route, before.mode, paused=False)
    return _record_for_route(store, route, "resume", "Resumed", reason)


def set_mode(store: Store, config: Config, route: str, mode: str | None, reason: str = "") -> str:
    """Override the configured mode; `None` goes back to it."""
    if mode is not None and mode not in get_args(Mode):
        raise CausewayError(f"{mode!r} is not a mode: use observe, review or auto")
    waiting = [each for each in experiments.find(store, route) if each.tree.having("pending")]
    with _switching(store, config, route) as before:
        splits.set_switches(store, route, msgspec.convert(mode, Mode | None), paused=before.paused)
    for experiment in waiting:
        _learn_soon(store, config, experiment)
    done = f"Set the mode to {mode or 'the configured one'}"
    return _record_for_route(store, route, "mode", done, reason)


def add_variant(store: Store, config: Config, route: str, text: str, reason: str = "") -> Variant:
    """Add the operator's own variant. It counts as approved, and is tested like any other."""
    experiment, settings = survey.current(store, config, route), config.route(route)
    problems = checks.problems(
        text,
        kind=settings.rewrite,
        template=experiment.template,
        protect=settings.protect,
        max_chars=settings.max_variant_chars,
    )
    if problems:
        raise CausewayError(f"the variant can't be added: {'; '.join(problems)}")
    with change(store, config, experiment):
        variant = experiment.tree.add(Variant.of(text.strip(), settings.rewrite))
        _activate(experiment, variant.id)
    _learn_soon(store, config, experiment)
    _record(store, experiment, "add_variant", f"Added variant {variant.id}", reason, variant.id)
    return experiment.tree.variants[variant.id]


def _activate(experiment: Experiment, variant_id: str) -> None:
    experiment.tree.mark(variant_id, "active", approved=True)
    experiment.rollout.exploration.favour(variant_id)


def _learn_soon(store: Store, config: Config, experiment: Experiment) -> None:
    if mode(store, config, experiment.route) != "observe":
        version = experiment.model_version
        where, params = (experiment.route, experiment.model), {"asked": True}
        runs.enqueue(store, *where, "fit", model_version=version, params=params)


def _discard_emptied_releases(store: Store, experiment: Experiment) -> None:
    """A release with nothing left to choose is the baseline under another name."""
    rollout = experiment.rollout
    rejected = {variant.id for variant in experiment.tree.having("rejected")}
    previous = rollout.previous.release if rollout.previous else None
    for number in filter(None, (previous, rollout.queued, rollout.challenger, rollout.serving)):
        variants = experiments.load_release(store, experiment.route, number).variants
        if all(variant.id in rejected or variant.status != "active" for variant in variants):
            rollout.discard(number, "its last variant was rejected")


def _experiments(store: Store, route: str) -> list[Experiment]:
    """The route's experiments. `current` has the words for why there are none."""
    return experiments.find(store, route) or [experiments.current(store, route)]


def _holding(store: Store, route: str, variant_id: str) -> list[Experiment]:
    found = [each for each in _experiments(store, route) if variant_id in each.tree.variants]
    if not found:
        raise NotFound(f"route {route!r} has no variant {variant_id!r}")
    return found


@contextmanager
def _switching(store: Store, config: Config, route: str) -> Iterator[splits.Switches]:
    """Change a route's switches, which may be set before it has anything to learn from."""
    if route not in config.routes and not splits.seen(store, route):
        _experiments(store, route)
    with store.transaction(f"route:{route}"):
        yield splits.switches(store, route)
        for experiment in experiments.find(store, route):
            with change(store, config, experiment):
                pass  # Publishing applies the switches.


def _record(
    store: Store,
    experiment: Experiment,
    kind: str,
    done: str,
    reason: str,
    variant: str | None = None,
    release: int | None = None,
) -> str:
    message, where = _sentence(done, reason), (experiment.route, experiment.model)
    events.record(store, *where, kind, message, release=release, variant=variant)
    return message


def _record_for_route(store: Store, route: str, kind: str, done: str, reason: str) -> str:
    message = _sentence(done, reason)
    events.record(store, route, "", kind, message)
    return message


def _sentence(done: str, reason: str) -> str:
    reason = " ".join(reason.split())[:LONGEST_REASON].encode(errors="replace").decode()
    return f"{done}: {reason}" if reason else f"{done}."
