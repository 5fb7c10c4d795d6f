"""The life of a route's releases: queued, testing, serving, and withdrawn.

`Rollout` is a plain state machine with no clock and no storage of its own. Its caller
shows it live results with `review`, asks for the traffic split with `allocate`, and
records the `events` that pile up in between.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from policies.rollout.exploration import Exploration, capacity
from policies.rollout.livetest import LiveTest, Probation, Result
from policies.rollout.split import Share
from policies.rollout.tallies import ERRORS, OUTCOME, Tallies

DAY = 86_400.0
EPOCH_SIZE = 250  # scored conversations, after which an epoch ends even if no share changed
LONGEST_EPOCH = 25_000  # conversations, scored or not; it bounds the work of one look
WINDOW = 64  # epochs that the change detector looks back over
RATE_WINDOW = 8  # epochs over which the feedback rate is measured
AFTER_AN_EDIT = 0.8  # of its usual traffic, for a served release that is on probation
AFTER_A_RETURN = 0.95  # the same when its own model version is back, which doubles the holdout
LINGERING = 4  # past releases that running conversations may keep


@dataclass(frozen=True)
class Limits:
    explore: float = 0.10
    test_share: float = 0.50
    holdout: float = 0.05
    max_cost_increase: float | None = None
    expire_after: float = 3 * DAY

    @property
    def ceiling(self) -> float:
        """The most that unproven prompts get. Their control keeps some, whatever is set."""
        return min(max(self.test_share, self.explore), 0.8 * (1 - self.holdout))


class Decision(NamedTuple):
    kind: str
    message: str
    release: int | None = None
    variant: str | None = None


class Rollout(msgspec.Struct):
    served: LiveTest | None = None
    tested: LiveTest | None = None
    queued: int | None = None
    own: int | None = None  # the latest release of a prompt that the team wrote
    previous: LiveTest | None = None  # what a rollback returns to
    pinned: str | None = None
    exploration: Exploration = msgspec.field(default_factory=Exploration)
    lingering: list[int] = []
    attempts: int = 0  # only a promotion resets it
    losses: int = 0  # challengers in a row that did harm; the next starts smaller
    warning: str | None = None  # what is holding up a promotion
    heard_at: float = 0.0
    starved: bool = False  # outcomes stopped, so nothing is tried until they return
    scored_per_day: float = 0.0
    epoch: int = 0
    began: dict[int, float] = {}  # when each of the latest epochs did
    shares: tuple[Share, ...] = ()
    held: bool = False  # the judge has yet to check the variants against an edited baseline
    stale: bool = True  # the next allocation starts an epoch, whatever its shares
    comparable: int = 0  # the first epoch under today's baseline and model version
    served_as: str = ""  # names who gets what, so that a change in it can be dated
    served_since: float = 0.0
    picks: dict[int, list[str]] = {}  # the variants that each of its releases may choose
    idle: list[int] = []  # releases whose variants are all barred, and which get no traffic
    events: list[Decision] = []

    @property
    def serving(self) -> int | None:
        return self.served.release if self.served else None

    @property
    def challenger(self) -> int | None:
        return self.tested.release if self.tested else None

    @property
    def control(self) -> int | None:
        """The release that a challenger must beat, or None for the baseline."""
        return None if self.serving in self.idle else self.serving

    @property
    def in_play(self) -> list[int]:
        """The releases that new conversations get, or could get with no new fit."""
        previous = self.previous.release if self.previous else None
        return list(filter(None, (previous, self.queued, self.challenger, self.serving)))

    @property
    def at_risk(self) -> bool:
        """Whether a release or an explored variant has any traffic."""
        return any(share.arm not in ("holdout", "pinned") for share in self.shares)

    @property
    def window_start(self) -> int:
        return self.epoch - WINDOW + 1

    @property
    def oldest_epoch(self) -> int:
        """The first epoch whose tallies `review` needs."""
        first = self.window_start if self.served else self.epoch - RATE_WINDOW + 1
        if self.exploration.live:
            first = min(first, max(self.exploration.since, self.epoch - 4 * WINDOW))
        return min(first, self.tested.since) if self.tested else first

    def offer(self, release: int, reason: str = "it beat the baseline on replays") -> None:
        """Queue a release for a live test, in place of any that was still waiting."""
        taken = self.queued is not None and self.queued == self.own
        if not taken and release not in (self.serving, self.challenger, self.queued):
            self.queued = release
            self._record("offered", release, f"is up for a live test: {reason}")
            self._start_next()

    def offer_own(self, release: int) -> None:
        """Test the team's own prompt now. A challenger of the learner's waits, to start again."""
        displaced, self.tested, self.warning = self.tested, None, None
        waiting, self.queued = self.queued, None
        if displaced:
            self._record("ended", displaced.release, "left its test, for the team's own prompt")
            self._linger(displaced)
            waiting = waiting if displaced.own else waiting or displaced.release
        self.own = release
        self.offer(release, "the team wrote it")
        self.queued = self.queued or waiting

    def offer_explored(self, variant_id: str, release: int) -> None:
        """Queue the release that was made of the variant that `nominee` named."""
        self.exploration.finish(variant_id, f"it led, and became release {release}")
        self.exploration.nominated = variant_id
        self.offer(release, f"variant {variant_id} led live exploration")

    def explore(self, variant_ids: Iterable[str]) -> None:
        """Set the variants to try live. Only as many run at once as feedback can resolve."""
        self.exploration.consider(variant_ids)

    def reset(self, reason: str) -> None:
        """Return to the baseline because old results no longer apply."""
        if self.served or self.tested or self.pinned or self.exploration.live:
            message = f"New conversations get the baseline: {reason}."
            self.events.append(Decision("reset", message, self.serving, self.pinned))
        self.served = self.tested = self.queued = self.previous = self.pinned = None
        self.exploration = Exploration(since=self.epoch + 1)
        self.lingering, self.warning, self.losses, self.stale = [], None, 0, True
        self.held, self.comparable = False, self.epoch + 1

    def carry_over(self) -> None:
        """Go on after a small edit of the baseline, in a new epoch and under a fresh watch."""
        self.comparable = self.epoch + 1
        self._watch_closely("the baseline was edited", AFTER_AN_EDIT)

    def resume(self, kept: "Rollout") -> None:
        """After a `reset`, go on from where `kept` stood when its model version left."""
        self.served, self.tested, self.previous = kept.served, kept.tested, kept.previous
        self.queued, self.pinned, self.exploration = kept.queued, kept.pinned, kept.exploration
        self.attempts, self.held, self.comparable = kept.attempts, kept.held, kept.comparable
        self._watch_closely("its model came back", AFTER_A_RETURN)
        if number := self.serving or self.challenger:
            self._record("resumed", number, "goes on under a closer watch, as its model is back")
        self._start_next()

    def bar(self, barred: Set[str]) -> None:
        """Follow a change in which variants may be sent. `picks` must cover every release.

        A release with none left waits, and keeps its results. One that loses or regains some is
        no longer what was measured, so its results start again.
        """
        self.idle = [number for number in self.in_play if barred >= set(self.picks[number])]
        for test in filter(None, (self.served, self.tested)):
            if test.release not in self.idle:
                own = [each for each in self.picks[test.release] if each in barred]
                if test.barred not in (None, own):
                    test.since, self.stale = self.epoch + 1, True
                test.barred = own
        if self.tested and self.challenger in self.idle and self.queued not in (None, *self.idle):
            self._record("ended", self.tested.release, "left its test while it awaited approval")
            self.tested = None
            self._start_next()

    def roll_back(self, *, to_baseline: bool = False) -> None:
        """End any test, and undo the latest of a pin and a promotion."""
        if self.served and (to_baseline or not self.pinned):
            self._serve(None if to_baseline else self.previous)
            self.previous = None
        self.tested = self.queued = self.warning = self.pinned = None
        self.lingering, self.exploration.nominated = [], None

    def discard(self, release: int, why: str) -> None:
        """Take one release out, wherever it stands."""
        if self.previous and self.previous.release == release:
            self.previous = None
        if self.queued == release:
            self.queued = None
        if self.challenger == release:
            self._record("withdrawn", release, f"was withdrawn from testing: {why}")
            self.tested = self.warning = None
        if self.served and self.serving == release:
            self._withdraw(self.served, why)

    def retire(self, release: int) -> None:
        """Take out a release that has done no harm, and has nothing left to add."""
        events = self.events[:]
        self.discard(release, "")
        self.events = events

    def suspend(self, now: float) -> None:
        """Take all traffic out of the test, to go on where it left off at the next `allocate`."""
        self.shares = ()
        self._date(now)

    def review(self, tallies: Tallies, limits: Limits, now: float) -> None:
        """Decide whatever the tallies now allow. It is safe to call at any moment."""
        self._listen(tallies, limits, now)
        if self.pinned:
            return
        if self.served:
            recent = tallies.since(self.window_start)
            if why := self.served.watch(recent, limits.max_cost_increase):
                self._withdraw(self.served, why)
        if self.tested:
            self._judge(self.tested, tallies, limits)
        dropped = self.exploration.review(tallies, self.control, limits.max_cost_increase)
        for variant, why in dropped.items():
            message = f"Variant {variant} left exploration: {why}."
            self.events.append(Decision("dropped", message, variant=variant))
        self._start_next()

    def nominee(self) -> str | None:
        """The explored variant that should be made a release and offered now."""
        return None if self.tested or self.starved or self.pinned else self.exploration.leader

    def allocate(self, limits: Limits, now: float) -> tuple[Share, ...]:
        """The shares for new conversations. Any change in them starts an epoch."""
        self.exploration.fill(capacity(self.scored_per_day, limits.explore))
        shares = self._shares(limits)
        if len(shares) > 1 and not self.at_risk:
            self.heard_at = now  # the wait for outcomes starts here
        if self.stale or shares != self.shares:
            self.epoch += 1
            self.shares, self.stale = shares, False
            recent = {e: at for e, at in self.began.items() if e > self.epoch - RATE_WINDOW}
            self.began = recent | {self.epoch: now}
        self._date(now)
        return shares

    def _date(self, now: float) -> None:
        rewrites = [msgspec.structs.astuple(each) for each in self.shares if each.arm != "holdout"]
        tests = filter(None, (self.served, self.tested)) if rewrites else ()
        served_as = f"{self.comparable} {rewrites} {[test.barred or [] for test in tests]}"
        if self.served_as not in ("", served_as) or not 0 < self.served_since <= now:
            self.served_since = now
        self.served_as = served_as

    def _shares(self, limits: Limits) -> tuple[Share, ...]:
        if self.held or (self.starved and not self.pinned):
            return (Share("holdout", 1.0),)
        shares = [] if self.pinned else self._unproven(limits)
        rest = 1 - limits.holdout - sum(share.fraction for share in shares)
        if self.pinned:
            shares.append(Share("pinned", rest, variant=self.pinned))
        elif self.served and self.control:
            if self.served.suspect:
                rest /= 2
            elif self.served.probation:
                rest *= self.served.probation.share
            shares.append(Share("serving", rest, self.served.release))
        return (Share("holdout", 1 - sum(share.fraction for share in shares)), *shares)

    def _unproven(self, limits: Limits) -> list[Share]:
        """The challenger and the explored variants, which share one allowance."""
        most = limits.ceiling
        allowance = explore = min(limits.explore, most)
        tested = None if self.challenger in self.idle else self.tested
        if tested:
            least = explore / (8 if self.losses > 1 else 4)
            ramp = (least, explore, min(most, 2.5 * explore), most)
            allowance = ramp[tested.step] or most / 10
            explore = min(explore, allowance / 4)
        explored = self.exploration.fractions(explore)
        shares = [Share("explore", part, variant=each) for each, part in explored.items() if part]
        if tested:
            left = allowance - sum(explored.values())
            shares.append(Share("testing", left, tested.release))
        return shares

    def _listen(self, tallies: Tallies, limits: Limits, now: float) -> None:
        """Measure the rate of outcomes, and return to the baseline if they have stopped."""
        latest = tallies.since(self.epoch)
        self.stale |= latest.count(OUTCOME) >= EPOCH_SIZE or latest.count(ERRORS) >= LONGEST_EPOCH
        # A time in the future was taken while the clock was ahead.
        self.began = {epoch: at for epoch, at in self.began.items() if at <= now}
        self.heard_at, heard_at = min(self.heard_at, now), min(tallies.heard_at, now)
        if self.began:
            first = min(self.began)
            days = max(now - self.began[first], 1.0) / DAY
            self.scored_per_day = tallies.since(first).count(OUTCOME) / days
        if heard_at > self.heard_at:
            self.heard_at, self.starved = heard_at, False
        if self.at_risk and now > self.heard_at + limits.expire_after:
            self._expire()

    def _expire(self) -> None:
        message = "No outcome came in time, so all traffic gets the baseline until one does."
        self.events.append(Decision("expired", message, self.serving or self.challenger))
        self.queued, self.starved = self.serving or self.queued or self.challenger, True
        self._fall_back()

    def _judge(self, test: LiveTest, tallies: Tallies, limits: Limits) -> None:
        pressed = self.queued is not None or self.exploration.leader is not None
        result, why = test.judge(tallies, self.control, limits.max_cost_increase, pressed=pressed)
        self.warning = (why or None) if result is Result.OPEN else None
        if result is Result.OPEN:
            return
        self.tested = None
        self.losses = self.losses + 1 if result is Result.HARMFUL else 0
        if result is Result.WON:
            self._record("promoted", test.release, f"is now served: {why}")
            self._linger(self.served)
            self.previous, self.attempts = self.served, 0
            self._serve(test)
        elif result is Result.HARMFUL:
            self.exploration.nominated = None
            self._record("withdrawn", test.release, f"was withdrawn from testing: {why}")
        else:
            self._record("ended", test.release, f"ended its test without a win: {why}")
            self._linger(test)

    def _withdraw(self, test: LiveTest, why: str) -> None:
        self._record("withdrawn", test.release, f"was withdrawn: {why}")
        # A challenger was measured against this release, so it starts again.
        self.queued = self.queued or self.challenger
        self._fall_back()

    def _fall_back(self) -> None:
        """Put everyone on the baseline, running conversations too."""
        self.tested = self.previous = self.warning = None
        self.lingering, self.exploration.nominated = [], None
        self._serve(None)

    def _serve(self, test: LiveTest | None) -> None:
        self.served, self.stale = test, True
        self.exploration.since, self.exploration.leader = self.epoch + 1, None

    def _start_next(self) -> None:
        if self.queued is None or self.tested or self.starved or self.pinned:
            return
        self.attempts += 1
        self.tested = LiveTest(self.queued, self.epoch + 1, self.attempts, int(not self.losses))
        self.tested.own = self.queued == self.own
        self.queued, self.stale = None, True
        rival = f"release {self.serving}" if self.control else "the baseline"
        self._record("testing", self.tested.release, f"is being tested against {rival}")

    def _watch_closely(self, cause: str, share: float) -> None:
        self.stale = True
        for test in filter(None, (self.served, self.tested, self.previous)):
            test.probation = Probation(self.epoch + 1, cause, share)

    def _linger(self, test: LiveTest | None) -> None:
        if test:
            self.lingering = [*self.lingering, test.release][-LINGERING:]

    def _record(self, kind: str, release: int, what: str) -> None:
        self.events.append(Decision(kind, f"Release {release} {what}.", release))
