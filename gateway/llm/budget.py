"""Who goes first under a day's cap. The one rule is the same for calls and for dollars."""

from collections.abc import Mapping
from dataclasses import dataclass

from gateway.store.learning.ledger import Work


@dataclass(frozen=True)
class Budget:
    cap: float
    spent: Mapping[tuple[Work, str], float]
    """By kind of work and route."""
    routes: Mapping[Work, set[str]]
    """The routes that have each kind of work to do."""
    kept: Mapping[Work, float]
    """What each kind that goes first has to itself."""

    def left(self, work: Work, route: str, day_gone: float = 1) -> float:
        """What a route may still spend on one kind of work.

        What is not kept for another kind is for this one, and its routes take equal parts. To last
        the day, a spender says how much of it is gone, and gets only as much of what isn't kept.
        """
        used = {kind: sum(n for (k, _), n in self.spent.items() if k is kind) for kind in Work}
        kept = {kind: self.kept.get(kind, 0) for kind in Work}
        room = self.cap - sum(max(used[kind], kept[kind]) for kind in Work if kind is not work)
        room -= max(room - kept[work], 0) * (1 - day_gone)
        part = room / len(self.routes.get(work, set()) | {route})
        return max(0, min(room - used[work], part - self.spent.get((work, route), 0)))
