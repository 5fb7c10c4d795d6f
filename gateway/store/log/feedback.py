"""Feedback, and its settling into outcomes once the reply that it speaks of is in the log."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Literal

import msgspec

from gateway.config import Config
from gateway.store.log import marking, requests
from gateway.store.log.counting import BY_PEOPLE, IS_CHECK, IS_MARK, IS_REACTION, PEOPLE
from gateway.store.log.marking import Marking
from gateway.store.log.requests import RECENT_SECONDS
from gateway.store.protocol import Row, Store
from gateway.store.records import Feedback, Request
from reward.scorers import REFERENCE_SCORERS, mark, version

BATCH = 2000
STRAGGLERS_SECONDS = 3.0
PATIENCE_SECONDS = 7 * 86400
"""How long feedback waits for a row, which may be in the journal of a replica that is down."""


def add(store: Store, config: Config, feedback: Sequence[Feedback]) -> None:
    receive(store, feedback)
    settle(store, config)


def receive(store: Store, feedback: Sequence[Feedback]) -> None:
    with store.transaction("log"):
        store.insert("feedback", [msgspec.structs.asdict(item) for item in feedback])
        store.insert("unsettled", [{"id": item.id, "retry_at": 0.0} for item in feedback])


def settle(store: Store, config: Config, now: float | None = None) -> None:
    """Bring outcomes up to date with all the feedback whose reply can be found."""
    now = now or time.time()
    while due := store.query("SELECT id FROM unsettled WHERE retry_at <= ? LIMIT ?", [now, BATCH]):
        ids = [row["id"] for row in due]
        with store.transaction("log"):
            waiting = store.query("SELECT * FROM feedback WHERE id = ANY(?)", [ids])
            replies = _replies(store, waiting, now)
            _attach(store, config, waiting, replies)
            named = {reply["id"]: reply for reply in replies.values()}
            corrected = {
                replies[item["id"]]["id"]
                for item in waiting
                if item["reference"] is not None and item["id"] in replies
            }
            for route in {named[id]["route"] for id in corrected}:
                marker(store, config, route)
            _rescore(store, config, named | _openings(store, waiting), corrected)
            store.execute("DELETE FROM unsettled WHERE id = ANY(?)", [ids])
            _postpone(store, [item for item in waiting if _early(item, replies, now)], now)


def take_back(store: Store, config: Config, request_id: str, feedback_id: str) -> bool:
    """Remove one piece of feedback, and whatever was scored against its reference."""
    with store.transaction("log"):
        sql = "DELETE FROM feedback WHERE id = ? AND request_id = ? RETURNING *"
        if not (gone := store.query(sql, [feedback_id, request_id])):
            return False
        if corrected := gone[0]["reference"] is not None:
            store.execute("DELETE FROM replays WHERE case_id = ?", [request_id])
        replies = {row["id"]: row for row in _logged(store, "id", [request_id])}
        _rescore(store, config, replies | _openings(store, gone), replies if corrected else ())
    return True


def marker(store: Store, config: Config, route: str) -> Marking | None:
    """The built-in scorer for the route's references. A new one marks them all again.

    So does one that has just been settled, since more of the route's labels are known by then.
    """
    if (before := marking.in_use(store, route)) == (due := marking.due(store, config, route)):
        return due
    if due:
        with store.transaction("log"):
            marking.save(store, route, due)
            changed = not before or (before.scorer, before.settled) != (due.scorer, due.settled)
            for ids in marking.all_referenced(store, route, BATCH) if changed else ():
                _rescore(store, config, {row["id"]: row for row in _logged(store, "id", ids)}, ())
    return due


def _early(item: Row, replies: Collection[str], now: float) -> bool:
    """A conversation's last turns may be in another worker's journal when its score arrives."""
    running = item["conversation"] is not None and now < item["created_at"] + STRAGGLERS_SECONDS
    return running or item["id"] not in replies


def _openings(store: Store, feedback: list[Row]) -> dict[str, Row]:
    """For each conversation that it names, the first request on each route and model."""
    if not (conversations := {item["conversation"] for item in feedback} - {None}):
        return {}
    sql = """
        SELECT DISTINCT ON (conversation, route, model) id, conversation, route, created_at
        FROM request_log WHERE conversation = ANY(?)
        ORDER BY conversation, route, model, created_at"""
    return {row["id"]: row for row in store.query(sql, [list(conversations)])}


def _replies(store: Store, waiting: list[Row], now: float) -> dict[str, Row]:
    """The logged reply that each piece of feedback is about, by the feedback's id."""
    names = {item["request_id"] for item in waiting} - {None}
    named = {row["id"]: row for row in _logged(store, "id", names, now - RECENT_SECONDS)}
    named |= {row["id"]: row for row in _logged(store, "id", names - named.keys())}
    named |= {row["reply_id"]: row for row in _logged(store, "reply_id", names - named.keys())}
    named |= {row["client_id"]: row for row in _logged(store, "client_id", names - named.keys())}
    conversations = {item["conversation"] for item in waiting if not item["request_id"]}
    first = {row["conversation"]: row for row in _logged(store, "conversation", conversations)}
    return {
        item["id"]: reply
        for item in waiting
        if (reply := named.get(item["request_id"]) or first.get(item["conversation"]))
    }


