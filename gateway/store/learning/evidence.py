"""What is known of each scored reply, for the writer to learn from and for the checks on it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import asdict

from gateway.store.learning import problems
from gateway.store.learning.experiments import Experiment
from gateway.store.learning.labelled import ROWS
from gateway.store.learning.replays import Replay
from gateway.store.log import reactions
from gateway.store.log.counting import COUNTS, LEADER_FIRST, REACTION, is_opinion
from gateway.store.protocol import Row, Store
from gateway.wire.reply import logged_calls
from policies.budgetapo import Trial
from policies.variants.checks import Remarks
from policies.variants.evidence import LONGEST_PART
from reward.triplets import MAX_QUERY_CHARS

LATEST = 300
"""The replies of one variant that evidence is chosen from."""

_READ = 4 * LONGEST_PART


class Said(NamedTuple):
    """The latest reference and comment on a reply, and the fields of its `Trial` to trust."""

    reference: str = ""
    comment: str = ""
    trusted: frozenset[str] = frozenset({"reference"})


def of_replays(store: Store, replays: Sequence[Replay]) -> dict[str, Trial]:
    """Each replay with what was said of its request, by case."""
    said = words(store, [each.case_id for each in replays])
    # In hindsight, a reply that fails a free check never reaches the reader.
    unread = _by_application(store, list(said)) | {r.case_id for r in replays if r.faulty}
    trials = {
        r.case_id: _trial(
            asdict(r), list(r.criteria), said[r.case_id], _scorers([r.scorer], r.case_id in unread)
        )
        for r in replays
    }
    return _placed(store, replays[0].route, trials) if replays else {}


def live(store: Store, experiment: Experiment, variant: str) -> dict[str, Trial]:
    """The latest scored replies that users got under a variant, by request."""
    sql = f"""
        SELECT id, query, left(reply, {_READ}) AS reply, tool_calls, outcome, scorer
        FROM request_log JOIN (
            SELECT DISTINCT ON (request_id) request_id, outcome, scorer FROM outcomes
            WHERE route = ? AND {COUNTS} ORDER BY request_id, {LEADER_FIRST}
        ) AS scored ON request_id = id
        WHERE route = ? AND model = ? AND created_at >= ? AND variant = ? AND ended = 'completed'
        ORDER BY created_at DESC LIMIT {LATEST}"""
    route = experiment.route
    rows = store.query(sql, [route, route, experiment.model, experiment.known_since, variant])
    reasons: dict[str, dict[str, str]] = {row["id"]: {} for row in rows}
    sql = "SELECT * FROM outcomes WHERE request_id = ANY(?) AND reason <> ''"
    for row in store.query(sql, [list(reasons)]):
        reasons[row["request_id"]][row["scorer"]] = row["reason"]
    said, unread = words(store, list(reasons)), _by_application(store, list(reasons))
    dismissed = problems.dismissed(store, list(reasons))
    trials = {
        id: _trial(r, list(why.values()), said[id], _scorers(why or [r["scorer"]], id in unread))
        for r, (id, why) in zip(rows, reasons.items(), strict=True)
        if id not in dismissed
    }
    return _placed(store, route, trials)


def words(store: Store, ids: Sequence[str]) -> dict[str, Said]:
    """What was said of each of these requests or rows of a file, and by whom."""
    found = dict.fromkeys(ids, Said())
    for id, reaction in reactions.load(store, ids).items():
        if reaction.failed and reaction.kind == "message":
            found[id] = Said(comment=reaction.said)
    sql = "SELECT * FROM feedback WHERE request_id = ANY(?) ORDER BY created_at"
    for row in store.query(sql, [list(ids)]):
        said = found[row["request_id"]]
        if row["comment"]:
            trusted = ["reference", "comment"] if row["by_operator"] else ["reference"]
            said = said._replace(comment=row["comment"], trusted=frozenset(trusted))
        found[row["request_id"]] = said._replace(reference=row["reference"] or said.reference)
    sql = f"SELECT id, reference FROM {ROWS} AS given WHERE id = ANY(?)"
    for row in store.query(sql, [list(ids)]):
        found[row["id"]] = Said(row["reference"] or "", "", frozenset({"request", "reference"}))
    return found


def _placed(store: Store, route: str, trials: dict[str, Trial]) -> dict[str, Trial]:
    places = problems.places(store, route, list(trials))
    return {id: replace(trial, problem=places.get(id)) for id, trial in trials.items()}


def _by_application(store: Store, ids: Sequence[str]) -> set[str]:
    return {id for id, each in reactions.load(store, ids).items() if each.voice == "application"}


def _scorers(names: Iterable[str], unread: bool) -> list[str]:
    """A reaction that no model had to read is no opinion."""
    return [name for name in names if not (unread and name.startswith(REACTION))]


def queries(store: Store, route: str, limit: int) -> list[str]:
    """Recent queries, which no variant may copy. Rated ones are kept however busy the route is."""
    head = f"left(query, {MAX_QUERY_CHARS}) AS query"
    sql = f"""
        (SELECT {head} FROM outcomes AS o JOIN request_log ON id = request_id
         WHERE o.route = ? ORDER BY o.created_at DESC LIMIT ?)
        UNION (SELECT {head} FROM request_log WHERE route = ? ORDER BY created_at DESC LIMIT ?)
        UNION (SELECT {head} FROM replays WHERE route = ? ORDER BY created_at DESC LIMIT ?)
        UNION (SELECT said FROM reactions WHERE route = ? AND failed AND kind = 'message'
               ORDER BY created_at DESC LIMIT ?)
        UNION (SELECT {head} FROM {ROWS} AS given WHERE route = ? LIMIT ?)"""
    return [row["query"] for row in store.query(sql, [route, limit] * 5)]


def remarks(store: Store, route: str, limit: int) -> Remarks:
    """Recent references and comments. Where no end user is named, a conversation stands for one."""
    sql = f"""
        (SELECT CASE WHEN by_operator THEN '{Remarks.OPERATOR}'
                ELSE coalesce(nullif(r.end_user, ''), r.conversation) END AS author,
                reference, comment
         FROM feedback AS f JOIN request_log AS r ON r.id = f.request_id
         WHERE r.route = ? AND coalesce(reference, comment) IS NOT NULL
         ORDER BY f.created_at DESC LIMIT ?)
        UNION (SELECT '{Remarks.OPERATOR}', reference, NULL FROM {ROWS} AS given
               WHERE route = ? LIMIT ?)"""
    rows = store.query(sql, [route, limit] * 2)
    said = ((row["author"], row[key]) for row in rows for key in ("reference", "comment"))
    return Remarks((author, text) for author, text in said if text)


def _trial(row: Row, reasons: list[str], said: Said, scorers: Sequence[str]) -> Trial:
    """What the `scorers` found wrong is trusted too, if they are all the application's own."""
    if not any(map(is_opinion, scorers)):
        said = said._replace(trusted=said.trusted | {"criteria"})
    calls = (f"{call.full_name}({call.arguments})" for call in logged_calls(row["tool_calls"]))
    reply = "\n".join(filter(None, (row["reply"], *calls)))
    return Trial(row["outcome"], row["query"], reply, tuple(reasons), *said)
