"""When a model stops answering, and what its provider says to move to."""

from contextlib import suppress
from datetime import UTC, date, datetime

from msgspec import Struct
from msgspec.structs import replace

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.llm import catalog, endpoints
from gateway.llm.endpoints import Endpoint

WARNINGS = (7, 30, 60)  # days ahead


class Retirement(Struct, frozen=True):
    model: str
    retires_on: date
    successor: str | None
    source: str
    """Where the date comes from, in words."""

    def days_left(self, now: float) -> int:
        return (self.retires_on - datetime.fromtimestamp(now, UTC).date()).days

    def is_near(self, now: float) -> bool:
        return self.days_left(now) <= max(WARNINGS)

    def outlasts(self, other: "Retirement") -> bool:
        """By so long that a move to it wouldn't at once be due for a warning of its own."""
        return (self.retires_on - other.retires_on).days > max(WARNINGS)

    def sentence(self, now: float) -> str:
        days = self.days_left(now)
        when = f"retires on {self.retires_on}, in {days} day{'' if days == 1 else 's'}"
        if days <= 0:
            when = f"was due to retire on {self.retires_on}"
        successor = (
            f"Its successor is {self.successor}" if self.successor else "No successor is named"
        )
        return f"{self.model} {when}, by {self.source}. {successor}."


def of_subject(config: Config, model: str, served: str | None = None) -> Retirement | None:
    """For a model that clients ask for. `served` is the name that it answers under."""
    return _followed(config, _at(config, endpoints.listed(config, model), model, served))


def of_roles(config: Config) -> dict[str, Retirement]:
    """For the writer and the judge."""
    found = {}
    for role in (role for role in ("writer", "judge") if getattr(config, role).model):
        with suppress(ConfigError):
            endpoint = endpoints.named(config, role)
            if retirement := _at(config, endpoint, getattr(config, role).model, None):
                found[role] = _followed(config, retirement) or retirement
    return found


def _followed(config: Config, ending: Retirement | None) -> Retirement | None:
    """With the first successor down the chain that is worth moving to, or with none."""
    passed = set()
    while ending and (name := ending.successor):
        next_ending = _at(config, endpoints.listed(config, name), name, None)
        if next_ending is None or next_ending.outlasts(ending):
            break
        passed.add(name)
        following = next_ending.successor
        ending = replace(ending, successor=None if following in passed else following)
    return ending


def _at(config: Config, endpoint: Endpoint, asked: str, served: str | None) -> Retirement | None:
    """The operator's word comes first, then the served name's row: a deployment's says nothing."""
    names = [*endpoint.names(served), asked]
    stated = [config.models[name] for name in names if name in config.models]
    rows = (row for row in endpoint.rows(served) if catalog.is_sold_by(row, endpoint.seller))
    row = next((row for row in rows if "deprecation_date" in row), {})
    successor = next((each.successor for each in stated if each.successor), None)
    if listed := row.get("successor_model"):
        successor = successor or _as_asked(listed, asked, endpoint.seller)
    for each in stated:
        if each.retires_on:
            return Retirement(asked, each.retires_on, successor, "your settings")
    with suppress(KeyError, ValueError):
        day = date.fromisoformat(row["deprecation_date"])
        return Retirement(asked, day, successor, catalog.edition())
    return None


def _as_asked(successor: str, asked: str, seller: str | None) -> str:
    """The table's name for a successor, with a provider's prefix only if the client writes one."""
    prefix = catalog.provider_of(asked)
    if prefix is None:
        return successor.removeprefix(f"{seller}/")
    return successor if catalog.provider_of(successor) else f"{prefix}/{successor}"
