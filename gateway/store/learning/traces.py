"""What learning keeps of users' words, outside the log, and taking it out again."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import msgspec

from gateway.store.engines import long_texts
from gateway.store.learning.labelled import ROWS
from gateway.store.protocol import Row, Store

LEARNED = ("experiments", "splits", "tallies", "releases", "replays", "events", "jobs")
"""The tables that have rows for each route and model."""
_LOGGED = ("request_log", "outcomes", "reactions", "readings", "failures", "problems")
_BY_ROUTE = (*LEARNED, *_LOGGED, "imports", "labelled", "sources", "controls")
_HAS_TEXT = long_texts.satisfies("strpos({}, ?) > 0", "texts.text")
_QUERIES = f"(SELECT route, query FROM request_log UNION ALL SELECT route, query FROM {ROWS} given)"


def note_sources(store: Store, route: str, variant: str, queries: Collection[str]) -> None:
    hashes = (hashlib.md5(query.encode(), usedforsecurity=False).hexdigest() for query in queries)
    store.insert("sources", [{"route": route, "variant": variant, "query_hash": h} for h in hashes])


def occurs(store: Store, text: str, hashes: Collection[str]) -> bool:
    """Whether it is within one of these stored texts."""
    sql = f"SELECT 1 FROM texts WHERE hash = ANY(?) AND {_HAS_TEXT} LIMIT 1"
    return bool(store.query(sql, [list(hashes), text, text]))


def still_sent(store: Store, text: str) -> bool:
    """Whether it is within the baseline of any request that is left."""
    sql = f"""
        SELECT 1 FROM texts
        WHERE hash IN (SELECT baseline_hash FROM request_log) AND {_HAS_TEXT} LIMIT 1"""
    return bool(store.query(sql, [text, text]))


def has_files(store: Store, route: str) -> bool:
    return bool(store.query(f"SELECT 1 FROM {ROWS} AS given WHERE route = ? LIMIT 1", [route]))


def baselines(store: Store, route: str, limit: int) -> list[str]:
    """The hashes of a route's distinct baselines, the most used first."""
    sql = """
        SELECT baseline_hash FROM request_log WHERE route = ?
        GROUP BY baseline_hash ORDER BY count(*) DESC, baseline_hash LIMIT ?"""
    return [row["baseline_hash"] for row in store.query(sql, [route, limit])]


def fitted_releases(store: Store, route: str) -> list[int]:
    sql = "SELECT number FROM releases WHERE route = ? AND report IS NOT NULL"
    return [row["number"] for row in store.query(sql, [route])]


def searched_baselines(store: Store, route: str) -> Iterator[tuple[str, str]]:
    """Each search's and comparison's id, and the baseline that its report holds."""
    sql = """
        SELECT id, result FROM jobs
        WHERE route = ? AND kind IN ('budgetapo', 'admit', 'compare') AND result <> 'null'"""
    for row in store.query(sql, [route]):
        yield row["id"], msgspec.json.decode(row["result"]).get("baseline", "")


def delete_report(store: Store, run: str) -> None:
    store.execute("UPDATE jobs SET result = NULL, checkpoint = NULL WHERE id = ?", [run])


def delete_release(store: Store, route: str, number: int) -> None:
    store.execute("DELETE FROM releases WHERE route = ? AND number = ?", [route, number])


def delete_replays(store: Store, route: str, baseline_version: str) -> None:
    sql = "DELETE FROM replays WHERE route = ? AND baseline_version = ?"
    store.execute(sql, [route, baseline_version])


def delete_experiment(store: Store, route: str, model: str) -> None:
    for table in LEARNED:
        store.execute(f"DELETE FROM {table} WHERE route = ? AND model = ?", [route, model])


def delete_route(store: Store, route: str, *, controls: bool) -> None:
    """Its calls stay in the ledger, under no name, as they still count against the cap."""
    store.execute("UPDATE calls SET route = '', run = '' WHERE route = ?", [route])
    for table in (*_BY_ROUTE, "route_sketches"):
        if controls or table != "controls":
            store.execute(f"DELETE FROM {table} WHERE route = ?", [route])
    store.execute("DELETE FROM markings WHERE marked_route = ?", [route])
    store.execute("DELETE FROM routes WHERE name = ?", [route])


