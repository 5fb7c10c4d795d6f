"""Decide a request's system prompt: find its route, recall or draw its assignment, rewrite."""

import asyncio
import logging
import random
import time
from collections.abc import Mapping

from msgspec import Struct

from gateway.config import Config
from gateway.proxy.conversations.memory import Clue, Conversations, Effort, Place
from gateway.proxy.conversations.trail import Trail
from gateway.proxy.releases import Plan, Reader, Snapshot
from gateway.proxy.routes import Router, printable
from gateway.store.log.conversations import Turn
from gateway.store.records import Miss
from gateway.wire.reply import Reply
from gateway.wire.request import Parsed
from policies.rollout.split import Arm
from policies.variants.tree import BASELINE, Variant

RELOAD_SECONDS = 0.1

log = logging.getLogger(__name__)


class Choice(Struct, gc=False):
    """What to send, and what to log about why. Without an `arm`, the request is in no test."""

    route: str
    conversation: str
    first_turn: bool = True
    """The conversation's first on this route and model."""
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
    missed: Miss | None = None
    query: str | None = None
    shots: str | None = None
    forecast: float | None = None
    trail: Trail | None = None
    follows: str | None = None
    unbound: int | None = None
    """How many of the history's messages hold thinking that was made under another prompt."""
    may_unbind: bool = False
    """More may, and by Causeway's doing: an earlier turn was rewritten, or could have been."""

    def turn(
        self,
        id: str | None,
        created_at: float,
        reply: Reply | None = None,
        client_id: str | None = None,
        key_hash: str | None = None,
    ) -> Turn:
        """A conversation keeps what it was last sent: once on the baseline, it stays there."""
        return Turn(
            id,
            created_at,
            self.route,
            self.model,
            self.conversation,
            self.trail.exchange(reply) if self.trail and reply else None,
            reply.id if reply else None,
            client_id,
            key_hash,
            BASELINE if self.missed == "refused" else self.variant,
            self.arm,
            self.release,
            self.epoch,
            self.propensity,
            self.chances,
            self.missed,
            self.shots,
            self.unbound,
        )


class Caller(Struct, gc=False):
    """Who sent a request, and what its `x-causeway-` headers ask."""

    key: bytes | None = None
    end_user: str | None = None
    route: str | None = None
    conversation: str | None = None
    bypass: bool = False


