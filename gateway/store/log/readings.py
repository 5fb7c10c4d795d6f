"""Following a route's log for reactions: how far it has got, and what comes next."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gateway.store.log import texts
from gateway.store.log.counting import BY_PEOPLE, IS_MARK
from gateway.store.log.reactions import SCORER, Kind
from gateway.store.protocol import Store
from policies.rollout.pacing import Pace

REGENERATED_WITHIN = 600
LONGEST_PAUSE = 86_400
"""Seconds, after which a reply is no longer looked for by what follows it."""


class Exam(Struct, frozen=True):
    """How a model did when it was tried as the reader."""

    model: str
    taken_at: float
    flaw: str = ""
    """Why it failed, in words that follow its name."""
    barred: bool = False
    """Its verdicts are noise. One that only finds nothing does no harm, and reads on."""

    def stands_for(self, model: str | None) -> bool:
        """A model that failed has another try after a day."""
        return model == self.model and (not self.flaw or abs(time.time() - self.taken_at) < 86_400)


class ResultKind(Struct):
    """Results of one tool that differ only in their values, and that nothing marks as errors."""

    next_ids: list[str] = []
    """Until it has been read, the latest requests that brought one."""
    refusal: bool | None = None


class Reading(Struct):
    noticed: int = 0
    """The serial number of the last request that was searched for a reaction."""
    settled: int = 0
    """And of the last whose conversation has had its turn to be counted."""
    decides: bool = False
    """Reactions are what the route learns from, so a reply that draws no complaint counts too."""
    chance: float = 1.0
    """The share of conversations that is counted at present."""
    pace: Pace = msgspec.field(default_factory=Pace)
    exam: Exam | None = None
    results: dict[str, ResultKind] = {}
    kinds_read: int = 0

    def trusts(self, model: str | None) -> bool:
        return bool(self.exam and self.exam.stands_for(model) and not self.exam.flaw)

    def bars(self, model: str) -> bool:
        return bool(self.exam and self.exam.stands_for(model) and self.exam.barred)


class Arrival(NamedTuple):
    """A request that is new in the log, without its body."""

    id: str
    created_at: float
    follows: str | None
    shaped: bool
    """It states a schema, or offers tools."""
    unprompted: bool
    opening: str
    """How its query begins."""


class Replied(NamedTuple):
    id: str
    route: str
    created_at: float


class Step(NamedTuple):
    """A whole reply, as far as counting its conversation needs it."""

    id: str
    serial: int
    conversation: str
    created_at: float
    variant: str
    first_turn: bool


def load(store: Store, route: str) -> Reading:
    rows = store.query("SELECT document FROM readings WHERE route = ?", [route])
    return msgspec.json.decode(rows[0]["document"], type=Reading) if rows else Reading()


def save(store: Store, route: str, reading: Reading) -> None:
    sql = """
        INSERT INTO readings SELECT name, CAST(? AS TEXT) FROM routes WHERE name = ?
        ON CONFLICT (route) DO UPDATE SET document = excluded.document"""
    with store.transaction(f"reading:{route}"):
        store.execute(sql, [msgspec.json.encode(reading).decode(), route])


def logged(store: Store, route: str) -> int:
    """The serial number of the route's last request."""
    rows = store.query("SELECT requests FROM routes WHERE name = ?", [route])
    return rows[0]["requests"] if rows else 0


def arrivals(store: Store, route: str, after: int, last: int) -> list[Arrival]:
    sql = """
        SELECT id, created_at, follows, coalesce(signature, '') <> '' AS shaped,
               baseline_hash = ? AS unprompted, left(query, 100) AS opening
        FROM request_log WHERE route = ? AND serial > ? AND serial <= ? ORDER BY serial"""
    return [Arrival(**row) for row in store.query(sql, [texts.digest(""), route, after, last])]


