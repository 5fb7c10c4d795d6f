"""What each column of a labelled file is for. Where it could be two things, ask which."""

import re
import shlex
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from gateway.errors import CausewayError
from gateway.files import chats, values
from gateway.files.columns import NESTED, Columns, is_truth, key
from gateway.files.references import PROMPTFOO, Lists, items_of
from gateway.files.templates import MessageTemplate
from gateway.wire.document import Json, inner
from reward.replies import whole_json

SAMPLE = 2000

_MAY_BE_TRUE = re.compile(r"truth|gold|expected|correct(?!ed)|true|actual|human|^gt")
_PART_OF_A_QUERY = re.compile(
    r"^[a-e]$|choice|option|context|passage|premise|hypothesis|^(?:title|prefix|suffix)$"
    r"|^(?:image|img|audio|video)s?(?:$|\.|path|url|file)"
)
_ABOUT_THE_ROW = re.compile(
    r"^meta|id$|uuid|note|comment|remark|explanation|rationale|reason|solution|^source|source$|url|link"
    r"|(?<!candi)date|time|^created|^updated|split|annotator|author|^model|predict|generated|^unnamed"
)
_OPTIONS = re.compile(r"choices|options|endings")
_OUTPUTS = f"outputs{NESTED}"
"""LangSmith keeps even a plain answer as an object's one field."""
_PLACE = re.compile(r"idx|index|row|no|n")

Cells = dict[str, object]


class Task(NamedTuple):
    """What the operator says of a file, beside its columns."""

    template: MessageTemplate | None = None
    response_format: Json | None = None
    lists: Lists | None = None


class Asked(NamedTuple):
    """A row's request. `given` is its text without a template's, where it has only one message."""

    system: str
    request: Json
    given: str | None
    answer: object
    options: list[str]
    """Those that its question lists, if any."""


