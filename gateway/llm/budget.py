"""How one day's cap is divided. Arithmetic only: `ledger` reads and writes the rows.

Routes have equal shares. Within a share, watching live traffic has first call on a half, if it
needs a judge, and ordinary learning gets the rest. A run with a reservation may go beyond its
route's share: with many routes, a share alone would be too small for an upgrade.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gateway.config import Config
from gateway.store.ledger import Reservation, Usage

WATCHING = 0.5  # of a judged route's share


def is_judged(config: Config, route: str) -> bool:
    score = config.score(route)
    return score == "judge" if isinstance(score, str) else "judge" in score


@dataclass(frozen=True)
class Budget:
    config: Config
    routes: Collection[str]
    """The routes that share the cap."""
    usage: Sequence[Usage]
    reservations: Sequence[Reservation]

    def for_learning(self, route: str) -> int:
        own = self._share() - self._taken(route) - self.kept_for_watching(route)
        return max(0, min(own, self.for_reserving()))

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

    def usd_for(self, route: str, *, first_call: bool) -> float:
        """Dollars are shared as calls are. Watching and reserved runs have first call on them."""
        cap = self.config.learning.daily_usd
        left = cap - sum(use.usd for use in self.usage)
        if first_call:
            return left
        share = cap / len(self.routes) * (1 - WATCHING * is_judged(self.config, route))
        spent = sum(use.usd for use in self.usage if use.route == route and not use.watching)
        return min(left, share - spent)

    def kept_for_watching(self, route: str) -> int:
        return max(0, self.watching_allowance(route) - self.watched(route))

    def watching_allowance(self, route: str) -> int:
        return int(WATCHING * self._share()) if is_judged(self.config, route) else 0

    def watched(self, route: str) -> int:
        return sum(use.calls for use in self.usage if use.route == route and use.watching)

    def _share(self) -> int:
        return self.config.learning.daily_calls // len(self.routes)

    def _unclaimed(self) -> int:
        return self.config.learning.daily_calls - self._taken(None)

    def _taken(self, route: str | None) -> int:
        """Calls made or reserved, by one route or by all."""
        made = sum(use.calls for use in self.usage if route in (None, use.route))
        return made + sum(held.unused for held in self.reservations if route in (None, held.route))
