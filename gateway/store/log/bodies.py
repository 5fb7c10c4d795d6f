"""Large bodies, as trees of parts that are each stored once, under their hash.

A leaf holds a message, a tool list or a slice of an attachment. A branch lists other parts, and
stands for them in a row. Where a branch ends depends on its hashes and not on their places, so a
turn shares nearly all of its tree with the turn before, even if the oldest messages were dropped.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence

from gateway.errors import StoreError
from gateway.store.protocol import Row, Store, by_bytes
from gateway.wire import pieces

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

INLINE = 4000
"""A body of up to this many bytes stays whole, in its own row."""
SLICE = 16 << 10
"""DuckDB reads 2,048 values at a time, so the largest value decides how much memory it needs."""
WIDEST = 64
FIRST, LAST = 8, 40
"""The pieces at each end of a body. What lies between them is only messages."""

Part = bytes | list[str]


def split(store: Store, rows: Iterable[Row], inline: int = INLINE) -> None:
    """Replace each large `body` by its `body_hash`. Call it in the log's transaction."""
    parts: dict[str, Part] = {}
    known: dict[bytes, str] = {}
    for row in rows:
        row.setdefault("body_hash", None)
        if len(row["body"] or b"") > inline:
            leaves = [
                known.get(piece) or known.setdefault(piece, _leaf(parts, piece))
                for piece in pieces.by_message(row["body"])
            ]
            row["size"] = row.get("size") or len(row["body"])
            row["body"], row["body_hash"] = None, _branch(parts, leaves)
    while parts := _missing(store, parts):
        parts = _save(store, parts)


def joined(store: Store, hashes: Sequence[str]) -> dict[str, bytes]:
    """The body that each hash stands for."""
    branches: dict[str, list[str]] = {}
    leaves, wanted = set[str](), set(hashes)
    while wanted:
        branches |= (level := _children(store, wanted))
        leaves |= wanted - level.keys()
        wanted = {child for each in level.values() for child in each} - leaves - branches.keys()
    rows = leaves and store.query("SELECT hash, data FROM parts_with(?)", [list(leaves)])
    data = {row["hash"]: zstd.decompress(row["data"]) for row in rows or ()}
    if len(data) < len(leaves):
        raise StoreError("a request was deleted while it was being read")

    def walk(key: str) -> Iterator[bytes]:
        if key in data:
            yield data[key]
        for child in branches.get(key, ()):
            yield from walk(child)

    return {key: b"".join(walk(key)) for key in hashes}


def ends(store: Store, hashes: Sequence[str]) -> dict[str, bytes]:
    """The same, without the middle of a long conversation. Each is still a valid body."""
    kept, branches = {key: [key] for key in hashes}, dict[str, list[str]]()
    while wanted := {key for row in kept.values() for key in row} - branches.keys():
        branches |= {key: [key] for key in wanted}
        # A large message has children too, which only make sense together.
        branches |= {k: row for k, row in _children(store, wanted).items() if _list({}, row) == k}
        while kept != (deeper := {root: _expanded(row, branches) for root, row in kept.items()}):
            kept = deeper
    data = joined(store, list({key for row in kept.values() for key in row}))
    return {root: b"".join(data[key] for key in row) for root, row in kept.items()}


def _expanded(row: list[str], branches: dict[str, list[str]]) -> list[str]:
    row = [child for key in row for child in branches.get(key, [key])]
    return row[:FIRST] + row[max(FIRST, len(row) - LAST) :]


def _children(store: Store, hashes: Iterable[str]) -> dict[str, list[str]]:
    sql = "SELECT hash, children FROM parts WHERE hash = ANY(?) AND children IS NOT NULL"
    return {row["hash"]: row["children"].split() for row in store.query(sql, [list(hashes)])}


def sweep(store: Store) -> None:
    """Delete the parts that no request leads to. Call it in the log's transaction."""
    store.execute(
        """DELETE FROM parts WHERE hash IN (
               WITH RECURSIVE used(hash) AS (
                   SELECT body_hash FROM request_log WHERE body_hash IS NOT NULL
                   UNION SELECT unnest(string_to_array(children, ' '))
                   FROM parts JOIN used USING (hash) WHERE children IS NOT NULL
               ) SELECT hash FROM parts EXCEPT SELECT hash FROM used)"""
    )


def _leaf(parts: dict[str, Part], data: bytes) -> str:
    key = hashlib.blake2b(data, digest_size=16).hexdigest()
    parts[key] = data
    return key


def _branch(parts: dict[str, Part], hashes: list[str]) -> str:
    """The root over these parts. A branch ends at about every eighth hash."""
    while len(hashes) > 1:
        groups: list[list[str]] = [[]]
        for key in hashes:
            groups[-1].append(key)
            if (key < "2" and len(groups[-1]) > 1) or len(groups[-1]) == WIDEST:
                groups.append([])
        hashes = [_list(parts, group) if len(group) > 1 else group[0] for group in groups if group]
    return hashes[0]


def _list(parts: dict[str, Part], children: list[str]) -> str:
    key = hashlib.blake2b("".join(children).encode(), digest_size=16, person=b"branch").hexdigest()
    parts[key] = children
    return key


def _missing(store: Store, parts: dict[str, Part]) -> dict[str, Part]:
    sql = "SELECT hash FROM parts WHERE hash = ANY(SELECT unnest(string_to_array(?, ' ')))"
    for row in store.query(sql, [" ".join(parts)]) if parts else ():
        parts.pop(row["hash"], None)
    return parts


def _save(store: Store, parts: dict[str, Part]) -> dict[str, Part]:
    """Store new parts. One that is too large becomes a branch, whose own parts are returned."""
    inner: dict[str, Part] = {}

    def row(key: str, part: Part) -> Row:
        if isinstance(part, bytes) and len(part) > SLICE:
            stretches = filter(None, pieces.by_attachment(part))
            part = [_branch(inner, [_leaf(inner, s) for s in _slices(each)]) for each in stretches]
        if isinstance(part, list):
            return {"hash": key, "children": " ".join(part), "data": None}
        return {"hash": key, "children": None, "data": zstd.compress(part, 1)}

    for rows in by_bytes(row(key, part) for key, part in parts.items()):
        store.insert("parts", rows)
    return inner


def _slices(data: bytes) -> Iterator[bytes]:
    return (data[start : start + SLICE] for start in range(0, len(data), SLICE))