class Chooser:
    """The request path's only decision. It reads memory, except to look up a lost conversation."""

    def __init__(
        self, config: Config, conversations: Conversations, rng: random.Random | None = None
    ) -> None:
        self.router = Router(config)
        self._conversations = conversations
        # Requests that replicas share are joined for the learner's sake, even before any rewrite.
        shared = conversations.replicated and config.learning.mode != "observe"
        self._least_effort = Effort.ASK if shared else Effort.NONE
        self._reader = Reader(config)
        self._snapshot = Snapshot()
        self._rng = rng or random.Random()
        if self._reader.changed():
            self._install(self._read())

    async def choose(self, request: Parsed, caller: Caller, *, is_turn: bool = True) -> Choice:
        """Unless it `is_turn`, the request only asks about one, and leaves no trace."""
        label = caller.conversation and printable(caller.conversation)
        route, query = self.router.read(request, caller.route)
        inherits = bool(request.previous_id) and not (request.has_system_prompt or caller.route)
        effort = Effort.WAIT if inherits or self._rewrites(route, request) else self._least_effort
        trail = Trail.of(request, label, caller.key, caller.end_user)
        clue = Clue(request, trail, route, label, effort, is_turn)
        place = await self._conversations.place(clue)
        previous = place.previous
        if previous and inherits:
            route = clue.route = previous.route
        assigned = previous and await self._conversations.drawn(clue, previous)
        name = label or (previous.conversation if previous and not place.branches else None)
        choice = Choice(
            route,
            name or self._rng.randbytes(12).hex(),
            first_turn=not assigned and (place.opens or previous is not None),
            model=request.model,
            query=query,
            trail=trail,
            follows=place.follows,
        )
        if plan := self._snapshot.plans.get((route, request.model)):
            await self._assign(choice, request, plan, assigned, bool(name), caller.bypass)
        if place.branches:
            choice.arm = None  # It keeps the prompt, but one draw mustn't count twice.
        if not place.opens:
            _bind(choice, place, planned=plan is not None)
        if name and not assigned and is_turn:
            self._conversations.remember(choice.turn(None, time.time()))
        return choice

    async def follow(self) -> None:
        """Keep up with the mirror until cancelled."""
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            await self.reload()

    async def reload(self) -> None:
        if self._reader.changed():
            self._install(await asyncio.to_thread(self._read))

    async def _assign(
        self,
        choice: Choice,
        request: Parsed,
        plan: Plan,
        assigned: Turn | None,
        named: bool,
        bypass: bool,
    ) -> None:
        """Give the choice its variant, or the reason why it can have none."""
        values = plan.template.match(request.baseline)
        if values is not None:
            choice.baseline_version = plan.baseline_version
        bypass &= not request.prompt_is_held
        if assigned and not bypass:
            # A later turn counts for its conversation's arm, even if it can't have the variant.
            choice.arm, choice.release = assigned.arm, assigned.release
            choice.epoch, choice.missed = assigned.epoch, assigned.missed
            choice.shots = assigned.shots
        if request.prompt_is_held:
            _hold(choice, plan, assigned)
        elif bypass:
            choice.missed = "bypass"
        elif not (request.has_system_prompt or plan.settings.add_system_prompt):
            choice.missed = "no_system_prompt"
        elif assigned:
            _rewrite(choice, request, plan, _resume(choice, plan, assigned), values)
        elif values is None:
            choice.missed = "template"
        elif not choice.first_turn:
            choice.missed = "history"
        else:
            variant = await self._draw(choice, request, plan, named=named)
            _rewrite(choice, request, plan, variant, values)

    def _rewrites(self, route: str, request: Parsed) -> bool:
        """A turn waits for another only where that could change its route or its prompt."""
        plan = self._snapshot.plans.get((route, request.model))
        return bool(plan and plan.split.shares)

    async def _draw(
        self, choice: Choice, request: Parsed, plan: Plan, *, named: bool
    ) -> Variant | None:
        """A conversation that has a name already draws by it, so that all replicas draw alike."""
        seed = choice.conversation, choice.route, choice.model
        rng = random.Random(ascii(seed)) if named else self._rng
        arguments = choice.query or request.query, plan.releases, rng
        if plan.slow:
            drawn = await asyncio.to_thread(plan.split.assign, *arguments)
        else:
            drawn = plan.split.assign(*arguments)
        if drawn.arm:
            choice.arm, choice.release, choice.epoch = drawn.arm, drawn.release, drawn.epoch
            choice.propensity, choice.chances = drawn.propensity, drawn.chances
            choice.forecast = plan.split.forecast(*arguments[:2])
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


def _hold(choice: Choice, plan: Plan, assigned: Turn | None) -> None:
    """The provider goes on with the first turn's prompt, even one that has been withdrawn."""
    if assigned:
        choice.variant, choice.baseline_version = assigned.variant, plan.baseline_version
        choice.propensity, choice.chances = assigned.propensity, assigned.chances
    else:
        choice.missed = "history"


def _resume(choice: Choice, plan: Plan, assigned: Turn) -> Variant | None:
    """The variant that the conversation drew, unless it has been withdrawn."""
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
            choice.prompt, choice.variant = _filled(choice, plan, variant, prompt), variant.id
            return
    choice.propensity, choice.chances = 1.0, None
    choice.missed = "template" if values is None else "protected"


def _filled(choice: Choice, plan: Plan, variant: Variant, prompt: str) -> str:
    """With the examples that were nearest to the conversation's first query, if it carries any."""
    if variant.examples is None:
        return prompt
    examples = plan.examples[variant.examples]
    if choice.shots is None:
        choice.shots = " ".join(map(str, examples.nearest(choice.query or "")))
    return examples.fill(prompt, list(map(int, choice.shots.split())))


def _bind(choice: Choice, place: Place, *, planned: bool) -> None:
    """A history with little to tell it by may have been taken for another's."""
    previous, history = place.previous, choice.trail and choice.trail.history
    surely_known = previous and history and history.telling
    choice.unbound = previous.unbound if previous else None
    rewritten = previous and (previous.variant != BASELINE or previous.unbound)
    choice.may_unbind = bool(rewritten or (planned and not surely_known))
