"""Conversations' turns, for a proxy that didn't serve them: from the log, or just announced."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from gateway.store.log import requests
from gateway.store.log.requests import Found
from gateway.store.protocol import Row, Store
from gateway.store.records import Miss
from policies.rollout.split import Arm
from policies.variants.tree import BASELINE

LONGEST_CONVERSATION = 7 * 86400
ANNOUNCED_SECONDS, CLAIMED_SECONDS = 60, 3600
MOST_ALIKE = 2048
"""Of the turns that end alike, only this many of the newest are considered."""
ENDING_CHARS = 16
"""The start of an `exchange`, which stands for its last two utterances, and has an index."""

Link = Literal["id", "client_id", "conversation"]
"""A name that a client has for a turn. An `id` is Causeway's or the reply's own."""


class Turn(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """What a request was assigned, and the names by which it may be referred to.

    The fields are those of `records.Request`. One with no `id` only reserves a conversation's draw.
    """

    id: str | None
    created_at: float
    route: str
    model: str
    conversation: str
    exchange: str | None = None
    reply_id: str | None = None
    client_id: str | None = None
    key_hash: str | None = None
    variant: str = BASELINE
    arm: Arm | None = None
    release: int | None = None
    epoch: int | None = None
    propensity: float = 1.0
    chances: dict[str, float] | None = None
    missed: Miss | None = None
    shots: str | None = None
    unbound: int | None = None

    def holds_for(self, route: str, model: str) -> bool:
        return self.route == route and self.model == model


class Wanted(NamedTuple):
    """The `exchange` of the turn that a request follows, and how much of it a turn must share."""

    exact: str
    visible: str
    """Its start, which a longer conversation shares if the client has dropped its first turns."""
    least: str
    asked: str
    telling: bool
    """Two conversations seldom share `least` by chance."""


class Match(NamedTuple):
    turn: Turn
    claimed_by: str | None
    """The `asked` of the first request that followed it, if an earlier one has."""

    def rank(self, wanted: Wanted) -> tuple[bool, ...]:
        """Turns that end alike are handed out one to each request. `_best` orders them alike."""
        exchange, free = self.turn.exchange or "", self.claimed_by is None
        again = self.claimed_by == wanted.asked
        exact = exchange == wanted.exact and (free or again)
        return exact, exchange.startswith(wanted.visible), free, again

    def is_sure(self, wanted: Wanted) -> bool:
        """Whether a better match is unlikely to be on its way from another replica."""
        exact, visible, free, again = self.rank(wanted)
        return (free and exact) or (visible and wanted.telling and (free or again))


_COLUMNS = ", ".join(name for name in Turn.__struct_fields__ if name != "variant")
_TURNS = f"""(
    SELECT {_COLUMNS}, CASE WHEN refused THEN '{BASELINE}' ELSE variant END AS variant
    FROM request_log UNION ALL SELECT {_COLUMNS}, variant FROM announced_turns
) AS turns"""


def announce(store: Store, turns: Sequence[Turn]) -> None:
    """Let other replicas find these turns before the journal has brought them to the log."""
    rows = [
        msgspec.structs.asdict(turn) | {"chances": msgspec.json.encode(turn.chances).decode()}
        for turn in turns
    ]
    store.insert("announced_turns", rows)


def expire(store: Store) -> None:
    """A turn stays announced for as long as its replica's journal keeps it from the log."""
    now = time.time()
    store.execute(
        """DELETE FROM announced_turns WHERE created_at < ? AND (
               id IS NULL OR created_at < ?
               OR EXISTS (SELECT 1 FROM request_log r WHERE r.id = announced_turns.id))""",
        [now - ANNOUNCED_SECONDS, now - LONGEST_CONVERSATION],
    )
    store.execute("DELETE FROM claimed_turns WHERE created_at < ?", [now - CLAIMED_SECONDS])


def latest(
    store: Store, link: Literal["reply_id", "conversation"], name: str, route: str, model: str
) -> Turn | None:
    """The latest turn of this name, on this route and model if any was."""
    sql = f"""SELECT * FROM {_TURNS} WHERE {link} = ? AND created_at > ?
              ORDER BY (route = ? AND model = ?) DESC, created_at DESC LIMIT 1"""
    rows = store.query(sql, [name, time.time() - LONGEST_CONVERSATION, route, model])
    return _turn(rows[0]) if rows else None


def match(store: Store, wanted: Wanted, *, claim: bool, sure: bool = False) -> Match | None:
    """With `sure`, only if it is. Once claimed, no replica takes a turn for unclaimed."""
    while (found := _best(store, wanted)) and (found.is_sure(wanted) or not sure):
        if not claim or found.claimed_by is not None:
            return found
        sql = "INSERT INTO claimed_turns VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING id"
        with store.transaction(f"turn {found.turn.id}"):
            if store.query(sql, [found.turn.id, wanted.asked, time.time()]):
                return found
    return None


def answered(store: Store, link: Link, name: str) -> list[Found]:
    """Requests of this name. A turn leaves the announced only for the log, so that is read last."""
    sql = f"""SELECT id, route, key_hash, created_at FROM announced_turns
              WHERE id IS NOT NULL AND ? IN ({"id, reply_id" if link == "id" else link})"""
    announced = [Found(**row) for row in store.query(sql, [name])]
    if link == "conversation":
        return announced + requests.find_conversation(store, name)
    return announced + (requests.find if link == "id" else requests.find_by_client)(store, name)


def _best(store: Store, wanted: Wanted) -> Match | None:
    """The turn that a request follows, by `Match.rank` and then the newest."""
    sql = f"""
        WITH alike AS (
            SELECT * FROM {_TURNS} WHERE left(exchange, {ENDING_CHARS}) = ? AND created_at > ?
            ORDER BY created_at DESC LIMIT {MOST_ALIKE}
        ), matches AS (
            SELECT *, coalesce(
                (SELECT asked FROM claimed_turns c WHERE c.id = alike.id),
                (SELECT min(asked) FROM request_log r WHERE r.follows = alike.id)
            ) AS claimed_by
            FROM alike WHERE starts_with(exchange, ?)
        )
        SELECT * FROM matches
        ORDER BY (exchange = ? AND coalesce(claimed_by = ?, TRUE)) DESC,
                 starts_with(exchange, ?) DESC, claimed_by IS NULL DESC, claimed_by = ? DESC,
                 created_at DESC
        LIMIT 1"""
    exact, visible, least, asked, _ = wanted
    since = time.time() - LONGEST_CONVERSATION
    rows = store.query(sql, [exact[:ENDING_CHARS], since, least, exact, asked, visible, asked])
    return Match(_turn(rows[0]), rows[0]["claimed_by"]) if rows else None


def _turn(row: Row) -> Turn:
    fields = {name: row[name] for name in Turn.__struct_fields__}
    return Turn(**fields | {"chances": msgspec.json.decode(row["chances"] or "null")})
