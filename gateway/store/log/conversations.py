"""What each conversation drew, for a proxy that didn't serve its earlier turns."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from gateway.store.protocol import Store
from gateway.store.records import Miss
from policies.rollout.split import Arm
from policies.variants.tree import BASELINE

LONGEST_CONVERSATION = 7 * 86400

LAST = "~"
"""Begins the hash of a last exchange, by which a prefaced conversation is followed."""

Link = Literal["conversation", "reply_id", "exchange"]


class Clue(NamedTuple):
    """What ties a request to earlier ones: `values` of the column `link`, the surest first."""

    link: Link
    values: list[str]


class Assigned(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """What a conversation drew when it reached a route and model."""

    route: str
    model: str
    conversation: str
    variant: str = BASELINE
    arm: Arm | None = None
    release: int | None = None
    epoch: int | None = None
    propensity: float = 1.0
    chances: dict[str, float] | None = None
    missed: Miss | None = None
    shots: str | None = None
    prefaced: bool = False
    """It came to us with turns that we never relayed, so its opening doesn't identify it."""

    def holds_for(self, route: str, model: str) -> bool:
        return self.route == route and self.model == model


class Turn(NamedTuple):
    """A turn's assignment, and the names by which the next turn may refer to it."""

    assigned: Assigned
    exchange: str | None
    reply_id: str | None


def announce(store: Store, turns: Sequence[Turn]) -> None:
    """Let other replicas find these turns before the journal has brought them to the log."""
    now = time.time()
    rows = [
        msgspec.structs.asdict(assigned)
        | {"chances": msgspec.json.encode(assigned.chances).decode(), "created_at": now}
        | {"exchange": exchange, "reply_id": reply_id}
        for assigned, exchange, reply_id in turns
    ]
    for row in rows:
        del row["prefaced"]
    store.insert("announced_turns", rows)


def expire(store: Store, age: float) -> None:
    store.execute("DELETE FROM announced_turns WHERE created_at < ?", [time.time() - age])


def latest(store: Store, route: str, model: str, clue: Clue) -> Assigned | None:
    """The assignment of the latest turn that the clue leads to, on this route if any was."""
    link, values = clue
    shared = f"""route, model, conversation, arm, release, epoch, propensity, chances, missed,
                 shots, coalesce(exchange LIKE '{LAST}%', FALSE) AS prefaced, {link} AS link,
                 created_at"""
    sql = f"""
        SELECT {", ".join(Assigned.__struct_fields__)} FROM (
            SELECT {shared}, CASE WHEN refused THEN '{BASELINE}' ELSE variant END AS variant
            FROM request_log
            UNION ALL
            SELECT {shared}, variant FROM announced_turns
        ) AS turns
        WHERE link IN ({", ".join("?" * len(values))}) AND created_at > ?
        ORDER BY link = ? DESC, (route = ? AND model = ?) DESC, created_at DESC LIMIT 1"""
    since = time.time() - LONGEST_CONVERSATION
    rows = store.query(sql, [*values, since, values[0], route, model])
    if not rows:
        return None
    return Assigned(**rows[0] | {"chances": msgspec.json.decode(rows[0]["chances"] or "null")})