def _logged(
    store: Store,
    column: Literal["id", "reply_id", "client_id", "conversation"],
    keys: Collection[str],
    since: float = 0.0,
) -> list[Row]:
    """For each key its earliest request, or the latest for a client's id.

    A reply id that several share names none of them.
    """
    if not keys:
        return []
    rows = store.query(
        f"""SELECT DISTINCT ON ({column}) id, reply_id, client_id, conversation, route,
                   created_at, count(*) OVER (PARTITION BY {column}) AS sharing
            FROM request_log WHERE {column} = ANY(?) AND created_at > ?
            ORDER BY {column}, created_at {"DESC" if column == "client_id" else ""}""",
        [list(keys), since],
    )
    return [row for row in rows if column != "reply_id" or row["sharing"] == 1]


def _attach(store: Store, config: Config, waiting: list[Row], replies: dict[str, Row]) -> None:
    """Name each reply by Causeway's id, and drop the text where its route stores none."""
    changed = []
    for item in waiting:
        if reply := replies.get(item["id"]):
            attached = item | {"request_id": reply["id"]}
            if not config.route(reply["route"]).store_text:
                attached |= {"reference": None, "comment": None}
            if attached != item:
                changed.append(attached)
    if changed:
        store.execute("DELETE FROM feedback WHERE id = ANY(?)", [[item["id"] for item in changed]])
        store.insert("feedback", changed)


def _rescore(
    store: Store, config: Config, replies: dict[str, Row], corrected: Collection[str]
) -> None:
    """Work out the replies' outcomes afresh from all their feedback, whatever order it came in.

    The `corrected` have another reference than before, so whatever was scored against that goes.
    """
    if not replies:
        return
    history = defaultdict(list)
    for item in store.query(
        "SELECT * FROM feedback WHERE request_id = ANY(?) ORDER BY created_at, id", [list(replies)]
    ):
        history[item["request_id"]].append(item)
    sql = "SELECT * FROM feedback WHERE conversation = ANY(?) ORDER BY created_at, id"
    on_the_whole = store.query(sql, [list({reply["conversation"] for reply in replies.values()})])
    by_conversation = defaultdict(list)
    for item in on_the_whole:
        by_conversation[item["conversation"]].append(item)
    for id, opening in _openings(store, on_the_whole).items():
        history[id] += by_conversation[opening["conversation"]]
    references = {
        id: item["reference"]
        for id, items in history.items()
        for item in items
        if item["reference"] is not None and id in replies
    }
    blind = f"{IS_CHECK} OR {IS_REACTION} OR scorer LIKE 'judge:%'"
    store.execute(
        f"""DELETE FROM outcomes WHERE request_id = ANY(?)
           AND ({BY_PEOPLE} OR {IS_MARK} OR request_id = ANY(?) AND NOT ({blind}))""",
        [list(replies), list(corrected)],
    )
    marks = _marks(store, config, replies, references)
    ratings = [_rating(reply, history[id], marks.get(id)) for id, reply in replies.items()]
    store.insert("outcomes", [*marks.values(), *filter(None, ratings)])
    _mark_replays(store, {id: references[id] for id in corrected if id in references})


