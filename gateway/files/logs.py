"""Read conversations that have no score, as the requests that an application once sent."""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from typing import NamedTuple

import msgspec

from gateway.errors import CausewayError
from gateway.files import chats, exports, tables
from gateway.files.columns import NESTED, Columns
from gateway.files.exports import Logged, Record
from gateway.files.reading import Reading, rows_of
from gateway.files.spool import Spool
from gateway.files.tables import InputFile
from gateway.wire.document import Json, inner, objects
from gateway.wire.formats import FORMATS
from gateway.wire.reply import Reply
from gateway.wire.request import Wire
from reward.replies import whole_json

LOOKED_AT = 200
MOST_OPEN = 100_000
FOLLOWERS = 8
"""Turns that every row begins with are examples, if this many different messages come next."""
HISTORY = 40
"""The messages that are kept for a session whose rows each hold only their own."""

_NAMES = {
    "query": ["custom_id run_type input observations"],
    "messages": [" ".join(exports.MESSAGES)],
}


class Call(NamedTuple):
    """One request. Its `name` is the same whenever its file is read."""

    name: str
    conversation: str
    wire: Wire
    body: bytes
    reply: Reply | None
    at: float | None
    user: str | None


def is_unscored(source: InputFile) -> bool:
    """Whether it holds conversations, and not triplets."""
    scored = Columns(("outcome",), ("query", "prompt", "model", "reference"), source.columns)
    rows = []
    with suppress(CausewayError):  # It is said again when the file is read.
        if source.path.is_file() and not scored.is_chosen("outcome"):
            rows = [row for row in islice(tables.read(source, _columns()), LOOKED_AT) if row.names]
    has_score = [bool(scored.candidates("outcome", row.names)) for row in rows]
    if any(exports.is_export(_record(row, source)) for row in rows):
        return not all(has_score)
    chatty = (_record(row, source).get(*exports.MESSAGES, "request", "input") for row in rows)
    return not any(has_score) and any(isinstance(each, list | dict) for each in chatty)


def read_logs(sources: Sequence[InputFile]) -> Reading[Logged]:
    """A batch's input and output may be in one file or in two, in either order."""
    reading: Reading[Logged] = Reading(sources[0].path)
    lines: Spool[tuple[str, Record]] = Spool()
    outputs: Spool[Record] = Spool()
    asked: set[str | None] = set()
    others = 0
    answers: dict[str | None, int] = {}
    for source in sources:
        for row in rows_of(source, _columns(), reading):
            record = _record(row, source)
            place = f"{source.path.name}, {row.place}" if len(sources) > 1 else row.place
            if record.has("custom_id") and record.has("body", "response", "error"):
                asks, id = record.has("body"), record.text("custom_id")
                if id in (asked if asks else answers):
                    raise CausewayError(
                        f"{place} repeats the custom_id {id!r:.60}, so replies can't be matched "
                        "with their requests: import one batch at a time"
                    )
                if asks:
                    asked.add(id)
                    lines.append((place, record))
                else:
                    answers[id] = len(outputs)
                    outputs.append(record)
            else:
                with reading.attempt(place):
                    for call in (calls := [*map(_checked, exports.logged_in(record))]):
                        reading.rows.append(call)
                    others += not calls
    for place, line in lines:
        with reading.attempt(place):
            at = answers.get(line.text("custom_id"))
            output = None if at is None else outputs[at]
            reading.rows.append(_checked(exports.batched(line, output)))
    if others:
        reading.passed_over.append((f"{others:,} of the rows", "not an LLM call"))
    if lines and (unasked := len(answers.keys() - asked)):
        reading.passed_over.append(
            (f"{unasked:,} of the replies", "no request has their custom_id")
        )
    if not (reading.faults or any(_has_a_reply(call) for call in reading.rows)):
        both = (
            ": give an OpenAI batch's input file and its output file together"
            if lines or outputs
            else ""
        )
        raise CausewayError(f"{sources[0].path} has no LLM call with a reply{both}")
    return reading


