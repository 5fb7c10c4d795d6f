"""Which of a file's columns holds what."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from gateway.errors import CausewayError

ALIASES: Mapping[str, tuple[str, ...]] = {
    "query": ("question", "user_query", "user_message", "user_prompt", "user_input", "input"),
    "prompt": ("system_prompt", "system_message", "system", "instructions"),
    "outcome": ("score", "reward", "rating", "correct", "is_correct", "success", "thumbs_up"),
    "model": ("model_version", "model_name"),
    "reference": ("expected", "expected_output", "expected_answer", "ground_truth", "gold"),
    "messages": (),
}

_ENVELOPES = ("request.body.", "request.", "body.", "metadata.", "feedback.")


class Columns:
    """Finds fields by their own name or a usual one, in any case; `chosen` overrides both."""

    def __init__(
        self, required: Sequence[str], optional: Sequence[str] = (), chosen: Sequence[str] = ()
    ) -> None:
        self.required = required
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
            listed = ", ".join(name[:40] for name in names[:12])
            raise ValueError(
                f"there is no {self._chosen.get(field, field)!r} column, only: {listed}; "
                f"name one with --column {field}=NAME"
            )
        return layout

    def _missing(self, found: set[str]) -> list[str]:
        implied = {"query", "prompt"} if "messages" in found else set()
        return [field for field in self.required if field not in found | implied]

    def _candidates(self, field: str, names: Sequence[str]) -> list[int]:
        keys = [_key(name) for name in names]
        if field in self._chosen:
            exact = [i for i, name in enumerate(names) if name == self._chosen[field]]
            return exact or [i for i, key in enumerate(keys) if key == _key(self._chosen[field])]
        taken = {_key(name) for name in self._chosen.values()}
        usual = (field, *ALIASES[field])
        for spellings in ([field], usual, [e + name for e in _ENVELOPES for name in usual]):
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
