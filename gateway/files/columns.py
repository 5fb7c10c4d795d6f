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
IN_LABELLED_FILES: Names = {
    "query": [
        _QUERY,
        "inputs text input_text prompt problem instruction sentence utterance",
        "message request content body review ticket document",
    ],
    "reference": [
        f"{_REFERENCE} correct_answer reference_answer gold_answer gold_label true_label ideal",
        "label_text label_name",
        "label labels answer target",
        "output outputs completion solution category class intent sentiment",
        "response",
    ],
    "messages": [],
}
"""In a log, `answer` or `output` is what the model said. Here it is what it should have said."""
IN_QUERY_FILES: Names = {"query": [*IN_LOGS["query"], "text input_text"], "messages": []}

NESTED = "."
"""Ends the name of a column that holds a whole JSON object, whose fields are columns too."""

_ENVELOPES = ("request.body.", "request.", "body.", "input.", "inputs.", "metadata.", "feedback.")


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
        self._chosen = dict(map(self._parse_choice, chosen))
        self._layouts: dict[tuple[str, ...], dict[str, int] | str] = {}

    def is_header(self, cells: Sequence[str]) -> bool:
        return not self._missing({f for f in self._fields if self._candidates(f, cells)})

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
            match self._candidates(field, names):
                case [index]:
                    layout[field] = index
                case [first, second, *_]:
                    raise ValueError(
                        f"both {names[first]!r} and {names[second]!r} could be the {field}; "
                        f"remove one, or choose with --column {field}=NAME"
                    )
        for field in self._missing(set(layout)):
            listed = ", ".join([name[:40] for name in names if not name.endswith(NESTED)][:12])
            raise ValueError(
                f"there is no {self._chosen.get(field, field)!r} column, only: {listed}; "
                f"name one with --column {field}=NAME"
            )
        return layout

    def _missing(self, found: set[str]) -> list[str]:
        """Messages can stand for a prompt, a query and, by their last reply, a reference."""
        implied = {"query", "prompt", "reference"} if "messages" in found else set()
        missing = [field for field in self.required if field not in found | implied]
        return missing + [field for field in self._chosen if field not in found]

    def _candidates(self, field: str, names: Sequence[str]) -> list[int]:
        keys = [_key(name.removesuffix(NESTED) if field == "reference" else name) for name in names]
        if field in self._chosen:
            exact = [i for i, name in enumerate(names) if name == self._chosen[field]]
            return exact or [i for i, key in enumerate(keys) if key == _key(self._chosen[field])]
        taken = {_key(name) for name in self._chosen.values()}
        groups = [[field], *(group.split() for group in self._usual[field])]
        nested = [
            envelope + name for envelope in _ENVELOPES for group in groups[:2] for name in group
        ]
        for spellings in (*groups[:2], nested, *groups[2:]):
            wanted = {_key(spelling) for spelling in spellings} - taken
            if found := [index for index, key in enumerate(keys) if key in wanted]:
                return found
        return []

    def _parse_choice(self, choice: str) -> tuple[str, str]:
        field, _, name = choice.partition("=")
        if field not in self._fields or not name:
            fields = ", ".join(self._fields)
            raise CausewayError(f"--column takes FIELD=NAME with one of {fields}, not {choice!r}")
        return field, name


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """`System Prompt`, `system_prompt` and `systemPrompt` are one name."""
    return re.sub(r"[^\w.%]|_", "", name.casefold())
