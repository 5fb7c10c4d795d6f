"""Decide a request's system prompt: find its route, recall or draw its assignment, rewrite."""

import asyncio
import logging
import random
from collections.abc import Mapping

from msgspec import Struct

from gateway.config import Config
from gateway.proxy import conversations
from gateway.proxy.conversations import Conversations
from gateway.proxy.releases import Plan, Reader, Snapshot
from gateway.proxy.routes import Router, printable
from gateway.store.log.routes import Assigned
from gateway.store.protocol import Store
from gateway.wire.formats import FORMATS
from gateway.wire.request import Parsed
from policies.split import Arm
from policies.tree import BASELINE, Variant

RELOAD_SECONDS = 0.1

log = logging.getLogger(__name__)


class Choice(Struct, gc=False):
    """What to send, and what to log about why. Without an `arm`, the request is in no test."""

    route: str
    conversation: str
    first_turn: bool = True
    prompt: str | None = None
    """The system prompt to send in place of the client's; None leaves the request as it is."""
    variant: str = BASELINE
    arm: Arm | None = None
    release: int | None = None
    epoch: int | None = None
    propensity: float = 1.0
    chances: dict[str, float] | None = None
    baseline_version: str | None = None
    model: str = ""


class Chooser:
    """The request path's only decision. It reads memory, except to look up a lost conversation."""

    def __init__(self, config: Config, store: Store, rng: random.Random | None = None) -> None:
        self.router = Router(config)
        self._conversations = Conversations(store)
        self._reader = Reader(config)
        self._snapshot = Snapshot()
        self._rng = rng or random.Random()
        if self._reader.changed():
            self._install(self._read())

    async def choose(
        self,
        request: Parsed,
        *,
        route: str | None = None,
        conversation: str | None = None,
        bypass: bool = False,
    ) -> Choice:
        """`route`, `conversation` and `bypass` are the client's `x-causeway-` headers."""
        first_turn = request.first_reply is None and not request.previous_id
        label = conversation and printable(conversation)
        inherits = bool(request.previous_id) and not request.has_system_prompt and not route
        route = self.router.find(request.baseline, route)
        assigned = None
        if label or not first_turn:
            # Where the provider keeps the conversation, its later turns look like first ones.
            maybe_later = not first_turn or FORMATS[request.wire].stateful
            look_up = inherits or (maybe_later and self._rewrites(route, request.model))
            assigned = await self._recall(request, route, label, look_up=look_up)
        if assigned and inherits:
            route = assigned.route
        elif assigned and assigned.route != route:
            assigned = None

        plan = self._snapshot.plans.get((route, request.model))
        values = plan.template.match(request.baseline) if plan else None
        choice = Choice(
            route,
            label or (assigned.conversation if assigned else self._rng.randbytes(12).hex()),
            first_turn and assigned is None,
            baseline_version=plan.baseline_version if plan and values is not None else None,
            model=request.model,
        )
        if plan and not bypass:
            if not (request.has_system_prompt or plan.settings.add_system_prompt):
                values = None
            if assigned:
                _rewrite(choice, request, plan, _resume(choice, plan, assigned), values)
            elif first_turn and values is not None:
                _rewrite(choice, request, plan, await self._draw(choice, request, plan), values)
        if label:
            self._conversations.remember(route, request.model, "conversation", label, _kept(choice))
        return choice

    def remember(self, choice: Choice, exchange: str | None, reply_id: str | None) -> None:
        """Note how the next turn will refer to this one. Call it before the reply's last byte."""
        assigned = _kept(choice)
        if exchange:
            self._conversations.remember(choice.route, choice.model, "exchange", exchange, assigned)
        if reply_id:
            self._conversations.remember(None, choice.model, "reply_id", reply_id, assigned)

    def withdraw(self, choice: Choice) -> None:
        """The upstream refused this rewrite, so the conversation's later turns get the baseline."""
        choice.variant, label = BASELINE, choice.conversation
        self._conversations.remember(
            choice.route, choice.model, "conversation", label, _kept(choice)
        )

    async def follow(self) -> None:
        """Keep up with the mirror until cancelled."""
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            await self.reload()

    async def reload(self) -> None:
        if self._reader.changed():
            self._install(await asyncio.to_thread(self._read))

    async def _recall(
        self, request: Parsed, route: str, label: str | None, *, look_up: bool
    ) -> Assigned | None:
        clue = conversations.clue(request, label)
        if clue is None:
            return None
        scope = None if clue.link == "reply_id" else route
        if assigned := self._conversations.recall(scope, request.model, clue):
            return assigned
        return await self._conversations.look_up(scope, request.model, clue) if look_up else None

    def _rewrites(self, route: str, model: str) -> bool:
        """The store is asked only where its answer could change the route or the prompt."""
        plan = self._snapshot.plans.get((route, model))
        return bool(plan and plan.split.shares)

    async def _draw(self, choice: Choice, request: Parsed, plan: Plan) -> Variant | None:
        arguments = request.query, plan.releases, self._rng
        if plan.slow:
            drawn = await asyncio.to_thread(plan.split.assign, *arguments)
        else:
            drawn = plan.split.assign(*arguments)
        if drawn.arm:
            choice.arm, choice.release, choice.epoch = drawn.arm, drawn.release, drawn.epoch
            choice.propensity, choice.chances = drawn.propensity, drawn.chances
        return drawn.variant

    def _read(self) -> Snapshot:
        """Fails open: what can't be read may hold a withdrawal, so nothing is rewritten."""
        try:
            return self._reader.read(self._snapshot)
        except Exception:
            log.exception("can't read the releases; every route gets the baseline")
            return Snapshot()

    def _install(self, snapshot: Snapshot) -> None:
        if snapshot.catalog:
            self.router.adopt(snapshot.catalog)
        self.router.expect((route, plan.template) for (route, _), plan in snapshot.plans.items())
        self._snapshot = snapshot


def _resume(choice: Choice, plan: Plan, assigned: Assigned) -> Variant | None:
    """A later turn counts for its conversation's arm, even if the variant has been withdrawn."""
    choice.arm, choice.release, choice.epoch = assigned.arm, assigned.release, assigned.epoch
    if not plan.split.stands(assigned.arm, assigned.release, assigned.variant):
        return None
    choice.propensity, choice.chances = assigned.propensity, assigned.chances
    return plan.split.variant(assigned.variant, plan.releases)


def _rewrite(
    choice: Choice,
    request: Parsed,
    plan: Plan,
    variant: Variant | None,
    values: Mapping[str, str] | None,
) -> None:
    """A whole prompt would drop the variable parts, so it is sent only where there are none.

    `protect` is checked again here: it may span a variable part, or be newer than a variant.
    """
    if variant is None:
        return
    if values is not None and not (values and variant.kind == "whole"):
        baseline, prompt = request.baseline, variant.render(request.baseline, values)
        protected = () if variant.kind == "append" else plan.settings.protect
        if all(text in prompt or text not in baseline for text in protected):
            choice.prompt, choice.variant = prompt, variant.id
            return
    choice.propensity, choice.chances = 1.0, None


def _kept(choice: Choice) -> Assigned:
    """A conversation keeps what it was last sent: once on the baseline, it doesn't switch back."""
    return Assigned(
        choice.route,
        choice.conversation,
        choice.variant,
        choice.arm,
        choice.release,
        choice.epoch,
        choice.propensity,
        choice.chances,
    )
