"""Read queries with their right answers."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from gateway.errors import CausewayError
from gateway.files import references, values
from gateway.files.columns import IN_LABELLED_FILES, Columns, key
from gateway.files.layout import Asked, Layout, Task, schema_fields
from gateway.files.reading import Reading, rows_of
from gateway.files.tables import InputFile, class_names
from gateway.store.learning.labelled import Labelled
from gateway.wire.document import Json
from gateway.wire.formats import FORMATS
from reward.picking import Pick, pick


@dataclass
class LabelledFile(Reading[Labelled]):
    pick: Pick | None = None
    only_scorer: bool = False
    """No other scorer could read these references."""
    system: str | None = None
    """The system prompt that all of its rows state."""
    note: str = ""
    """How its references were read, if not as they stand."""


def read_labelled(
    source: InputFile, task: Task | None = None, *, whole: bool = True
) -> LabelledFile:
    """With `whole`, it refuses to leave out a column that may matter."""
    task, reading = task or Task(), LabelledFile(source.path)
    chosen = [f"query={name}" for name in (task.template.variables if task.template else ())]
    fields = schema_fields(task)
    required = ("query",) if fields else ("query", "reference")
    columns = Columns(
        required, ("reference", "prompt"), [*source.columns, *chosen], IN_LABELLED_FILES
    )
    spellings: dict[tuple[str, bool], str] = {}
    table = []
    for row in rows_of(source, columns, reading):
        names = [
            spellings.setdefault((key(name), name.startswith("__")), name) for name in row.names
        ]
        if len(named := [*filter(key, names)]) > len(set(named)):
            [(twice, _)] = Counter(named).most_common(1)
            raise CausewayError(f"{source.path} has two columns named {twice!r}: rename one")
        table.append((row.place, dict(zip(names, row.values, strict=False))))
    if not table:
        return reading
    layout = Layout(columns, list(spellings.values()), [cells for _, cells in table], task)
    if whole:
        layout.check_unused()
    reading.columns, reading.unused = layout.taken, layout.unused

    asked = []
    for place, cells in table:
        with reading.attempt(place):
            asked.append((place, layout.ask(cells)))
    name = next(iter(layout.taken.get("reference", ())), "")
    answers = [each.answer for _, each in asked]
    classes = class_names(source, name)
    names_by_row = [each.options or classes for _, each in asked]
    lettered = any(each.options for _, each in asked)
    if spelled := references.by_position(answers, names_by_row, lettered=lettered):
        meaning = references.Meaning(references.plain, note="a numbered option, or its name")
    else:
        meaning = references.meaning(name, answers, task.lists)
    if len(systems := {each.system for _, each in asked}) == 1:
        reading.system = systems.pop() or None
    openings = zip(*(each.request["messages"][:-1] for _, each in asked), strict=False)
    shared = len([*takewhile(lambda turns: turns.count(turns[0]) == len(turns), openings)])
    for (place, each), answer in zip(asked, spelled or answers, strict=True):
        with reading.attempt(place):
            own = "" if reading.system else each.system
            reading.rows.append(_row(each, own, shared, meaning.reference(answer), task))
    if reading.rows:
        reading.pick = meaning.pick or pick([row.reference for row in reading.rows])
        reading.only_scorer, reading.note = bool(meaning.pick), meaning.note
        if len(fields) > 1 and reading.pick.scorer != "fields":
            raise CausewayError(
                f"the schema has the fields {', '.join(fields)}, and the references are not JSON: "
                "give the column of answers the name of its field"
            )
    return reading


def _row(asked: Asked, system: str, shared: int, reference: str, task: Task) -> Labelled:
    """A row's own system prompt goes ahead of its first message, as the route has only one.

    Its query is whatever sets it apart from other rows, less the `shared` first turns.
    """
    turns = [{"role": "user", "content": system}] * bool(system) + asked.request["messages"]
    request = asked.request | {"messages": turns}
    if task.response_format:
        request["response_format"] = task.response_format
    if system and turns[1]["role"] == "user" and isinstance(turns[1]["content"], str):
        turns[:2] = [{"role": "user", "content": f"{system}\n\n{turns[1]['content']}"}]
    own = turns if system else turns[shared:]
    query = values.text(_transcript(own) if system or not asked.given else asked.given, "query")
    plain = request == {"messages": [{"role": "user", "content": query}]}
    return Labelled(query, reference, None if plain else json.dumps(request, default=str))


def _transcript(messages: list[Json]) -> str:
    lines = []
    for turn in FORMATS["chat"].turns({"messages": messages}):
        calls = (f"{call.name}({call.arguments})" for call in turn.calls)
        files = (
            f"[{each.kind} {hashlib.sha256(each.url.encode()).hexdigest()[:8]}]"
            for each in turn.attachments
        )
        said = " ".join(filter(None, (turn.text, *calls, *files)))
        lines.append(f"{turn.role}: {said}" if len(messages) > 1 else said)
    return "\n".join(lines)
