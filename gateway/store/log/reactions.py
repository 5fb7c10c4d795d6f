"""Reactions: what the log shows came after a reply. A reply has one at most, and silence none."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.store.protocol import Store

Kind = Literal["validator", "schema", "regenerated", "tool", "message"]
"""Only a `message`, which is the user's next one, takes a model to read."""
Voice = Literal["application", "tool", "user"]
"""Whose words a reaction holds. Only the application's are trusted."""

SCORER = "reaction:live"
"""The name under which a live reply's outcome is stored."""
LONGEST_TEXT = 4000


class Reaction(Struct, frozen=True):
    request_id: str
    """The request whose reply drew it. `route` and `created_at` are that request's too."""
    route: str
    created_at: float
    kind: Kind
    voice: Voice
    next_id: str | None = None
    """The request that it came in."""
    said: str = ""
    """Its own words: the user's message, or the validator's complaint."""
    failed: bool | None = True
    """None for a message that hasn't been read, or of which the reader made nothing."""
    cause: str = ""
    """Why the reply failed, where anything says so."""
    wanted: str = ""
    """What would have done instead, where that is known."""
    chance: float = 1.0
    """The chance that it had of being read. A count weighs it by the inverse."""
    reader: str | None = None
    """The model that read it."""
    tools: str = ""
    """Those that could do what a failed call was for, separated by spaces."""


def save(store: Store, found: Iterable[Reaction]) -> None:
    """Record reactions, each in place of any that its reply had, unless a request was erased."""
    latest = {each.request_id: each for each in found}
    if not latest:
        return
    named = {id for each in latest.values() for id in (each.request_id, each.next_id) if id}
    since = min(each.created_at for each in latest.values())
    with store.transaction("log"):
        sql = "SELECT id FROM request_log WHERE id = ANY(?) AND created_at >= ?"
        left = {None, *(row["id"] for row in store.query(sql, [list(named), since]))}
        store.execute("DELETE FROM reactions WHERE request_id = ANY(?)", [list(latest)])
        cleared = [id for id, each in latest.items() if each.kind == "tool" and not each.failed]
        if cleared:
            sql = "DELETE FROM outcomes WHERE scorer = ? AND outcome = 0 AND request_id = ANY(?)"
            store.execute(sql, [SCORER, cleared])
        kept = (each for each in latest.values() if {each.request_id, each.next_id} <= left)
        store.insert("reactions", [msgspec.structs.asdict(each) for each in kept])


def load(store: Store, ids: Sequence[str]) -> dict[str, Reaction]:
    """The reaction to each of these requests' replies, for those that drew one."""
    found = _select(store, "request_id = ANY(?)", [list(ids)]) if ids else []
    return {each.request_id: each for each in found}


def repairs(store: Store, ids: Sequence[str]) -> set[str]:
    """Those of these requests that came with a complaint: second tries, and not fresh queries."""
    sql = "SELECT next_id FROM reactions WHERE failed AND next_id = ANY(?)"
    return {row["next_id"] for row in store.query(sql, [list(ids)])}


def latest(store: Store, route: str, limit: int, *, failed: bool | None = None) -> list[Reaction]:
    """A route's newest reactions that have a verdict, or that have this one."""
    verdicts = [True, False] if failed is None else [failed]
    where = "route = ? AND failed = ANY(?) ORDER BY created_at DESC LIMIT ?"
    return _select(store, where, [route, verdicts, limit])


def read_by(store: Store, route: str, model: str, limit: int) -> list[Reaction]:
    """The newest messages that a model was given to read."""
    where = "route = ? AND reader = ? ORDER BY created_at DESC LIMIT ?"
    return _select(store, where, [route, model, limit])


def has_heard(store: Store, route: str, model: str) -> bool:
    """Whether a model has found a complaint in any of the route's messages."""
    sql = "SELECT 1 FROM reactions WHERE route = ? AND reader = ? AND failed LIMIT 1"
    return bool(store.query(sql, [route, model]))


def accepted(store: Store, route: str, limit: int) -> list[Reaction]:
    """The newest validators' complaints after which a retry passed."""
    where = "route = ? AND kind = 'validator' AND wanted <> '' ORDER BY created_at DESC LIMIT ?"
    return _select(store, where, [route, limit])


def erase(store: Store, ids: Sequence[str]) -> None:
    """Delete the reactions to these requests and in them, with whatever may quote the latter."""
    quoting = "SELECT request_id FROM reactions WHERE next_id = ANY(?)"
    store.execute(f"DELETE FROM replays WHERE case_id IN ({quoting})", [list(ids)])
    sql = f"DELETE FROM outcomes WHERE scorer = ? AND request_id IN ({quoting})"
    store.execute(sql, [SCORER, list(ids)])
    sql = "DELETE FROM reactions WHERE request_id = ANY(?) OR next_id = ANY(?)"
    store.execute(sql, [list(ids)] * 2)


def _select(store: Store, where: str, params: Sequence[object]) -> list[Reaction]:
    rows = store.query(f"SELECT * FROM reactions WHERE {where}", params)
    return [Reaction(**row) for row in rows]