class Layout:
    """Which of a file's columns are the query, the reference, the messages and the prompt."""

    def __init__(self, columns: Columns, names: list[str], rows: list[Cells], task: Task) -> None:
        self._columns, self._names, self._task = columns, names, task
        self._sample = rows[:: len(rows) // SAMPLE + 1]
        query, self._headed = self._query()
        found = {"query": query, "messages": self._one("messages"), "prompt": self._one("prompt")}
        found["reference"], self._as_fields = self._reference(query)
        self.taken = {field: names for field, names in found.items() if names}
        for field in ("query", "reference"):
            if not (found[field] or found["messages"] or self._are_chats(query)):
                raise CausewayError(columns.absence(field, names))
        if both := set(query) & set(found["reference"]):
            raise CausewayError(f"{min(both)!r} would be both the query and its right answer")
        used = [name for names in found.values() for name in names]
        objects = tuple(name for name in used if name.endswith(NESTED))
        left = (name for name in names if name and not name.endswith(NESTED))
        self.unused = [name for name in left if name not in used and not name.startswith(objects)]

    def ask(self, cells: Cells) -> Asked:
        def of(field: str) -> Cells:
            found = {name: cells.get(name) for name in self.taken.get(field, ())}
            return {name.removesuffix(NESTED): values.checked(v) for name, v in found.items()}

        query, answers = of("query"), of("reference")
        chat = next(iter(of("messages").values()), None)
        if values.is_blank(chat) and len(query) == 1 and _is_chat(*query.values()):
            chat, query = query.popitem()[1], {}
        request = {"messages": []} if values.is_blank(chat) else chats.request_of(chat)
        system, turns = chats.without_prompt(request["messages"])
        text, given = self._message(query)
        if text and text != chats.text_of(
            next((t for t in turns[::-1] if t["role"] == "user"), {})
        ):
            turns.append({"role": "user", "content": text})
        said = turns.pop() if turns and turns[-1]["role"] == "assistant" else {}
        if not any(turn["role"] == "user" and turn["content"] for turn in turns):
            raise ValueError("the query is empty")
        system = "".join(values.text(each, "prompt") for each in of("prompt").values()) or system
        answer = self._answer(answers) if answers else chats.answer_in(said)
        kept = {key: request[key] for key in chats.TASK_FIELDS if request.get(key)}
        options = [cell for name, cell in query.items() if _OPTIONS.fullmatch(key(name))]
        listed = [*map(str, items_of(options[0]) or ())] if options else []
        own = given if len(turns) == 1 else None
        return Asked(system, kept | {"messages": turns}, own, answer, listed)

    def _message(self, query: Cells) -> tuple[str, str | None]:
        """The user's message, and the part of it that is this row's own."""
        texts = {name: values.reference(cell, "query") or "" for name, cell in query.items()}
        said = {name: text for name, text in texts.items() if text}
        headed = self._headed and len(texts) > 1
        given = "\n\n".join(f"{name}: {text}" if headed else text for name, text in said.items())
        if given and (template := self._task.template):
            return template.fill(dict(zip(template.variables, texts.values(), strict=True))), given
        return given, given or None

    def _answer(self, cells: Cells) -> object:
        said = {name: cell for name, cell in cells.items() if not values.is_blank(cell)}
        if self._as_fields:
            parsed = {k: whole_json(v) if isinstance(v, str) else None for k, v in said.items()}
            return {k: v if parsed[k] is None else parsed[k] for k, v in said.items()} or None
        return [*said.values()] if len(said) > 1 else next(iter(said.values()), None)

    def _query(self) -> tuple[list[str], bool]:
        """Its columns, and whether each is shown under its name."""
        if self._columns.is_chosen("query"):
            return self._chosen("query"), True
        by_key = {key(name): name for name in self._names}
        if "instruction" in by_key and (more := [k for k in ("input", "context") if k in by_key]):
            return [by_key[each] for each in ("instruction", *more)], False
        found = [self._names[at] for at in self._columns.candidates("query", self._names)]
        if len(found) > 1:
            raise CausewayError(self._which_text(found[:1], found[1:]))
        return found, True

    def _reference(self, query: list[str]) -> tuple[list[str], bool]:
        """Its columns, and whether they are the fields of one JSON object."""
        if self._columns.is_chosen("reference"):
            return (chosen := self._chosen("reference")), len(chosen) > 1
        if asserted := [n for n in self._names if n.startswith(PROMPTFOO) or n == "assert"]:
            return asserted, False
        if fields := [n for n in self._names if n in schema_fields(self._task) and n not in query]:
            return fields, True
        found = self._one("reference")
        outputs = [name for name in self._names if name.startswith(_OUTPUTS)]
        return (outputs[1:] if found == [_OUTPUTS] and len(outputs) == 2 else found), False

    def _chosen(self, field: str) -> list[str]:
        try:
            return [self._names[at] for at in self._columns.chosen(field, self._names)]
        except ValueError as error:
            raise CausewayError(str(error)) from None

    def _one(self, field: str) -> list[str]:
        if self._columns.is_chosen(field):
            return self._chosen(field)
        found = [self._names[at] for at in self._columns.candidates(field, self._names)]
        if len(found) > 1:
            raise CausewayError(_which(field, *found[:2]))
        return found

    def _are_chats(self, query: list[str]) -> bool:
        return len(query) == 1 and any(_is_chat(row.get(query[0])) for row in self._sample)

    def check_unused(self) -> None:
        """Stop if a column that is left out could be the answer, or part of the question."""
        query, reference = (self.taken.get(field, []) for field in ("query", "reference"))
        sure = self._columns.is_chosen("reference") or self._as_fields or not reference
        sure = sure or is_truth(reference[0]) or reference[0].startswith(PROMPTFOO)
        for name in self.unused:
            if not sure and _MAY_BE_TRUE.search(key(name)):
                raise CausewayError(_which("reference", name, reference[0]))
        if self._columns.is_chosen("query"):
            return
        others = [name for name in self.unused if not self._gives_away(name, query, reference)]
        asserted = bool(reference) and reference[0].startswith(PROMPTFOO)
        texts = [
            name
            for name in others
            if not (sure and self._columns.could_be("reference", name))
            and (self._is_text(name) or (asserted and _is_a_variable(name)))
        ] or [name for name in others if self._decides(name, query, reference)]
        if texts and query:
            raise CausewayError(self._which_text(query, texts))

    def _gives_away(self, name: str, query: list[str], reference: list[str]) -> bool:
        """Whether it is another field of the answer, or the whole row as one text to train on."""
        holder = name.rpartition(NESTED)[0]
        if self._columns.could_be("reference", holder):
            return any(each.startswith(holder + NESTED) for each in reference)

        def is_whole(row: Cells) -> bool:
            text, *parts = (str(row.get(each) or "").strip() for each in (name, *query, *reference))
            return text.endswith(parts[-1]) and all(part in text for part in parts)

        return bool(query and reference) and all(map(is_whole, self._sample))

    def _decides(self, name: str, query: list[str], reference: list[str]) -> bool:
        """Whether many rows ask the same and differ in answer, until this column is added."""

        def count(*names: str) -> int:
            return len({tuple(str(row.get(each)) for each in names) for row in self._sample})

        if not reference or _ABOUT_THE_ROW.search(key(name)) or _PLACE.fullmatch(key(name)):
            return False
        asked = [*query, *self.taken.get("messages", ()), *self.taken.get("prompt", ())]
        clashes = count(*asked, *reference) - count(*asked)
        left = count(*asked, name, *reference) - count(*asked, name)
        is_answer = self._columns.could_be("reference", name)
        return clashes > len(self._sample) / 5 and left <= clashes / 2 and not is_answer

    def _is_text(self, name: str) -> bool:
        cells = [row[name] for row in self._sample if not values.is_blank(row.get(name))]
        if cells and _PART_OF_A_QUERY.search(key(name)):
            return True
        if (
            cells
            and key(name).startswith("source")
            and fmean(len(str(c).split()) for c in cells) > 20
        ):
            return True  # a passage, and no citation
        if not cells or name.startswith("__") or _ABOUT_THE_ROW.search(key(name)):
            return False
        words = [re.findall(r"[^\W\d_]{2,}", str(cell)) for cell in cells]
        distinct = len(set(map(str, cells)))
        spaceless = fmean(len(str(cell).encode()) > 2 * len(str(cell)) > 12 for cell in cells)
        coded = fmean(any(map(str.isdigit, str(c))) and " " not in str(c) for c in cells) > 0.5
        wordy = fmean(map(len, words)) >= 3 or spaceless > 0.5
        return not coded and (wordy or (all(words) and distinct > max(10, len(cells) / 2)))

    def _which_text(self, query: Sequence[str], others: Sequence[str]) -> str:
        def flags(names: Sequence[str]) -> str:
            return " ".join(f"--column {shlex.quote(f'query={name}')}" for name in names)

        every = [name for name in self._names if name in (*query, *others)]
        return (
            f"the model would not be shown {', '.join(map(repr, others))}: pass {flags(every)} "
            f"to show it all, {flags(query)} to leave that out, or --template"
        )


def _is_a_variable(name: str) -> bool:
    """In promptfoo's CSV, the other columns fill in the prompt."""
    return not (name.startswith("__") or _ABOUT_THE_ROW.search(key(name)))


def _which(field: str, first: str, second: str) -> str:
    first, second = (name.removesuffix(NESTED) for name in (first, second))
    flags = (f"--column {shlex.quote(f'{field}={name}')}" for name in (first, second))
    return f"both {first!r} and {second!r} could be the {field}: pass {' or '.join(flags)}"


def schema_fields(task: Task) -> list[str]:
    schema = inner(inner(task.response_format or {}, "json_schema"), "schema")
    return list(inner(schema, "properties"))


def _is_chat(cell: object) -> bool:
    listed = isinstance(cell, list) and not all(isinstance(each, dict) for each in cell)
    return chats.holds_messages(cell) and not listed
