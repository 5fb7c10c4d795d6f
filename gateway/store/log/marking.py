"""A mark is a built-in scorer's outcome against a reference. This says which scorer marks a route.

Where its settings name none, one is picked from its first references and replies, and then kept.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gateway.config import PICKED, Config
from gateway.store.learning.labelled import ROWS
from gateway.store.log import requests
from gateway.store.log.outcomes import REFERENCES
from gateway.store.protocol import Store
from gateway.store.records import Request
from gateway.wire import answer
from gateway.wire.document import loosely
from reward.picking import labels, pick
from reward.scorers import REFERENCE_SCORERS, choice, version

ENOUGH_TO_SETTLE = 30
PICKED_FROM = 200
LABELS_FROM = 1000


class Marking(NamedTuple):
    scorer: str
    why: str | None = None
    """Why it was picked; None if the route's settings name it."""
    settled: bool = True


def is_picked(config: Config, route: str) -> bool:
    """A reference outranks the judge, so a route that has only a judge needs a scorer for it."""
    return config.score(route) in (PICKED, "judge")


def in_use(store: Store, route: str) -> Marking | None:
    """What the route's marks were made with, unless that scorer has since been revised."""
    for row in store.query("SELECT * FROM markings WHERE marked_route = ?", [route]):
        if row["marked_by"] == version(name := row["marked_by"].partition(":")[0]):
            return Marking(name, row["why"], row["settled"])
    return None


def due(store: Store, config: Config, route: str) -> Marking | None:
    """What they should be made with. None if it has no references, or a scorer of its own."""
    if not is_picked(config, route):
        named = config.score(route)
        return Marking(named) if isinstance(named, str) and named in REFERENCE_SCORERS else None
    if (kept := in_use(store, route)) and kept.why and kept.settled:
        return kept
    given = referenced(store, route, PICKED_FROM)
    pairs = [(given[each.id], each) for each in requests.each(store, list(given))]
    replies = [compared(each, each.reply, each.tool_calls, reference) for reference, each in pairs]
    references = [reference for reference, _ in pairs] + _in_files(store, route, PICKED_FROM)
    if not references:
        return None
    return Marking(*pick(references, replies), settled=len(references) >= ENOUGH_TO_SETTLE)


def labels_of(store: Store, route: str, scorer: str) -> tuple[str, ...]:
    """The answers that its references choose among, if the scorer goes by them."""
    if scorer != choice.__name__:
        return ()
    sql = """
        SELECT reference FROM feedback JOIN request_log ON request_log.id = request_id
        WHERE route = ? AND reference IS NOT NULL ORDER BY feedback.created_at DESC LIMIT ?"""
    given = [row["reference"] for row in store.query(sql, [route, LABELS_FROM])]
    return labels(given + _in_files(store, route, LABELS_FROM))


def _in_files(store: Store, route: str, limit: int) -> list[str]:
    sql = f"""
        SELECT reference FROM {ROWS} AS given WHERE route = ? AND reference IS NOT NULL
        ORDER BY id LIMIT ?"""
    return [row["reference"] for row in store.query(sql, [route, limit])]


def save(store: Store, route: str, marking: Marking) -> None:
    sql = """
        INSERT INTO markings VALUES (?, ?, ?, ?) ON CONFLICT (marked_route) DO UPDATE
        SET marked_by = excluded.marked_by, why = excluded.why, settled = excluded.settled"""
    store.execute(sql, [route, version(marking.scorer), marking.why, marking.settled])


def referenced(store: Store, route: str, limit: int) -> dict[str, str]:
    """The latest references that the route's whole replies were given, by request."""
    sql = f"""
        SELECT id, reference FROM ({REFERENCES}) AS given JOIN request_log ON id = request_id
        WHERE route = ? AND ended = 'completed' ORDER BY given.created_at DESC LIMIT ?"""
    return {row["id"]: row["reference"] for row in store.query(sql, [route, limit])}


def all_referenced(store: Store, route: str, size: int) -> Iterator[Sequence[str]]:
    """All of the route's replies that have a reference, in batches."""
    sql = """
        SELECT DISTINCT r.id FROM request_log AS r JOIN feedback ON r.id = request_id
        WHERE route = ? AND reference IS NOT NULL"""
    ids = [row["id"] for row in store.query(sql, [route])]
    return (ids[start : start + size] for start in range(0, len(ids), size))


def compared(request: Request, reply: str, tool_calls: str | None, reference: str) -> str:
    """The answer in a reply to this request, whether its own or a replay's."""
    body = found if isinstance(found := loosely(request.body), dict) else {}
    return answer.to_compare(body, answer.text_of(request.wire, body, reply), tool_calls, reference)
