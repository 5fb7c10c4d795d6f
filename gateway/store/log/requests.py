"""The log of requests: adding to it, and finding rows again."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from gateway.store.log import bodies, texts, tool_text
from gateway.store.protocol import Row, Store, by_bytes
from gateway.store.records import Request
from gateway.wire.formats import FORMATS, read_request

RECENT_SECONDS = 120
"""Most lookups are for a reply just sent. DuckDB skips older rows by their time, with no index."""
TOOL_SECONDS = 3600
"""The longest that a client is expected to take over a tool call."""

_PAGE = 250
_HELD = ("baseline_hash", "prompt_hash", "tools", "signature")


class Found(Struct, frozen=True):
    id: str
    route: str
    key_hash: str | None
    created_at: float = 0.0


def add(store: Store, requests: Sequence[Request]) -> None:
    """Log requests and count them on their routes. The proxy's rows get here by the journal."""
    prompts = {request.prompt for request in requests if request.prompt is not None}
    with store.transaction("log"):
        hashes = texts.save(store, prompts | {request.baseline for request in requests})
        rows = [_row(request, hashes) for request in requests]
        _inherit(store, rows)
        _number(store, rows)
        bodies.split(store, rows)
        store.insert("request_log", rows)
        _count(store, requests)


def load(store: Store, ids: Sequence[str]) -> list[Request]:
    """The requests that exist, in the order of `ids`. For more than a few, use `each`."""
    return list(each(store, ids))


def each(
    store: Store, ids: Sequence[str], *, whole: bool = True, ends: bool = False, since: float = 0
) -> Iterator[Request]:
    """The same, with a batch of bodies in memory at a time. Unless `whole`, with no large one.

    With `ends`, a body lacks the middle of a long conversation. Knowing that none is older than
    `since` spares DuckDB a scan of the whole log.
    """
    for batch in by_bytes(_rows(store, ids, since), extra="size"):
        hashes = [row["body_hash"] for row in batch if whole and row["body_hash"]]
        large = (bodies.ends if ends else bodies.joined)(store, hashes)
        for row in batch:
            yield _request(row | {"body": large.get(row["body_hash"], row["body"])})


def find(store: Store, id: str) -> list[Found]:
    """The request with this id, else up to two whose replies have it."""
    select = "SELECT id, route, key_hash, created_at FROM request_log WHERE "
    rows = (
        store.query(select + "id = ? AND created_at > ?", [id, time.time() - RECENT_SECONDS])
        or store.query(select + "reply_id = ? LIMIT 2", [id])
        or store.query(select + "id = ?", [id])
    )
    return [Found(**row) for row in rows]


def find_by_client(store: Store, client_id: str) -> list[Found]:
    """Each route's last request with this `x-client-request-id`, the latest last."""
    sql = """
        SELECT * FROM (
            SELECT DISTINCT ON (route) id, route, key_hash, created_at FROM request_log
            WHERE client_id = ? ORDER BY route, created_at DESC
        ) AS latest ORDER BY created_at"""
    return [Found(**row) for row in store.query(sql, [client_id])]


def find_conversation(store: Store, conversation: str) -> list[Found]:
    """The conversation's first request, in a list that is empty if there is none."""
    rows = store.query(
        """SELECT id, route, key_hash FROM request_log
           WHERE conversation = ? ORDER BY created_at LIMIT 1""",
        [conversation],
    )
    return [Found(**row) for row in rows]


def _rows(store: Store, ids: Sequence[str], since: float) -> Iterator[Row]:
    sql = f"""
        SELECT r.*, baseline.text AS baseline, prompt.text AS prompt FROM request_log r
        LEFT JOIN texts baseline ON baseline.hash = r.baseline_hash
        LEFT JOIN texts prompt ON prompt.hash = r.prompt_hash AND prompt.hash <> r.baseline_hash
        WHERE r.id = ANY(?) {"AND r.created_at >= ?" if since else ""}"""
    for start in range(0, len(ids), _PAGE):
        page = list(ids[start : start + _PAGE])
        found = {row["id"]: row for row in store.query(sql, [page, since] if since else [page])}
        yield from (found[id] for id in page if id in found)


