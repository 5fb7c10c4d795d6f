"""What an operator can do to a route. Each action is one transaction, published at once."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import get_args

import msgspec

from gateway.config import Config, Mode
from gateway.errors import CausewayError, NotFound
from gateway.experiments import releases
from gateway.experiments.editing import change
from gateway.experiments.publishing import hold, mode
from gateway.learner import schedule, survey
from gateway.operations import drafting
from gateway.store.learning import events, experiments, runs, splits
from gateway.store.learning.experiments import Experiment
from gateway.store.protocol import Store
from gateway.views.stamps import Action, route_state
from policies.variants.tree import Variant

LONGEST_REASON = 500
LONGEST_NAME = 100

_WHILE = {
    "paused": "the route is paused",
    "observing": "the route only observes",
    "edited": "the judge has yet to check the edited prompt",
}


class Stale(CausewayError):
    """The route is no longer as the operator saw it."""


@dataclass(frozen=True)
class Order:
    """Who asks for an action, why, and on what."""

    reason: str = ""
    source: events.Channel = "command"
    user_name: str = ""
    model: str | None = None
    """The one requested model to act on. Without it, each that the action applies to."""
    seen: str | None = None
    """The stamp of the state that was shown."""


PLAIN = Order()


def approve(store: Store, config: Config, route: str, variant_id: str, order: Order = PLAIN) -> str:
    """Let a variant be tried. It must still win a live test to be served."""
    with _Act(store, config, route, order, "approve", variant_id).checked() as act:
        for experiment in act.holding():
            with change(store, config, experiment):
                _activate(experiment, variant_id)
            _learn_soon(store, config, experiment)
            act.record(f"Approved variant {variant_id}", experiment)
    return act.message


def reject(store: Store, config: Config, route: str, variant_id: str, order: Order = PLAIN) -> str:
    """Never send a variant again, or any that carries its rules, even to a running conversation."""
    with _Act(store, config, route, order, "reject", variant_id).checked() as act:
        for experiment in act.holding():
            with change(store, config, experiment):
                found = experiment.tree.heirs(variant_id, experiment.template.text)
                heirs = [each.id for each in found if each.status not in ("rejected", "adopted")]
                for each in (variant_id, *heirs):
                    experiment.tree.mark(each, "rejected")
                if experiment.rollout.pinned in (variant_id, *heirs):
                    experiment.rollout.pinned = None
                releases.discard_empty(store, experiment)
            also = f", and those that carry its rules ({', '.join(heirs)})" if heirs else ""
            act.record(f"Rejected variant {variant_id}{also}", experiment)
    return act.message


def pin(store: Store, config: Config, route: str, variant_id: str, order: Order = PLAIN) -> str:
    """Approve a variant, and send it to all but the holdout, without a test, until `unpin`."""
    with _Act(store, config, route, order, "pin", variant_id).checked() as act:
        for experiment in act.holding():
            with change(store, config, experiment):
                _refuse_rejected(variant := experiment.tree.variants[variant_id])
                _refuse_adopted(variant)
                experiment.tree.mark(variant_id, "active", approved=True)
                experiment.rollout.pinned = variant_id
            done = f"{'Pinned' if variant.approved else 'Approved and pinned'} variant {variant_id}"
            if held := hold(store, config, experiment):
                done += f", which nobody gets while {_WHILE[held]}"
            act.record(done, experiment)
    return act.message


def unpin(store: Store, config: Config, route: str, order: Order = PLAIN) -> str:
    with _Act(store, config, route, order, "unpin").checked() as act:
        if not (pinned := [each for each in act.experiments() if each.rollout.pinned]):
            raise CausewayError(f"route {route!r} has no pinned variant")
        for experiment in pinned:
            with change(store, config, experiment):
                act.variant_id, experiment.rollout.pinned = experiment.rollout.pinned, None
            act.record(f"Unpinned variant {act.variant_id}", experiment)
    return act.message


def rollback(
    store: Store, config: Config, route: str, order: Order = PLAIN, *, to_baseline: bool = False
) -> str:
    """End any pin and any test, and go back one served release, or to the baseline."""
    with _Act(store, config, route, order, "rollback").checked() as act:
        for experiment in act.experiments():
            before = experiment.rollout
            if before.served or before.tested or before.pinned:
                with change(store, config, experiment):
                    experiment.rollout.roll_back(to_baseline=to_baseline)
                serving = experiment.rollout.serving
                done = f"Rolled back to {f'release {serving}' if serving else 'the baseline'}"
                if before.challenger:
                    done += f", and ended the test of release {before.challenger}"
                ended = before.challenger if serving == before.serving else before.serving
                act.variant_id = before.pinned
                act.record(done, experiment, release=ended)
        if not act.message:
            raise CausewayError(
                f"route {route!r} has nothing served, tested or pinned to roll back"
            )
    return act.message


def pause(store: Store, config: Config, route: str, order: Order = PLAIN) -> str:
    """Send the baseline to everyone, and keep all state for `resume`."""
    with _Act(store, config, route, order, "pause").checked() as act:
        _switch(store, config, route, splits.switches(store, route).mode, paused=True)
        act.record("Paused")
    return act.message


def resume(store: Store, config: Config, route: str, order: Order = PLAIN) -> str:
    with _Act(store, config, route, order, "resume").checked() as act:
        _switch(store, config, route, splits.switches(store, route).mode, paused=False)
        act.record("Resumed")
    return act.message


def set_mode(
    store: Store, config: Config, route: str, mode: str | None, order: Order = PLAIN
) -> str:
    """Override the configured mode; `None` goes back to it."""
    if mode is not None and mode not in get_args(Mode):
        raise CausewayError(f"{mode!r} is not a mode: use observe, review or auto")
    with _Act(store, config, route, order, "mode").checked() as act:
        waiting = [each for each in experiments.find(store, route) if each.tree.having("pending")]
        paused = splits.switches(store, route).paused
        _switch(store, config, route, msgspec.convert(mode, Mode | None), paused=paused)
        for experiment in waiting:
            _learn_soon(store, config, experiment)
        act.record(f"Set the mode to {mode or 'the configured one'}")
    return act.message


def add_variant(
    store: Store,
    config: Config,
    route: str,
    text: str,
    order: Order = PLAIN,
    *,
    whole: bool | None = None,
) -> Variant:
    """Add the operator's own variant, which counts as approved.

    Unless `whole` says which it is, an edited copy of the baseline takes its place and any other
    text is appended. A whole prompt goes straight to a live test, as does any with no writer.
    """
    experiment = survey.current(store, config, route, order.model)
    new = drafting.variant(store, config, experiment, text, whole=whole)
    with _Act(store, config, route, order, "add_variant").checked() as act:
        with change(store, config, experiment):
            known = experiment.tree.add(new)
            _refuse_rejected(known)
            _activate(experiment, new.id)
            direct = new.kind == "replace" or not config.writer.model
            offered = direct and drafting.offer(store, config, experiment, new.id)
        if offered or known != experiment.tree.variants[new.id]:
            act.variant_id = new.id
            act.record(f"Added variant {new.id}", experiment)
            if not direct:
                _learn_soon(store, config, experiment)
    return experiment.tree.variants[new.id]


def learn(store: Store, config: Config, route: str, order: Order = PLAIN) -> str:
    """Queue a learning cycle, without waiting for it."""
    experiment = survey.current(store, config, route, order.model)
    with _Act(store, config, route, order, "learn").checked():
        schedule.ask(store, config, experiment)
    return "A learning cycle is queued."


class _Rehearsed(Exception):
    """Rolls a rehearsal's transaction back."""


