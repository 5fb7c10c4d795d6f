"""The requests of a route that couldn't be rewritten, whatever they drew."""

from collections.abc import Mapping

from msgspec import Struct

from gateway.store.log import traffic
from gateway.store.protocol import Store
from gateway.store.records import Miss
from gateway.views.figures import percent

LATEST = 200
_LOOK_BACK = 7 * 86_400

REASONS: Mapping[Miss, str] = {
    "bypass": "asked to bypass the rewrite, or couldn't be read",
    "no_system_prompt": "had no system prompt, and add_system_prompt is off",
    "template": "had a system prompt that doesn't fit the route's template",
    "history": "continued a conversation that wasn't found (x-causeway-conversation names one)",
    "protected": "would have lost protected text or a variable part",
    "refused": "got a 400 with the variant, and none with the baseline",
}


class Misses(Struct, frozen=True):
    """Shares of the route's latest requests."""

    share: float = 0.0
    reasons: dict[Miss, float] = {}

    @property
    def sentence(self) -> str:
        why = "; ".join(f"{percent(part)} {REASONS[miss]}" for miss, part in self.reasons.items())
        return why and f"{percent(self.share)} of recent requests couldn't be rewritten: {why}."


def misses(store: Store, route: traffic.RouteTraffic, since: float = 0.0) -> Misses:
    reasons = traffic.misses(store, route.name, max(since, route.last_seen - _LOOK_BACK), LATEST)
    return Misses(sum(reasons.values()), reasons)