def repeats(store: Store, route: str, after: int, last: int, since: float) -> dict[str, str]:
    """Each of these requests that asks what its asker had just got a whole reply to, with that one.

    A retry after a network error follows a broken reply, began before the reply's end, or bears
    the client's same id.
    """
    asker = "coalesce(nullif(end_user, ''), conversation)"
    earlier = ("id", "asked", "ended", "client_id", "created_at", "latency_ms")
    sql = f"""
        SELECT id, earlier_id FROM (
            SELECT id, serial, asked, client_id, created_at,
                   {", ".join(f"lag({name}) OVER theirs AS earlier_{name}" for name in earlier)}
            FROM request_log WHERE route = ? AND created_at > ? AND {asker} IN (
                SELECT {asker} FROM request_log WHERE route = ? AND serial > ? AND serial <= ?)
            WINDOW theirs AS (PARTITION BY {asker} ORDER BY created_at)
        ) AS turns
        WHERE serial > ? AND serial <= ? AND asked = earlier_asked AND earlier_ended = 'completed'
          AND created_at - earlier_created_at
              BETWEEN coalesce(earlier_latency_ms, 0) / 1000 AND {REGENERATED_WITHIN}
          AND coalesce(client_id <> earlier_client_id, TRUE)"""
    params = [route, since - REGENERATED_WITHIN, route, after, last, after, last]
    return {row["id"]: row["earlier_id"] for row in store.query(sql, params)}


def replies(store: Store, ids: Collection[str], since: float) -> dict[str, Replied]:
    """Those of these requests that got a whole reply, not long before `since` or later."""
    sql = """
        SELECT id, route, created_at FROM request_log
        WHERE ended = 'completed' AND id = ANY(?) AND created_at > ?"""
    rows = store.query(sql, [list(ids), since - LONGEST_PAUSE]) if ids else []
    return {row["id"]: Replied(**row) for row in rows}


def rejected(
    store: Store, retry_id: str, at: float, asked: str, reply: str | None
) -> Replied | None:
    """The latest request of the same client whose query is within `asked`, or that got `reply`."""
    same = "query <> '' AND strpos(?, query) > 0" if reply is None else "trim(reply) = ?"
    sql = f"""
        SELECT id, route, created_at FROM request_log
        WHERE created_at BETWEEN ? AND ? AND id <> ? AND ended = 'completed' AND {same}
          AND key_hash IS NOT DISTINCT FROM (
              SELECT max(key_hash) FROM request_log WHERE id = ? AND created_at = ?)
        ORDER BY created_at DESC LIMIT 1"""
    wanted = asked if reply is None else reply
    rows = store.query(sql, [at - REGENERATED_WITHIN, at, retry_id, wanted, retry_id, at])
    return Replied(**rows[0]) if rows else None


_STEPS = "SELECT id, serial, conversation, created_at, variant, first_turn FROM request_log"


def steps(store: Store, route: str, after: int, last: int) -> list[Step]:
    sql = f"""{_STEPS} WHERE route = ? AND serial > ? AND serial <= ? AND ended = 'completed'
              ORDER BY serial"""
    return [Step(**row) for row in store.query(sql, [route, after, last])]


def conversations(
    store: Store, route: str, names: Collection[str], since: float
) -> dict[str, list[Step]]:
    """Each of these conversations' whole replies on a route, in order."""
    sql = f"""{_STEPS} WHERE route = ? AND conversation = ANY(?) AND created_at > ?
              AND ended = 'completed' AND serial IS NOT NULL ORDER BY created_at, serial"""
    found: dict[str, list[Step]] = {}
    for row in store.query(sql, [route, list(names), since - LONGEST_PAUSE]):
        found.setdefault(row["conversation"], []).append(Step(**row))
    return found


def counted(store: Store, ids: Sequence[str], scorer: str = SCORER) -> dict[str, float | None]:
    """The outcome that reactions have given each of these replies, for those that have one."""
    sql = "SELECT request_id, outcome FROM outcomes WHERE scorer = ? AND request_id = ANY(?)"
    rows = store.query(sql, [scorer, list(ids)]) if ids else []
    return {row["request_id"]: row["outcome"] for row in rows}


def kinds(store: Store, route: str, limit: int) -> set[Kind]:
    """The kinds of a route's latest reactions."""
    sql = "SELECT kind FROM reactions WHERE route = ? ORDER BY created_at DESC LIMIT ?"
    return {row["kind"] for row in store.query(f"SELECT DISTINCT * FROM ({sql}) k", [route, limit])}


def openings(store: Store, route: str) -> list[str]:
    """The queries with which some recent conversations began."""
    sql = """
        SELECT left(query, 4000) AS query FROM request_log
        WHERE route = ? AND first_turn AND follows IS NULL AND query <> ''
        ORDER BY created_at DESC LIMIT 100"""
    return list(dict.fromkeys(row["query"] for row in store.query(sql, [route])))


