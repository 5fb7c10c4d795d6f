"""How one day's cap on background calls is divided. `ledger` reads and writes the rows.

Routes have equal shares. If a judge scores a route's live traffic ("watching"), half of its share
is kept for that. Learning gets the rest, less the route's part of what is kept for a model upgrade.
A run that has reserved calls may exceed its route's share, which with many routes is too small.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gateway.config import Config
from gateway.store.learning.ledger import Reservation, Spent
from policies.search.admission import MAX_PAIRS

WATCHING = 0.5  # of a judged route's share


def is_judged(config: Config, route: str) -> bool:
    score = config.score(route)
    return score == "judge" if isinstance(score, str) else "judge" in score


@dataclass(frozen=True)
class Budget:
    config: Config
    routes: Collection[str]
    """The routes that share the cap."""
    usage: Sequence[Spent]
    reservations: Sequence[Reservation]

    def for_learning(self, route: str) -> int:
        kept = self.kept_for_watching(route) + self.kept_for_upgrade() // len(self.routes)
        return max(0, min(self._share() - self._taken(route) - kept, self.spare()))

    def spare(self) -> int:
        """Calls that are not spent, not reserved, and not kept for watching or an upgrade."""
        return max(0, self.for_reserving() - self.kept_for_upgrade())

    def for_watching(self, route: str) -> int:
        own = max(self._share() - self._taken(route), self.kept_for_watching(route))
        return max(0, min(own, self._unclaimed()))

    def for_reserving(self) -> int:
        return max(0, self._unclaimed() - sum(map(self.kept_for_watching, self.routes)))

    def for_run(self, run: str, route: str) -> int:
        """What a run may still spend. Once it has reserved, it isn't held to its route's share."""
        for reservation in self.reservations:
            if reservation.run == run:
                left = self.config.learning.daily_calls - sum(use.calls for use in self.usage)
                return max(0, min(left, reservation.unused + self.for_reserving()))
        return self.for_learning(route)

    def usd_for_watching(self) -> float:
        return self.config.learning.daily_usd - sum(use.usd for use in self.usage)

    def usd_for_reserved(self) -> float:
        """The day's dollars, less what is kept for watching."""
        kept = WATCHING * self.config.learning.daily_usd / len(self.routes)
        judged = (route for route in self.routes if is_judged(self.config, route))
        unspent = (max(0, kept - self._usd(route, watching=True)) for route in judged)
        return self.usd_for_watching() - sum(unspent)

    def usd_for_learning(self, route: str) -> float:
        learning = self.config.learning
        kept = WATCHING * is_judged(self.config, route)
        kept += self.kept_for_upgrade() / max(learning.daily_calls, 1)
        share = learning.daily_usd / len(self.routes) * (1 - kept)
        return min(self.usd_for_reserved(), share - self._usd(route, watching=False))

    def kept_for_upgrade(self) -> int:
        """Calls for one upgrade and its test: at most a quarter of the cap, and none if too few."""
        learning = self.config.learning
        each = 1 + any(is_judged(self.config, route) for route in self.routes)
        kept = min(each * (learning.upgrade_budget + 2 * MAX_PAIRS), learning.daily_calls // 4)
        return kept if self.config.writer.model and kept >= each * learning.upgrade_budget else 0

    def kept_for_watching(self, route: str) -> int:
        return max(0, self.watching_allowance(route) - self.watched(route))

    def watching_allowance(self, route: str) -> int:
        return int(WATCHING * self._share()) if is_judged(self.config, route) else 0

    def watched(self, route: str) -> int:
        return sum(use.calls for use in self.usage if use.route == route and use.watching)

    def _usd(self, route: str, *, watching: bool) -> float:
        return sum(use.usd for use in self.usage if (use.route, use.watching) == (route, watching))

    def _share(self) -> int:
        return self.config.learning.daily_calls // len(self.routes)

    def _unclaimed(self) -> int:
        return self.config.learning.daily_calls - self._taken(None)

    def _taken(self, route: str | None) -> int:
        """Calls made or reserved, by one route or by all."""
        made = sum(use.calls for use in self.usage if route in (None, use.route))
        return made + sum(held.unused for held in self.reservations if route in (None, held.route))