def calls_in(rows: Spool[Logged], model: str, baseline: str | None) -> Iterator[Call]:
    """Each reply once, in its conversation's order, however many rows repeat it as history.

    `model` and `baseline` are for rows that state none.
    """
    examples, threads, tools = _examples(rows), _Threads(), _unlisted_tools(rows)
    for session, group in groupby(rows.by(_order), lambda row: row.session):
        seen, history = set[bytes](), list[Json]()
        for given in group:
            row = _completed(given, model, baseline, history)
            if tools and not row.request.get("tools"):
                row.request["tools"] = [exports.tool(row.wire, *each) for each in tools.items()]
            entries = exports.entries_of(row)
            if not (steps := [step for step in _steps(row, entries) if step.start > examples]):
                continue
            if session:
                name, new = _digest(session), [step for step in steps if step.ending not in seen]
                seen.update(step.ending for step in steps)
                history = _history(row, entries)
            else:
                name, new = threads.place(row, steps)
            for step in new:
                yield _call(row, entries, step, name, steps[-1].start - step.start)


class _Step(NamedTuple):
    """A reply, the number of entries before it, and digests of it with the last of them and all."""

    start: int
    reply: Reply | None
    ending: bytes
    whole: bytes


class _Threads:
    """Without a session, a row goes on from an earlier one that ended where it has been."""

    def __init__(self) -> None:
        self._open: OrderedDict[bytes, list[bytes]] = OrderedDict()
        self._alike: Counter[int] = Counter()

    def place(self, row: Logged, steps: list[_Step]) -> tuple[bytes, list[_Step]]:
        """Its conversation's name, and the steps that are new."""
        answered = [step.whole for step in steps if step.reply]
        known = [n for n, step in enumerate(steps[:-1], 1) if self._open.get(step.whole)]
        if known:
            name, steps = self._open[steps[known[-1] - 1].whole].pop(), steps[known[-1] :]
        else:
            opening = _digest(steps[-1].whole, row.at, row.user)
            self._alike[hash(opening)] += 1
            name = _digest(opening, self._alike[hash(opening)])
        if answered:
            self._open.setdefault(answered[-1], []).append(name)
        if len(self._open) > MOST_OPEN:
            self._open.popitem(last=False)
        return name, steps


def _history(row: Logged, entries: list[Json]) -> list[Json]:
    if not (row.wire == "chat" and row.reply and (choices := objects(row.reply.get("choices")))):
        return []
    said = chats.message_of(inner(choices[0], "message") | {"role": "assistant"})
    return [*chats.without_prompt(entries)[1], said][-HISTORY:]


def _steps(row: Logged, entries: list[Json]) -> Iterator[_Step]:
    """A last message that got no reply is a step too, since it says how the one before went."""
    whole, last, at, asked = b"", b"", 0, False
    for by_model, run in groupby(entries, _is_by_model):
        run_entries = [*run]
        for group in [run_entries] if row.wire == "responses" else ([e] for e in run_entries):
            if by_model:
                body = exports.as_reply(row.wire, group)
                reply = _read(row._replace(reply=body))
                whole, ending = _digest(whole, _said(reply)), _digest(last, _said(reply))
                if asked:
                    yield _Step(at, reply, ending, whole)
            elif spoken := [each for each in group if each.get("role") != "system"]:
                last, asked = _digest(*map(_content, spoken)), True
                whole = _digest(whole, last)
            at += len(group)
    if row.reply or not _is_by_model(entries[-1]):
        final = _read(row) if row.reply else None
        said = _said(final) if final else None
        yield _Step(at, final, _digest(last, said), _digest(whole, said))


def _call(row: Logged, entries: list[Json], step: _Step, name: bytes, before: int) -> Call:
    listed = "input" if row.wire == "responses" else "messages"
    body = msgspec.json.encode(row.request | {listed: entries[: step.start]})
    own = _digest(name, step.ending if row.session else step.whole)
    at = row.at and row.at - before / 1000
    return Call(
        f"import-{own.hex()}", f"import-{name.hex()}", row.wire, body, step.reply, at, row.user
    )


