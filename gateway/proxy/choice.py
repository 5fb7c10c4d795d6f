"""Decide a request's system prompt: find its route, recall or draw its assignment, rewrite."""

import asyncio
import logging
import random
from collections.abc import Mapping

from msgspec import Struct

from gateway.config import Config
from gateway.proxy import conversations
from gateway.proxy.board import Board, PrivateBoard
from gateway.proxy.conversations import Conversations
from gateway.proxy.releases import Plan, Reader, Snapshot
from gateway.proxy.routes import Router, printable
from gateway.proxy.shots import Shots
from gateway.store.log.conversations import Assigned, Turn
from gateway.store.protocol import Store
from gateway.store.records import Miss
from gateway.wire.formats import FORMATS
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
    prefaced: bool = False
    shots: str | None = None
    forecast: float | None = None


class Chooser:
    """The request path's only decision. It reads memory, except to look up a lost conversation."""

    def __init__(
        self,
        config: Config,
        store: Store,
        rng: random.Random | None = None,
        board: Board | None = None,
    ) -> None:
        self.router = Router(config)
        self._conversations = Conversations(
            store, board or PrivateBoard(), replicated=bool(config.store)
        )
        self._shots = Shots()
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
        named_route, label = bool(route), conversation and printable(conversation)
        route, query = self.router.read(request, route)
        inherits = bool(request.previous_id) and not (request.has_system_prompt or named_route)
        known, opens = await self._recall(request, route, label, inherits=inherits)
        if known and inherits:
            route = known.route
        assigned = known if known and known.holds_for(route, request.model) else None
        name = label or (known and known.conversation)
        choice = Choice(
            route,
            name or self._rng.randbytes(12).hex(),
            first_turn=not assigned and (opens or known is not None),
            model=request.model,
            query=query,
            prefaced=known.prefaced if known else request.first_reply is not None,
        )
        if plan := self._snapshot.plans.get((route, request.model)):
            await self._assign(choice, request, plan, assigned, named=bool(name), bypass=bypass)
        if name and not assigned:
            self.remember(choice)
        return choice

    def remember(
        self, choice: Choice, exchange: str | None = None, reply_id: str | None = None
    ) -> None:
        """Note how the next turn will refer to this one. Call it before the reply's last byte."""
        self._conversations.remember(Turn(_kept(choice), exchange, reply_id))

    def withdraw(self, choice: Choice) -> None:
        """The upstream refused this rewrite, so the conversation's later turns get the baseline."""
        choice.variant, choice.missed = BASELINE, "refused"

    async def follow(self) -> None:
        """Keep up with the mirror until cancelled."""
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            await self.reload()

    async def reload(self) -> None:
        if self._reader.changed():
            self._install(await asyncio.to_thread(self._read))

    async def _recall(
        self, request: Parsed, route: str, label: str | None, *, inherits: bool
    ) -> tuple[Assigned | None, bool]:
        """What the request's conversation last drew, and whether it looks like a first turn."""
        opens = not request.previous_id and (
            request.first_reply is None or self._shots.end(request, route)
        )
        if (opens and not label) or not (clue := conversations.clue(request, label)):
            return None, opens
        # Where the provider keeps the conversation, its later turns look like first ones.
        maybe_later = not opens or FORMATS[request.wire].stateful
        look_up = inherits or (maybe_later and self._rewrites(route, request.model))
        known = await self._conversations.find(
            route, request.model, clue, look_up=look_up, later=not opens
        )
        continued = known.conversation if known else None
        if not (label and known) and self._shots.notice(request, route, continued):
            return None, True
        # With no user message it is a summary, such as one agent leaves for the next.
        return known, opens or not (request.depth or request.previous_id)

    async def _assign(
        self,
        choice: Choice,
        request: Parsed,
        plan: Plan,
        assigned: Assigned | None,
        *,
        named: bool,
        bypass: bool,
    ) -> None:
        """Give the choice its variant, or the reason why it can have none."""
        values = plan.template.match(request.baseline)
        if values is not None:
            choice.baseline_version = plan.baseline_version
        if assigned and not bypass:
            # A later turn counts for its conversation's arm, even if it can't have the variant.
            choice.arm, choice.release = assigned.arm, assigned.release
            choice.epoch, choice.missed = assigned.epoch, assigned.missed
            choice.shots = assigned.shots
        if bypass:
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

    def _rewrites(self, route: str, model: str) -> bool:
        """The store is asked only where its answer could change the route or the prompt."""
        plan = self._snapshot.plans.get((route, model))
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


def _resume(choice: Choice, plan: Plan, assigned: Assigned) -> Variant | None:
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


def _kept(choice: Choice) -> Assigned:
    """A conversation keeps what it was last sent: once on the baseline, it doesn't switch back."""
    return Assigned(
        choice.route,
        choice.model,
        choice.conversation,
        choice.variant,
        choice.arm,
        choice.release,
        choice.epoch,
        choice.propensity,
        choice.chances,
        choice.missed,
        choice.shots,
        choice.prefaced,
    )
