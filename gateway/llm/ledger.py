"""The one gate for background calls: the daily caps and the rate, across processes and restarts."""

import math
import time
import uuid
from collections import defaultdict
from typing import Literal

from msgspec import Struct

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.llm.budget import Budget
from gateway.store.learning import ledger as rows
from gateway.store.learning import runs
from gateway.store.learning.ledger import DAY, Call, Work, day_of
from gateway.store.learning.runs import Run
from gateway.store.protocol import Store

__all__ = ["WATCH", "BudgetSpent", "Ledger", "Role", "Spend", "Work", "work_of"]

Role = Literal["subject", "writer", "judge"]

WATCH = "watch"  # the kind of run that judges live replies, or reads reactions
URGENT = ("budgetapo", "admit", "recheck", "price", "compare", "doctor")
KEPT = 0.25  # of each cap for watching, and as much for urgent work
MINUTE = 60.5  # the half second allows for calls that leave a little after their turn
RECOUNT_ROUTES_EVERY = 2.0
JOBS_AT_ONCE = 8  # at most, in all the learners of a store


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
    """Calls to models with no known price, which `usd` counts at a cautious one unless local."""
    unpriced_models: list[str]
    daily_calls: int
    daily_usd: float


class Ledger:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._routes: dict[Work, set[str]] = {}
        self._counted_at = 0.0

    def available(self, route: str, work: Work, *, paced: bool = False) -> int:
        """The calls that a route may still make today for this work, under whichever cap binds.

        Work that could go on all day is `paced`, so that a busy morning doesn't take everything.
        """
        now = time.time()
        calls, usd = self._left(route, work, day_of(now), now % DAY / DAY if paced else 1)
        price = rows.usual_price(self._store, route)
        return int(min(calls, usd / price)) if price else calls

    def dollars(self, route: str, work: Work) -> float:
        return self._left(route, work, day_of(time.time()))[1]

    def require(self, run: Run, calls: int) -> None:
        """Raise `BudgetSpent` unless today has room for a run of `calls`, counting those it made.

        Its price is a guess, so dollars are lacking only if a new day would offer far more.
        """
        learning, now = self._config.learning, runs.load(self._store, run.id)
        needed = calls - now.subject_calls - now.writer_calls - now.judge_calls
        free, usd = self._left(run.route, work_of(run), day_of(time.time()))
        if needed > free:
            raise BudgetSpent(
                f"this run needs {needed} calls, and only {free} of today's "
                f"daily_calls = {learning.daily_calls} are free"
            )
        price = needed * rows.usual_price(self._store, run.route)
        if usd < min(price, KEPT * learning.daily_usd / 2):
            cap = learning.daily_usd
            raise BudgetSpent(f"only ${usd:.2f} of today's daily_usd = {cap:g} is left")

    def most_for_urgent_work(self) -> int:
        """The calls that it would find free at the start of a day."""
        cap = self._config.learning.daily_calls
        return cap - int(KEPT * cap) * self._watches()

    def spend(self, route: str | None = None) -> Spend:
        usage = rows.usage(self._store, day_of(time.time()))
        usage = [use for use in usage if route in (None, use.route)]
        return Spend(
            calls=sum(use.calls for use in usage),
            subject_calls=sum(use.calls for use in usage if use.role == "subject"),
            writer_calls=sum(use.calls for use in usage if use.role == "writer"),
            judge_calls=sum(use.calls for use in usage if use.role == "judge"),
            usd=sum(use.usd for use in usage),
            unpriced_calls=sum(use.calls - use.priced for use in usage),
            unpriced_models=sorted({use.model for use in usage if use.priced < use.calls}),
            daily_calls=self._config.learning.daily_calls,
            daily_usd=self._config.learning.daily_usd,
        )

    def charge(
        self,
        run: Run,
        role: Role,
        model: str,
        usd: float | None,
        *,
        assumed: bool = False,
        retry: bool = False,
    ) -> Call:
        """Count a call, or raise `BudgetSpent`. Send it no earlier than `sent_at`.

        A retry counts against the cap, but isn't another of its run's calls.
        """
        with self._store.transaction(rows.LOCK):
            turn, work = self._next_turn(), work_of(run)
            facts = (turn, day_of(turn), run.route, run.id, role, model, work, usd, assumed)
            call = Call(uuid.uuid4().hex, *facts)
            calls, dollars = self._left(run.route, work, call.day)
            refusal = self._beyond_dollars(call, dollars) if calls else self._beyond_calls(call)
            if refusal or calls == 1:
                reason = refusal or self._beyond_calls(call)
                rows.announce_spent(self._store, call.day, run.route, reason)
            if not refusal:
                rows.add(self._store, call)
                if not retry:
                    runs.count_call(self._store, run.id, role)
        if refusal:
            raise BudgetSpent(refusal)
        return call

    def settle(self, call: Call, usd: float, *, assumed: bool = False) -> None:
        """Replace a call's estimated price with the one for the tokens that it took."""
        rows.settle(self._store, call.id, usd, assumed=assumed)

    def _left(self, route: str, work: Work, day: int, day_gone: float = 1) -> tuple[int, float]:
        """The calls and the dollars that the route may still spend on this work."""
        calls: dict[tuple[Work, str], float] = defaultdict(float)
        usd: dict[tuple[Work, str], float] = defaultdict(float)
        for use in rows.usage(self._store, day):
            calls[Work(use.work), use.route] += use.calls
            usd[Work(use.work), use.route] += use.usd
        routes, learning = self._claimants(), self._config.learning
        watched = work is Work.WATCHING or self._watches()
        first = (Work.URGENT, Work.WATCHING) if watched else (Work.URGENT,)
        caps = learning.daily_calls, learning.daily_usd
        of_calls = Budget(caps[0], calls, routes, dict.fromkeys(first, int(KEPT * caps[0])))
        of_usd = Budget(caps[1], usd, routes, dict.fromkeys(first, KEPT * caps[1]))
        return math.ceil(of_calls.left(work, route, day_gone)), of_usd.left(work, route, day_gone)

    def _watches(self) -> bool:
        return bool(self._config.judge.model or self._claimants()[Work.WATCHING])

    def _claimants(self) -> dict[Work, set[str]]:
        if (now := time.monotonic()) - self._counted_at > RECOUNT_ROUTES_EVERY or not self._routes:
            self._routes, self._counted_at = rows.claimants(self._store, time.time() - DAY), now
        return self._routes

    def _next_turn(self) -> float:
        """The earliest time at which one more call keeps within `calls_per_minute`.

        A turn further ahead than any queue of calls could reach was taken by a wrong clock.
        """
        now, learning = time.time(), self._config.learning
        rate = learning.calls_per_minute
        horizon = now + MINUTE * math.ceil(JOBS_AT_ONCE * learning.concurrency / rate)
        oldest = rows.nth_latest(self._store, rate, now - MINUTE, horizon)
        return now if oldest is None else oldest + MINUTE

    def _beyond_calls(self, call: Call) -> str:
        cap = self._config.learning.daily_calls
        return f"route {call.route!r} has used its share of daily_calls = {cap} until midnight UTC"

    def _beyond_dollars(self, call: Call, left: float) -> str | None:
        if left > 0 if call.usd is None else call.usd <= left:
            return None
        cap = self._config.learning.daily_usd
        if call.usd is None and not cap:
            return f"daily_usd = 0 allows no call to {call.model}, which has no known price"
        spent = f"route {call.route!r} has used its share of daily_usd = {cap:g} until midnight UTC"
        return spent + f", as {call.model} has no known price and counts as dear" * call.assumed


def work_of(run: Run) -> Work:
    """A probe that a drift in outcomes set off is the first step of an upgrade."""
    if run.kind == WATCH:
        return Work.WATCHING
    return Work.URGENT if run.kind in URGENT or run.params.get("drift") else Work.ROUTINE
