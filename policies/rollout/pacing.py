"""When a route that learns from reactions reads them all, runs a cycle, rests and wakes.

Reactions never stop coming, and a reader's own mistakes look like failures. So such a route rests
once cycles find nothing to mend, and wakes when there is a reason to think that they would.
"""

import math
from typing import NamedTuple

import msgspec

from policies.rollout.silence import MISREAD

FEWEST_FAILURES, USUAL_FAILURES, MOST_FAILURES = 12, 45, 70
"""A cycle waits for the second, or for the first if they are rare. Reading stops at the third."""
MOST_CONVERSATIONS = 300
READ_BLOCK, UNREAD_BLOCK = 20, 200
LONGEST_WAIT = 86_400
COMMON, TRIES_IF_COMMON = 0.15, 3
"""Where this share of conversations fails, more than one cycle may come to nothing."""
RISEN, STILL_RISEN = 3.5, 2.0  # standard errors that wake a route, and that keep it awake


class Rate(NamedTuple):
    hits: int = 0
    size: int = 0

    @property
    def share(self) -> float:
        return self.hits / (self.size or 1)

    def plus(self, other: "Rate") -> "Rate":
        return Rate(self.hits + other.hits, self.size + other.size)

    def z(self, usual: "Rate") -> float:
        """How far it is above the usual rate, in pooled standard errors, less one stray hit."""
        both = self.plus(usual).share
        if not (self.size and usual.size and 0 < both < 1):
            return 0.0
        error = math.sqrt(both * (1 - both) * (1 / self.size + 1 / usual.size))
        return ((self.hits - 1) / self.size - usual.share) / error


class Gauge(msgspec.Struct):
    """Notices a rise in a rate, by setting each block of it against all before."""

    block_size: int
    usual: Rate = Rate()
    block: Rate = Rate()

    def rises(self, more: Rate) -> bool:
        self.block = self.block.plus(more)
        if self.block.size < self.block_size:
            return False
        if self.block.z(self.usual) > RISEN:
            return True
        self.usual, self.block = self.usual.plus(self.block), Rate()
        return False


class Rest(msgspec.Struct):
    failures: Gauge
    """Among the few conversations that are still read."""
    reactions: Gauge
    """Among all replies. It costs nothing to count them unread."""
    saved: float = 0.0
    """Calls' worth that the application's own bill has put by for another cycle."""


class Pace(msgspec.Struct):
    era: str = ""
    """Names the prompt, the model and the release that the counts are of."""
    since: float = 0.0
    gathered: Rate = Rate()
    """Failed conversations, among those counted since the last cycle."""
    tries: int = 0
    """Cycles in this era, or since it woke."""
    usual: Rate = Rate()
    """What `gathered` was before the last cycle or, if a rise woke it, while it rested."""
    alarmed: bool = False
    tested: bool = False
    """A challenger had traffic at the last look, so what was gathered may be about to lapse."""
    rest: Rest | None = None

    @property
    def hungry(self) -> bool:
        """Whether the next decision needs every conversation to be read."""
        failed, counted = self.gathered
        return not self.rest and failed < MOST_FAILURES and counted < MOST_CONVERSATIONS

    def ripe(self, now: float) -> bool:
        """Whether enough has failed for a cycle."""
        failed, counted = self.gathered
        rare = counted >= MOST_CONVERSATIONS or now > self.since + LONGEST_WAIT
        enough = failed >= (FEWEST_FAILURES if rare else USUAL_FAILURES)
        return enough and not (self.rest or self.tested)

    def follow(self, era: str, now: float, *, cycled: bool, idle: bool) -> None:
        """Take in whether a cycle has used what was gathered, and if no job or test is running."""
        if era != self.era:
            if self.era:
                self._wake(now)
            self.era, self.since = era, now
        elif cycled:
            self.tries, self.usual = self.tries + 1, self.gathered
            self.since, self.gathered, self.alarmed = now, Rate(), False
        if idle and not self.rest and self._nothing_to_mend(now):
            self._rest(self.usual.plus(self.gathered))

    def serve(self, failures: Rate, content: float) -> None:
        """Rest at once if a new release's own test left little but the reader's mistakes.

        `content` is how many messages a conversation it drew that were no complaint.
        """
        left = failures.share - MISREAD * content
        if failures.size and left < FEWEST_FAILURES / MOST_CONVERSATIONS:
            self._rest(failures)

    def count(self, conversations: Rate, now: float) -> None:
        """Take in newly counted conversations, and how many of them failed."""
        if not self.rest:
            self.gathered = self.gathered.plus(conversations)
        elif self.rest.failures.rises(conversations):
            self._wake(now, self.rest)

    def notice(self, replies: Rate, now: float) -> None:
        """Take in new replies, and how many of them drew a reaction, read or not."""
        if self.rest and self.rest.reactions.rises(replies):
            self._wake(now, self.rest)

    def save_up(self, calls: float, cycle: float, now: float) -> None:
        """A resting route tries again once its traffic has paid for the calls that that takes."""
        if self.rest:
            self.rest.saved += calls
            if self.rest.saved >= cycle:
                self._wake(now)

    def _nothing_to_mend(self, now: float) -> bool:
        if self.tries >= (TRIES_IF_COMMON if self.usual.share >= COMMON else 1):
            return True
        if self.ripe(now):
            return self.alarmed and self.gathered.z(self.usual) < STILL_RISEN
        return not self.hungry

    def _rest(self, usual: Rate) -> None:
        self.rest = Rest(Gauge(READ_BLOCK, usual), Gauge(UNREAD_BLOCK))

    def _wake(self, now: float, alarmed_in: Rest | None = None) -> None:
        self.usual = alarmed_in.failures.usual if alarmed_in else Rate()
        self.alarmed, self.rest = alarmed_in is not None, None
        self.since, self.gathered, self.tries = now, Rate(), 0
