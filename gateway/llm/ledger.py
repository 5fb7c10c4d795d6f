"""The one gate for background calls: the daily caps and the rate, across processes and restarts."""

import time
import uuid
from typing import Literal

from msgspec import Struct

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.llm.budget import Budget, is_judged
from gateway.store.learning import ledger as rows
from gateway.store.learning import runs
from gateway.store.learning.ledger import DAY, Call, day_of
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store

Role = Literal["subject", "writer", "judge"]

WATCH = "watch"  # the kind of run that judges live traffic
MINUTE = 60.5  # the half second allows for calls that leave a little after their turn
RECOUNT_ROUTES_EVERY = 2.0


class BudgetSpent(CausewayError):
    """Today's cap leaves no room for this. It resets at midnight UTC."""


class Spend(Struct, frozen=True):
    """Today's background calls, beside the caps."""

    calls: int
    subject_calls: int
    writer_calls: int
    judge_calls: int
    usd: float
    unpriced_calls: int
    """Calls to models with no known price, which `usd` leaves out."""
    unpriced_models: list[str]
    reserved: int
    daily_calls: int
    daily_usd: float


class Ledger:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._routes: set[str] = set()
        self._counted_at = 0.0

    def available(self, route: str) -> int:
        """What is left today of this route's share for learning, under whichever cap binds."""
        budget = self.budget(route)
        calls, price = budget.for_learning(route), rows.usual_price(self._store, route)
        paid_for = budget.usd_for_learning(route) / price if price else calls
        return int(max(0, min(calls, paid_for)))

    def reservable(self, route: str) -> int:
        """The most that a run of this route could reserve now."""
        return self.budget(route).for_reserving()

    def reserve(self, run: Run, calls: int) -> None:
        """Set aside `calls` in all, those it has already made included, until the run ends."""
        with self._store.transaction(rows.LOCK):
            budget = self.budget(run.route)
            now = runs.load(self._store, run.id)
            needed = calls - now.subject_calls - now.writer_calls - now.judge_calls
            held = sum(held.unused for held in budget.reservations if held.run == run.id)
            if needed > (free := held + budget.for_reserving()):
                raise BudgetSpent(
                    f"this run needs {needed} calls, and only {free} of today's "
                    f"daily_calls = {self._config.learning.daily_calls} are free"
                )
            rows.reserve(self._store, run.id, calls)

    def reserve_up_to(self, run: Run, calls: int) -> None:
        with self._store.transaction(rows.LOCK):
            self.reserve(run, min(calls, self.reservable(run.route)))

    def require_dollars(self, route: str, calls: int) -> None:
        """Raise `BudgetSpent` if a new day would pay for far more of these calls than today."""
        budget, cap = self.budget(route), self._config.learning.daily_usd
        left = budget.usd_for_reserved()
        if left < min(calls * rows.usual_price(self._store, route), cap / 4):
            raise BudgetSpent(f"only ${max(left, 0):.2f} of today's daily_usd = {cap:g} is left")

    def spend(self, route: str | None = None) -> Spend:
        usage = rows.usage(self._store, day_of(time.time()))
        usage = [use for use in usage if route in (None, use.route)]
        held = [held for held in rows.reservations(self._store) if route in (None, held.route)]
        return Spend(
            calls=sum(use.calls for use in usage),
            subject_calls=sum(use.calls for use in usage if use.role == "subject"),
            writer_calls=sum(use.calls for use in usage if use.role == "writer"),
            judge_calls=sum(use.calls for use in usage if use.role == "judge"),
            usd=sum(use.usd for use in usage),
            unpriced_calls=sum(use.calls - use.priced for use in usage),
            unpriced_models=sorted({use.model for use in usage if use.priced < use.calls}),
            reserved=sum(reservation.unused for reservation in held),
            daily_calls=self._config.learning.daily_calls,
            daily_usd=self._config.learning.daily_usd,
        )

    def charge(
        self, run: Run, role: Role, model: str, usd: float | None, *, retry: bool = False
    ) -> Call:
        """Count a call, or raise `BudgetSpent`. Send it no earlier than `sent_at`.

        A retry counts against the cap, but isn't another of its run's calls.
        """
        with self._store.transaction(rows.LOCK):
            turn = self._next_turn()
            call_id, day, watching = uuid.uuid4().hex, day_of(turn), run.kind == WATCH
            call = Call(call_id, turn, day, run.route, run.id, role, model, watching, usd)
            budget = self.budget(run.route, day)
            left = budget.for_watching(run.route) if watching else budget.for_run(run.id, run.route)
            refusal = self._beyond_dollars(budget, call) if left else self._beyond_calls(run.route)
            if refusal or left == 1:
                reason = refusal or self._beyond_calls(run.route)
                rows.announce_spent(self._store, day, run.route, reason)
            if not refusal:
                rows.add(self._store, call)
                if not retry:
                    runs.count_call(self._store, run.id, role)
        if refusal:
            raise BudgetSpent(refusal)
        return call

    def settle(self, call: Call, usd: float) -> None:
        """Replace a call's estimated price with the real one."""
        rows.settle(self._store, call.id, usd)

    def budget(self, route: str, day: int | None = None) -> Budget:
        """The state of a day's cap, with `route` among those that share it."""
        usage = rows.usage(self._store, day_of(time.time()) if day is None else day)
        routes = self._claimants() | {route}
        return Budget(self._config, routes, usage, rows.reservations(self._store))

    def _claimants(self) -> set[str]:
        """The routes that share the cap: those with something to learn from, or to judge."""
        if (now := time.time()) - self._counted_at > RECOUNT_ROUTES_EVERY:
            seen = rows.routes_seen(self._store, now - DAY)
            judged = {route for route in seen if is_judged(self._config, route)}
            self._routes, self._counted_at = rows.claimants(self._store, now - DAY) | judged, now
        return self._routes

    def _next_turn(self) -> float:
        """The earliest time at which one more call keeps within `calls_per_minute`."""
        now = time.time()
        oldest = rows.nth_latest(self._store, self._config.learning.calls_per_minute, now - MINUTE)
        return now if oldest is None else oldest + MINUTE

    def _beyond_calls(self, route: str) -> str:
        cap = self._config.learning.daily_calls
        return f"route {route!r} has used its share of daily_calls = {cap} until midnight UTC"

    def _beyond_dollars(self, budget: Budget, call: Call) -> str | None:
        if call.watching:
            left = budget.usd_for_watching()
        elif any(held.run == call.run for held in budget.reservations):
            left = budget.usd_for_reserved()
        else:
            left = budget.usd_for_learning(call.route)
        if left > 0 if call.usd is None else call.usd <= max(left, 0):
            return None
        cap = self._config.learning.daily_usd
        if call.usd is None and not cap:
            return f"daily_usd = 0 allows no call to {call.model}, which has no known price"
        return f"route {call.route!r} has used its share of daily_usd = {cap:g} until midnight UTC"
