"""Which of a file's columns holds what."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from gateway.errors import CausewayError

Names = Mapping[str, Sequence[str]]
"""For each field, groups of column names. A group counts only if no earlier one is in the file."""

_QUERY = "question user_query user_message user_prompt user_input input"
_REFERENCE = "expected expected_output expected_answer ground_truth gold"

IN_LOGS: Names = {
    "query": [_QUERY, "inputs request"],
    "prompt": ["system_prompt system_message system instructions"],
    "outcome": ["score reward rating correct is_correct success thumbs_up", "passed pass"],
    "model": ["model_version model_name"],
    "reference": [_REFERENCE],
    "messages": [],
}
_TRUTH = f"""{_REFERENCE} truth correct_answer reference_answer gold_answer gold_label true_label
    true_answer accepted_answers golden_answers answer_key correct_label ideal"""
IN_LABELLED_FILES: Names = {
    "query": [
        _QUERY,
        "inputs text input_text prompt problem instruction sentence utterance",
        "message request content body review ticket document",
    ],
    "reference": [
        f"{_TRUTH} expected1 assert",
        "label_text label_name answers.text answer.aliases",
        "label labels answer answers target",
        "output outputs completion response solution category class intent sentiment tags",
    ],
    "messages": ["conversation conversations history chat_history"],
    "prompt": ["system_prompt system_message system"],
}
"""In a log, `answer` or `output` is what the model said. Here it is what it should have said."""
IN_QUERY_FILES: Names = {"query": [*IN_LOGS["query"], "text input_text"], "messages": []}

NESTED = "."
"""Ends the name of a column that holds a whole JSON object, whose fields are columns too."""

_ENVELOPES = (
    *("request.body.", "request.", "body.", "input.", "inputs.", "vars."),
    *("metadata.", "feedback."),
)


class Columns:
    """Finds fields by their own name or a usual one, in any case; `chosen` overrides both."""

    def __init__(
        self,
        required: Sequence[str],
        optional: Sequence[str] = (),
        chosen: Sequence[str] = (),
        usual: Names = IN_LOGS,
    ) -> None:
        self.required, self._usual = required, usual
        self._fields = (*required, *optional, "messages")
        self._chosen: dict[str, list[str]] = {}
        for field, name in map(self._parse_choice, chosen):
            self._chosen.setdefault(field, []).append(name)
        self._layouts: dict[tuple[str, ...], dict[str, int] | str] = {}

    def is_header(self, cells: Sequence[str]) -> bool:
        return not self._missing({f for f in self._fields if self.candidates(f, cells)})

    def known(self, cells: Sequence[str]) -> int:
        """How many of the cells name a field."""
        return len({index for field in self._fields for index in self.candidates(field, cells)})

    def is_chosen(self, field: str) -> bool:
        return field in self._chosen

    def chosen(self, field: str, names: Sequence[str]) -> list[int]:
        """The columns that the operator named for a field. Raises `ValueError` if one is absent."""
        found = []
        for wanted in self._chosen[field]:
            if not (alike := _named(wanted, names)):
                raise ValueError(self.absence(field, names, wanted))
            found.append(alike[0])
        return found

    def could_be(self, field: str, name: str) -> bool:
        return key(name) in map(key, " ".join(self._usual[field]).split())

    def absence(self, field: str, names: Sequence[str], wanted: str | None = None) -> str:
        listed = ", ".join([name[:40] for name in names if not name.endswith(NESTED)][:12])
        advice = "" if wanted else f"; name one with --column {field}=NAME"
        return f"there is no {wanted or field!r} column, only: {listed}{advice}"

    def locate(self, names: tuple[str, ...]) -> Mapping[str, int]:
        """The index of each field that is present. Raises `ValueError` if that isn't enough."""
        if names not in self._layouts:
            try:
                self._layouts[names] = self._layout(names)
            except ValueError as error:  # kept too, since every row of a CSV will meet it
                self._layouts[names] = str(error)
        if isinstance(layout := self._layouts[names], str):
            raise ValueError(layout)
        return layout

    def taken(self) -> dict[str, list[str]]:
        """The columns that each field has been read from. Under "" are those that none was."""
        found: dict[str, dict[str, None]] = {}
        for names, layout in self._layouts.items():
            if isinstance(layout, str):
                continue
            fields = {names[index]: field for field, index in layout.items()}
            objects = tuple(name for name in fields if name.endswith(NESTED))
            for name in names:
                if name in fields:
                    found.setdefault(fields[name], {})[name.removesuffix(NESTED)] = None
                elif name and not (name.endswith(NESTED) or name.startswith(objects)):
                    found.setdefault("", {})[name] = None
        return {field: list(names) for field, names in found.items()}

    def _layout(self, names: tuple[str, ...]) -> dict[str, int]:
        layout = {}
        for field in self._fields:
            match self.candidates(field, names):
                case [index]:
                    layout[field] = index
                case [first, second, *_]:
                    raise ValueError(
                        f"both {names[first]!r} and {names[second]!r} could be the {field}; "
                        f"remove one, or choose with --column {field}=NAME"
                    )
        for field in self._missing(set(layout)):
            raise ValueError(self.absence(field, names, *self._chosen.get(field, ())[-1:]))
        return layout

    def _missing(self, found: set[str]) -> list[str]:
        """Messages can stand for a prompt, a query and, by their last reply, a reference."""
        implied = {"query", "prompt", "reference"} if "messages" in found else set()
        missing = [field for field in self.required if field not in found | implied]
        return missing + [field for field in self._chosen if field not in found]

    def candidates(self, field: str, names: Sequence[str]) -> list[int]:
        """The columns with the likeliest kind of name for a field."""
        if field in self._chosen:
            return _named(self._chosen[field][-1], names)
        keys = [key(name.removesuffix(NESTED) if field == "reference" else name) for name in names]
        taken = {key(name) for chosen in self._chosen.values() for name in chosen}
        groups = [[field], *(group.split() for group in self._usual[field])]
        if self.could_be("query", field):  # as `prompt` is, in a labelled file
            groups[0] = []
        nested = [
            envelope + name for envelope in _ENVELOPES for group in groups[:2] for name in group
        ]
        for spellings in (*groups[:2], nested, *groups[2:]):
            wanted = {key(spelling) for spelling in spellings} - taken
            if found := [index for index, each in enumerate(keys) if each in wanted]:
                return found
        return []

    def _parse_choice(self, choice: str) -> tuple[str, str]:
        field, _, name = choice.partition("=")
        if field not in self._fields or not name:
            fields = ", ".join(self._fields)
            raise CausewayError(f"--column takes FIELD=NAME with one of {fields}, not {choice!r}")
        return field, name


def is_truth(name: str) -> bool:
    """Whether a column's name says that it holds the right answer, and not just an answer."""
    last = name.removesuffix(NESTED).rpartition(".")[2]
    return key(last) in map(key, ["reference", "label_text", "label_name", *_TRUTH.split()])


def _named(wanted: str, names: Sequence[str]) -> list[int]:
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [i for i, name in enumerate(names) if key(name.rstrip(NESTED)) == key(wanted)]


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """`System Prompt`, `system_prompt` and `systemPrompt` are one name."""
    return re.sub(r"[^\w.%]|_", "", name.casefold())