def scored(
    store: Store, route: str, model: str, outcome: float, limit: int
) -> list[tuple[str, str, float]]:
    """The id, query and time of the latest requests with this outcome by reactions.

    A second try is left out, as its history already holds what was wanted. So is a regenerated
    reply, since nobody said what was.
    """
    sql = f"""
        SELECT id, left(query, 4000) AS query, created_at FROM request_log JOIN (
            SELECT request_id FROM outcomes WHERE route = ? AND scorer = ? AND outcome = ?
            ORDER BY created_at DESC LIMIT ?
        ) AS latest ON request_id = id
        WHERE route = ? AND model = ?
          AND NOT EXISTS (SELECT 1 FROM reactions WHERE next_id = id AND failed)
          AND NOT EXISTS (
              SELECT 1 FROM reactions WHERE reactions.request_id = id AND kind = 'regenerated')
          AND NOT EXISTS (
              SELECT 1 FROM outcomes AS rated WHERE rated.request_id = id AND {BY_PEOPLE}
                AND abs(outcome - ?) > 0.5)
        ORDER BY created_at DESC LIMIT ?"""
    rows = store.query(sql, [route, SCORER, outcome, 4 * limit, route, model, outcome, limit])
    return [(row["id"], row["query"], row["created_at"]) for row in rows]


def share_read(store: Store, route: str, after: int, last: int) -> float:
    """Of the messages that followed the replies with these serial numbers. 1 if there were none."""
    sql = """
        SELECT count(reader) AS heard, count(*) AS messages
        FROM request_log JOIN reactions ON request_id = id AND kind = 'message'
        WHERE request_log.route = ? AND serial > ? AND serial <= ?"""
    [row] = store.query(sql, [route, after, last])
    return float(row["heard"] / row["messages"]) if row["messages"] else 1.0


def counted_at(store: Store, route: str) -> float:
    """When reactions last gave the route an outcome; 0 if never."""
    sql = "SELECT max(created_at) AS latest FROM outcomes WHERE route = ? AND scorer = ?"
    return store.query(sql, [route, SCORER])[0]["latest"] or 0.0


def sources(store: Store, route: str, kinds: Sequence[Kind], after: int) -> tuple[float, int]:
    """Of the replies after a serial number: how many failed by such reactions alone, allowing
    for sampling, and how many people have scored."""
    sql = f"""
        SELECT coalesce(sum(1 / chance) FILTER (WHERE rated.request_id IS NULL), 0) AS failures,
               count(rated.request_id) AS rated
        FROM request_log
        LEFT JOIN reactions ON reactions.request_id = id AND failed AND kind = ANY(?)
        LEFT JOIN (
            SELECT DISTINCT request_id FROM outcomes WHERE route = ? AND ({BY_PEOPLE} OR {IS_MARK})
        ) AS rated ON rated.request_id = id
        WHERE request_log.route = ? AND serial > ?"""
    [row] = store.query(sql, [list(kinds), route, route, after])
    return float(row["failures"]), row["rated"]


def canned(store: Store, route: str, after: int, fewest: int) -> set[str]:
    """The variants that have given one and the same text to this many queries, and no other."""
    sql = """
        SELECT variant FROM request_log
        WHERE route = ? AND serial > ? AND first_turn AND reply <> '' AND ended = 'completed'
        GROUP BY variant HAVING count(DISTINCT query) >= ? AND min(reply) = max(reply)"""
    return {row["variant"] for row in store.query(sql, [route, after, fewest])}


def discard_verdicts(store: Store, route: str, reader: str) -> None:
    """Make the messages that this model read unread again, and take back their outcomes."""
    theirs = "reactions WHERE route = ? AND reader = ?"
    with store.transaction("log"):
        sql = f"""DELETE FROM outcomes
                  WHERE scorer = ? AND request_id IN (SELECT request_id FROM {theirs})"""
        store.execute(sql, [SCORER, route, reader])
        store.execute(
            """UPDATE reactions SET failed = NULL, cause = '', wanted = '', reader = NULL
               WHERE route = ? AND reader = ?""",
            [route, reader],
        )