def _inherit(store: Store, rows: list[Row]) -> None:
    """A turn that the provider adds to a conversation lacks what it shares with the one before."""
    lacking = {row["id"]: columns for row in rows if (columns := _lacking(row))}
    if not lacking:
        return
    conversations = {row["conversation"] for row in rows if row["id"] in lacking}
    earlier = store.query(
        f"""SELECT DISTINCT ON (conversation) conversation, query, {", ".join(_HELD)}
            FROM request_log WHERE conversation = ANY(?) AND created_at > ?
            ORDER BY conversation, created_at DESC""",
        [list(conversations), rows[0]["created_at"] - TOOL_SECONDS],
    )
    last = {row["conversation"]: row for row in earlier}
    for row in rows:
        if before := last.get(row["conversation"]):
            row.update({column: before[column] for column in lacking.get(row["id"], ())})
        last[row["conversation"]] = row


def _number(store: Store, rows: list[Row]) -> None:
    """Count each route's rows as they arrive, so that a reader of the log misses no late one."""
    sql = "SELECT name, requests FROM routes WHERE name = ANY(?)"
    known = store.query(sql, [list({row["route"] for row in rows})]) if rows else []
    counts = Counter({row["name"]: row["requests"] for row in known})
    for row in rows:
        counts[row["route"]] += 1
        row["serial"] = counts[row["route"]]


def _lacking(row: Row) -> tuple[str, ...]:
    """A tool's result comes with no query, and a turn of a thread with no prompt or tools."""
    wire, body = FORMATS[row["wire"]], row["body"]
    held = bool(body and wire.held and row["follows"] and not row["signature"])
    held = held and read_request(wire.name, body).parsed.prompt_is_held
    asks_nothing = body and not row["query"] and (wire.stateful or held)
    return (*(_HELD if held else ()), *(["query"] if asks_nothing else ()))


def _row(request: Request, hashes: dict[str, str]) -> Row:
    row = msgspec.structs.asdict(request)
    baseline, prompt = row.pop("baseline"), row.pop("prompt")
    row["baseline_hash"] = hashes[baseline]
    row["prompt_hash"] = hashes[baseline if prompt is None else prompt]
    row["body"], row["tool_text"] = request.body or None, tool_text.of(request)
    if request.chances is not None:
        row["chances"] = msgspec.json.encode(request.chances).decode()
    return row


def _request(row: Row) -> Request:
    """A column that is newer than its row is null there, and the field takes its default."""
    fields = {name: row[name] for name in Request.__struct_fields__ if row[name] is not None}
    fields.update(body=row["body"] or b"", baseline=row["baseline"] or "", chances=_chances(row))
    return Request(**fields)


def _chances(row: Row) -> dict[str, float] | None:
    return msgspec.json.decode(row["chances"], type=dict[str, float]) if row["chances"] else None


def _count(store: Store, requests: Sequence[Request]) -> None:
    counts = Counter(request.route for request in requests)
    tools = {request.route for request in requests if request.tools}
    last = {request.route: request.created_at for request in requests}
    first = {request.route: request.created_at for request in reversed(requests)}
    now = time.time()
    rows = [(name, first[name], last[name], now, n, name in tools) for name, n in counts.items()]
    if rows:
        store.execute(
            f"""INSERT INTO routes (name, created_at, last_seen, logged_at, requests, tools)
                VALUES {", ".join(["(?, ?, ?, ?, ?, ?)"] * len(rows))}
                ON CONFLICT (name) DO UPDATE SET
                    last_seen = greatest(routes.last_seen, excluded.last_seen),
                    logged_at = excluded.logged_at,
                    requests = routes.requests + excluded.requests,
                    tools = routes.tools OR excluded.tools""",
            [value for row in rows for value in row],
        )