def rename_route(store: Store, old: str, new: str) -> None:
    """For a discovered route, whose name ends in a digest and so is in nothing else by chance."""
    store.execute("DELETE FROM route_sketches WHERE route = ?", [old])
    store.execute("UPDATE routes SET name = ? WHERE name = ?", [new, old])
    store.execute("UPDATE markings SET marked_route = ? WHERE marked_route = ?", [new, old])
    for row in store.query("SELECT number, data FROM releases WHERE route = ?", [old]):
        data = bytes(row["data"]).replace(old.encode(), new.encode())
        sql = "UPDATE releases SET data = ? WHERE route = ? AND number = ?"
        store.execute(sql, [data, old, row["number"]])
    within = {
        "experiments": ["document"],
        "events": ["id", "reason"],
        "jobs": ["id", "params", "result", "error"],
        "calls": ["run"],
    }
    for table in (*_BY_ROUTE, "calls", "announced_turns"):
        columns = ["route", *within.get(table, ())]
        changes = ", ".join(f"{column} = replace({column}, ?, ?)" for column in columns)
        store.execute(
            f"UPDATE {table} SET {changes} WHERE route = ?", [old, new] * len(columns) + [old]
        )


def unquote(store: Store, text: str) -> None:
    """Take a message out of the runs and events that repeat it."""
    escaped = msgspec.json.encode(text).decode()[1:-1]
    places = (("jobs", "error", text), ("jobs", "result", escaped), ("events", "reason", text))
    for table, column, quoted in places:
        sql = (
            f"UPDATE {table} SET {column} = replace({column}, ?, '…') WHERE strpos({column}, ?) > 0"
        )
        store.execute(sql, [quoted, quoted])


def prune_examples(store: Store) -> None:
    """A fit's report shows example queries. Keep only those that are still in the store."""

    def stored(quoted: Sequence[str]) -> set[str]:
        sql = f"SELECT DISTINCT query FROM {_QUERIES} AS asked WHERE query = ANY(?)"
        return {row["query"] for row in store.query(sql, [list(quoted)])}

    _prune(store, None, "examples", stored)


def prune_words(store: Store, route: str) -> None:
    """The same for the words that mark its segments. Its history stops quoting edits."""
    sql = """
        UPDATE events SET reason = split_part(reason, chr(10), 1)
        WHERE route = ? AND kind = 'baseline_changed'"""
    store.execute(sql, [route])

    def stored(words: Sequence[str]) -> set[str]:
        sql = f"""
            SELECT 1 FROM {_QUERIES} AS asked
            WHERE route = ? AND strpos(lower(query), ?) > 0 LIMIT 1"""
        return {word for word in words if store.query(sql, [route, word])}

    _prune(store, route, "words", stored)


def _prune(
    store: Store, route: str | None, key: str, stored: Callable[[Sequence[str]], set[str]]
) -> None:
    sql = (
        "SELECT route, number FROM releases WHERE route = coalesce(?, route) AND report IS NOT NULL"
    )
    releases = store.query(sql, [route])
    quoted = {text for row in releases for s in _report(store, row)["segments"] for text in s[key]}
    if not (gone := quoted and quoted - stored(list(quoted))):
        return
    for row in releases:
        report = _report(store, row)
        if any(gone.intersection(segment[key]) for segment in report["segments"]):
            for segment in report["segments"]:
                segment[key] = [text for text in segment[key] if text not in gone]
            store.execute(
                "UPDATE releases SET report = ? WHERE route = ? AND number = ?",
                [msgspec.json.encode(report).decode(), row["route"], row["number"]],
            )


def _report(store: Store, release: Row) -> Any:
    sql = "SELECT report FROM releases WHERE route = ? AND number = ?"
    rows = store.query(sql, [release["route"], release["number"]])
    return msgspec.json.decode(rows[0]["report"]) if rows else {"segments": []}
