"""What an agent's average episode takes and costs, in each arm."""

from msgspec import Struct

from gateway.config import Config
from gateway.llm import prices
from gateway.store.log import episodes
from gateway.store.protocol import Store
from gateway.views.route.timeline import GROUPS


class PerEpisode(Struct, frozen=True):
    group: str
    """One of the timeline's."""
    episodes: int
    steps: float
    tool_errors: float
    wrong_calls: float
    dollars: float | None


def per_episode(
    store: Store, config: Config, route: str, model: str, since: float, version: str | None = None
) -> list[PerEpisode]:
    """Empty for a route whose replies call no tools."""
    totals, found = episodes.totals(store, route, model, since), []
    for name, group in GROUPS.items():
        rows = [each[1:] for each in totals if each.arm in group.arms]
        count, steps, errors, wrong, read, written, cached = map(
            sum, zip([0] * 7, *rows, strict=True)
        )
        if count:
            usd = None
            if price := prices.of_subject(config, model, version):
                # The average call's, as a long prompt can cost more for each token.
                usd = price.cost(read / steps, written / steps, cached / steps) * steps / count
            found.append(PerEpisode(name, count, steps / count, errors / count, wrong / count, usd))
    return found