@contextmanager
def undone(store: Store, route: str) -> Iterator[None]:
    """Actions in the block take effect for this thread alone, and are undone at its end."""
    with suppress(_Rehearsed), store.transaction(f"route:{route}"):
        yield
        raise _Rehearsed


@dataclass
class _Act:
    """One action under way: what it applies to, and what has been recorded of it."""

    store: Store
    config: Config
    route: str
    order: Order
    action: Action
    variant_id: str | None = None
    message: str = ""
    """A line for each experiment that it changed."""

    @contextmanager
    def checked(self) -> Iterator["_Act"]:
        """Hold the route's lock, and refuse if what the operator saw no longer holds."""
        with self.store.transaction(f"route:{self.route}"):
            if self.order.seen is not None:
                now = route_state(self.store, self.config, self.route, self.order.model)
                if now.stamp(self.action, self.variant_id) != self.order.seen:
                    raise Stale("this route has changed since that page was drawn")
            yield self

    def experiments(self) -> list[Experiment]:
        if self.order.model is not None:
            return [experiments.load(self.store, self.route, self.order.model)]
        return _experiments(self.store, self.route)

    def holding(self) -> list[Experiment]:
        found = [each for each in self.experiments() if self.variant_id in each.tree.variants]
        if not found:
            raise NotFound(f"route {self.route!r} has no variant {self.variant_id!r}")
        return found

    def record(
        self, done: str, experiment: Experiment | None = None, release: int | None = None
    ) -> None:
        """Without an experiment, the action is on the whole route."""
        reason = _line(self.order.reason, LONGEST_REASON)
        message = f"{done}: {reason}" if reason else f"{done}."
        several = self.order.model is None and len(experiments.find(self.store, self.route)) > 1
        said = f"For {experiment.model}: {message}" if experiment and several else message
        self.message = f"{self.message}\n{said}".lstrip()
        events.record(
            *(self.store, self.route, experiment.model if experiment else "", self.action, message),
            release=release,
            variant=self.variant_id,
            source=self.order.source,
            user_name=_line(self.order.user_name, LONGEST_NAME),
        )


def _activate(experiment: Experiment, variant_id: str) -> None:
    _refuse_adopted(experiment.tree.variants[variant_id])
    experiment.tree.mark(variant_id, "active", approved=True)
    experiment.rollout.exploration.favour(variant_id)


def _refuse_rejected(variant: Variant) -> None:
    if variant.status == "rejected":
        raise CausewayError(
            f"this text was rejected, as variant {variant.id}: approve it first, to bring it back"
        )


def _refuse_adopted(variant: Variant) -> None:
    if variant.status == "adopted":
        raise CausewayError(f"the application's own prompt already has variant {variant.id}'s text")


def _learn_soon(store: Store, config: Config, experiment: Experiment) -> None:
    if mode(store, config, experiment.route) != "observe":
        version = experiment.model_version
        runs.enqueue(store, experiment.route, experiment.model, "fit", model_version=version)


def _experiments(store: Store, route: str) -> list[Experiment]:
    """The route's experiments. `current` has the words for why there are none."""
    return experiments.find(store, route) or [experiments.current(store, route)]


def _switch(store: Store, config: Config, route: str, mode: Mode | None, *, paused: bool) -> None:
    """Set a route's switches, which may be done before it has anything to learn from."""
    if route not in config.routes and not splits.seen(store, route):
        _experiments(store, route)
    splits.set_switches(store, route, mode, paused=paused)
    for experiment in experiments.find(store, route):
        with change(store, config, experiment):
            pass  # Publishing applies the switches.


def _line(text: str, length: int) -> str:
    return " ".join(text.replace("\0", " ").split())[:length].encode(errors="replace").decode()
