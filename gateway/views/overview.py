"""The gateway at a glance: what needs a person, a page of its routes, and today's spend."""

import time

from msgspec import Struct

from gateway.config import Config
from gateway.llm.ledger import Ledger, Spend
from gateway.store.journal import gaps
from gateway.store.journal.appending import Gap
from gateway.store.learning import experiments
from gateway.store.log import pages, traffic
from gateway.store.memo import Memo
from gateway.store.protocol import Store
from gateway.views import status
from gateway.views.attention import Matter, matters
from gateway.views.status import RouteStatus

DAY = 86_400
ROUTES_A_PAGE = 10


class Overview(Struct, frozen=True):
    matters: list[Matter]
    routes: list[RouteStatus]
    last_day: dict[str, int]
    """The requests of the last 24 hours, for each route that had any."""
    route_count: int
    requests: int
    spend: Spend
    gaps: list[Gap]
    more: bool


def overview(store: Store, config: Config, page: int = 1, text: str = "") -> Overview:
    """`text` keeps the routes whose name or baseline holds it."""
    store = Memo(store)
    known, text = traffic.routes(store), text.strip().casefold()
    by_baseline = {
        each.route
        for each in (experiments.find(store) if text else ())
        if text in each.template.text.casefold()
    }
    found = [route for route in known if text in route.name.casefold() or route.name in by_baseline]
    shown = found[(page - 1) * ROUTES_A_PAGE : page * ROUTES_A_PAGE]
    return Overview(
        matters=matters(store, config),
        routes=status.of_each(store, config, shown),
        last_day=pages.traffic(store, time.time() - DAY),
        route_count=len(known),
        requests=sum(route.requests for route in known),
        spend=Ledger(store, config).spend(),
        gaps=recent_gaps(store),
        more=page * ROUTES_A_PAGE < len(found),
    )


def recent_gaps(store: Store) -> list[Gap]:
    return [gap for gap in gaps.recent(store, 3) if gap.ended_at > time.time() - 7 * DAY]
