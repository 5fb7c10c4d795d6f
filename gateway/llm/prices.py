"""What a call costs, at the operator's price for its model or else at the list price."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

from gateway.config import Config, Model
from gateway.errors import ConfigError
from gateway.llm import catalog, endpoints
from gateway.llm.endpoints import Endpoint
from gateway.wire.reply import Reply

INPUT, OUTPUT = "input_cost_per_token", "output_cost_per_token"
CACHE_READ, CACHE_WRITE = "cache_read_input_token_cost", "cache_creation_input_token_cost"
LONG_CONTEXT = re.compile(rf"{INPUT}_above_(\d+)k_tokens")
MILLION = 1e6
CAUTIOUS = Model(input_usd=10, output_usd=50)
"""What a model with no known price is charged: as much as 97% of the table's, or more."""


@dataclass(frozen=True)
class Price:
    rates: catalog.Row
    """Dollars a token, under litellm's keys."""
    factor: float = 1
    """A surcharge on all of them."""
    assumed: bool = False

    def cost(
        self,
        input_tokens: float,
        output_tokens: float,
        cached_tokens: float = 0,
        cache_write_tokens: float = 0,
        service_tier: str | None = None,
    ) -> float:
        """Dollars for one call. Input includes the cache's tokens, and output the reasoning."""
        (rates, long), tier = self._at_length(input_tokens), f"_{service_tier}"

        def rate(key: str, otherwise: float) -> float:
            keys = (key + long + tier, key + long, key + tier, key)
            return next((float(rates[each]) for each in keys if each in rates), otherwise)

        fresh = rate(INPUT, 0)
        return self.factor * (
            max(input_tokens - cached_tokens - cache_write_tokens, 0) * fresh
            + cached_tokens * rate(CACHE_READ, fresh)
            + cache_write_tokens * rate(CACHE_WRITE, fresh)
            + output_tokens * rate(OUTPUT, 0)
        )

    @property
    def unit(self) -> float:
        """Dollars for a token of input."""
        return self.cost(1, 0)

    @property
    def worth(self) -> tuple[float, float, float]:
        """A token read from the cache, one written to it and one of output, each in `unit`s."""
        if not self.unit:
            return 1, 1, 1
        read, written, output = self.cost(1, 0, 1), self.cost(1, 0, 0, 1), self.cost(0, 1)
        return read / self.unit, written / self.unit, output / self.unit

    def of_reply(self, reply: Reply, input_guess: float, output_guess: float) -> float:
        """The guesses stand in for counts that the upstream didn't give."""
        usd = self.cost(
            input_guess if reply.input_tokens is None else reply.input_tokens,
            output_guess if reply.output_tokens is None else reply.output_tokens,
            reply.cached_tokens or 0,
            reply.cache_write_tokens or 0,
            reply.service_tier,
        ) + self._lasting(reply.lasting_write_tokens or 0)
        factors = self.rates.get("provider_specific_entry", {})
        return usd * math.prod(float(factors.get(name, 1)) for name in reply.surcharges)

    def _lasting(self, tokens: int) -> float:
        """What it costs on top to write a cache that lasts an hour."""
        usual = self.rates.get(CACHE_WRITE, 0)
        return self.factor * float(
            tokens * (self.rates.get(f"{CACHE_WRITE}_above_1hr", usual) - usual)
        )

    def _at_length(self, input_tokens: float) -> tuple[catalog.Row, str]:
        """Past a length of input, some models charge more for every token of the call.

        The table says so with bands of rates, or with a suffix to its keys. This returns both.
        """
        rates, suffix = dict(self.rates), ""
        for band in self.rates.get("tiered_pricing", ()):
            if input_tokens > band["range"][0] or not band["range"][0]:
                rates |= band
        for thousands in sorted(int(m[1]) for key in rates if (m := LONG_CONTEXT.fullmatch(key))):
            if input_tokens > 1000 * thousands:
                suffix = f"_above_{thousands}k_tokens"
        return rates, suffix


def of_subject(config: Config, model: str, served: str | None = None) -> Price | None:
    """The price of a model that clients ask for. `served` is the name that it answers under."""
    return at(config, endpoints.listed(config, model), served)


def of_role(config: Config, role: str, served: str | None = None) -> Price | None:
    """The price of the writer or the judge."""
    with suppress(ConfigError):
        return at(config, endpoints.named(config, role), served)
    return None


def at(config: Config, endpoint: Endpoint, served: str | None = None) -> Price | None:
    """None if no price is known. The served name comes first: a deployment's says nothing."""
    for name in endpoint.names(served):
        if (stated := config.models.get(name)) and stated.input_usd is not None:
            return _stated(stated)
    priced = (row for row in endpoint.rows(served) if INPUT in row or "tiered_pricing" in row)
    return next((Price(row, catalog.regional_factor(row, endpoint.url)) for row in priced), None)


def charged(config: Config, endpoint: Endpoint, served: str | None = None) -> Price | None:
    """What counts against `daily_usd`. Only a model on this machine may go without a price."""
    if (known := at(config, endpoint, served)) or endpoint.is_local:
        return known
    return Price(_stated(CAUTIOUS).rates, assumed=True)


def if_unpriced(model: str) -> str:
    rates = f"${CAUTIOUS.input_usd:g} and ${CAUTIOUS.output_usd:g} for a million tokens in and out"
    return f"daily_usd counts {model} at {rates}, or at nothing on this machine"


def how_to_state(model: str) -> str:
    return f'It has no known price: set input_usd and output_usd under [models."{model}"].'


def _stated(model: Model) -> Price:
    usd = {INPUT: model.input_usd, OUTPUT: model.output_usd, CACHE_READ: model.cached_usd}
    return Price({key: each / MILLION for key, each in usd.items() if each is not None})