def _rating(reply: Row, history: list[Row], mark: Row | None) -> Row | None:
    """The latest score, unless a reference has come since that says the opposite.

    A conversation's score is kept on its first reply in each route, and outranks that reply's own.
    """
    on_the_whole = [item for item in history if item["conversation"] is not None]
    marked = None
    for item in reversed([*history, *on_the_whole]):
        if (score := item["score"]) is not None:
            rating = _outcome(reply, PEOPLE, score, item["conversation"] is not None)
            return None if marked == (0 if score >= 0.5 else 1) else rating
        if item["reference"] is not None and mark:
            marked = mark["outcome"]
    return None


def _marks(
    store: Store, config: Config, replies: dict[str, Row], references: dict[str, str]
) -> dict[str, Row]:
    """Each whole reply against its reference. Scorers that cost anything are the learner's."""
    if not references:
        return {}
    routes = {replies[id]["route"] for id in references}
    markings = {route: marking.due(store, config, route) for route in routes}
    since = min(replies[id]["created_at"] for id in references)
    marks, marked = {}, _marking(store)
    for each in requests.each(store, list(references), since=since):
        if each.ended == "completed" and (by := markings[each.route]):
            outcome = marked(by.scorer, each, each.reply, each.tool_calls, references[each.id])
            marks[each.id] = _outcome(replies[each.id], version(by.scorer), outcome)
    return marks


def _marking(store: Store) -> Callable[[str, Request, str, str | None, str], float]:
    """What marks a batch of replies, and looks up each route's labels only once."""
    labels = functools.cache(functools.partial(marking.labels_of, store))

    def marked(scorer: str, request: Request, reply: str, calls: str | None, right: str) -> float:
        given = marking.compared(request, reply, calls, right)
        return mark(scorer, given, right, labels(request.route, scorer))

    return marked


def _outcome(reply: Row, scorer: str, outcome: float, whole: bool = False) -> Row:
    return {
        "request_id": reply["id"],
        "scorer": scorer,
        "route": reply["route"],
        "created_at": time.time(),
        "outcome": outcome,
        "whole": whole,
    }


def _mark_replays(store: Store, references: dict[str, str]) -> None:
    """Replays that were scored against a reference follow it when it is corrected."""
    if not references:
        return
    scorers = {version(name): name for name in REFERENCE_SCORERS}
    replays, marked = defaultdict(list), _marking(store)
    for replay in store.query(
        """SELECT id, case_id, scorer, reply, tool_calls, outcome FROM replays
           WHERE case_id = ANY(?) AND scorer = ANY(?) AND reply IS NOT NULL""",
        [list(references), list(scorers)],
    ):
        replays[replay["case_id"]].append(replay)
    for request in requests.each(store, list(replays)) if replays else ():
        for replay in replays[request.id]:
            said = replay["reply"], replay["tool_calls"]
            now = marked(scorers[replay["scorer"]], request, *said, references[request.id])
            if now != replay["outcome"]:
                store.execute("UPDATE replays SET outcome = ? WHERE id = ?", [now, replay["id"]])


def _postpone(store: Store, early: list[Row], now: float) -> None:
    """Try again after a quarter of the time already waited, and at least every ten minutes."""
    retries = [
        {"id": item["id"], "retry_at": now + min(max(waited / 4, 0.01), 600)}
        for item in early
        if (waited := now - item["created_at"]) < PATIENCE_SECONDS
    ]
    store.insert("unsettled", retries)
