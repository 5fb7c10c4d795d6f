"""What a route's own traffic has cost today, to set beside what learning has."""

import time

from gateway.config import Config
from gateway.llm import prices
from gateway.store.learning.ledger import DAY, day_of
from gateway.store.log import billing
from gateway.store.protocol import Store


def application_usd(store: Store, config: Config, route: str) -> float | None:
    """Since midnight UTC. None if a model that it used has no known price."""
    total = 0.0
    for usage in billing.since(store, route, day_of(time.time()) * DAY):
        if (price := prices.of_subject(config, usage.model, usage.model_version)) is None:
            return None
        total += usage.requests * price.cost(*usage.tokens)
    return total