def _completed(row: Logged, model: str, baseline: str | None, history: list[Json]) -> Logged:
    request: Json = row.request | {"model": row.request.get("model") or model}
    if row.wire == "chat":
        prompt, turns = chats.without_prompt(request["messages"])
        if len(turns) == 1 and not prompt:  # a trace, which has only what the user said
            request["messages"] = history + turns
        if baseline and not prompt:
            request["messages"] = [{"role": "system", "content": baseline}, *request["messages"]]
    elif baseline:
        field = "instructions" if row.wire == "responses" else "system"
        request[field] = request.get(field) or baseline
    return row._replace(request=request)


def _unlisted_tools(rows: Spool[Logged]) -> dict[str, set[str]]:
    """The tools that were called where a row lists none, with the names of their arguments."""
    found: dict[str, set[str]] = {}
    for row in rows:
        if not row.request.get("tools"):
            turns = FORMATS[row.wire].turns(row.request)
            calls = [call for turn in turns for call in turn.calls]
            for call in (*calls, *(_read(row).calls if row.reply else ())):
                given = whole_json(call.arguments)
                found.setdefault(call.name, set()).update(given if isinstance(given, dict) else ())
    return found


def _examples(rows: Spool[Logged]) -> int:
    """How many entries are the application's own few-shot turns, and whatever is before them."""
    shared: list[object] | None = None
    for row in rows:
        said = [each.get("role") == "system" or each for each in exports.entries_of(row)]
        pairs = zip(said, said if shared is None else shared, strict=False)
        shared = said[: next((n for n, (a, b) in enumerate(pairs) if a != b), len(shared or said))]
        if not any(isinstance(each, dict) and _is_by_model(each) for each in shared):
            return 0
    count, following = len(shared or ()), set()
    for row in rows:
        following.add(_digest(*exports.entries_of(row)[count : count + 1]))
        if len(following) >= FOLLOWERS:
            return count
    return 0


def _checked(row: Logged) -> Logged:
    """Whatever would fail later fails here, before anything is stored."""
    entries = exports.entries_of(row)
    if not any(each.get("role") == "user" or "call_id" in each for each in entries):
        raise ValueError("it has no message from a user")
    try:
        body = msgspec.json.encode(row.request)
        if b"\\u0000" in body + msgspec.json.encode(row.reply):
            raise ValueError("it holds a NUL")
    except (UnicodeError, TypeError, RecursionError):
        raise ValueError("it holds something that JSON can't") from None
    if FORMATS[row.wire].read_request(body) is None:
        raise ValueError(f"it is not a {FORMATS[row.wire].title} request")
    if any(step.reply and step.reply.failed for step in _steps(row, entries)):
        raise ValueError("its reply can't be read")
    return row


def _read(row: Logged) -> Reply:
    return FORMATS[exports.wire_of(row)].read_reply(msgspec.json.encode(row.reply))


def _has_a_reply(row: Logged) -> bool:
    return bool(row.reply) or any(map(_is_by_model, exports.entries_of(row)))


def _is_by_model(entry: Json) -> bool:
    kind = str(entry.get("type"))
    return entry.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _said(reply: Reply) -> list[str]:
    return [reply.text.strip(), *(call.id or call.arguments for call in reply.calls)]


def _content(entry: Json) -> object:
    return [entry.get(name) for name in ("content", "output", "tool_call_id", "call_id")]


def _order(row: Logged) -> tuple[str, float]:
    return row.session or "", row.at or 0


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=12).digest()


def _columns() -> Columns:
    return Columns(("query",), usual=_NAMES)


def _record(row: tables.Row, source: InputFile) -> Record:
    """Its top-level fields, and any that `--column` names."""
    cells = {name.removesuffix(NESTED): v for name, v in zip(row.names, row.values, strict=False)}
    chosen = (choice.partition("=") for choice in source.columns)
    own = {name: value for name, value in cells.items() if NESTED not in name}
    return Record(own | {field: cells.get(name) for field, _, name in chosen})
