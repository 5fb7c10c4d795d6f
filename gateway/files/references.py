"""What a column of right answers means. That shows in the whole column, and seldom in one cell."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from string import ascii_uppercase
from typing import Literal, NamedTuple

import regex

from gateway.errors import CausewayError
from gateway.files import values
from gateway.files.columns import key
from reward import assertions
from reward.numbers import is_number
from reward.picking import LABEL_WORDS, MOST, Pick
from reward.replies import whole_json
from reward.scorers import any_of

Lists = Literal["any", "all", "ordered"]

PROMPTFOO = "__expected"

_NAMES_ALTERNATIVES = re.compile(r"answer|alias|accept|ideal")
_NAMES_A_SET = re.compile(r"label|tag|categor|intent|class|topic")
_SPAN = {"text", "answer_start"}
"""An answer as SQuAD and its kin give it."""
_QUOTED_LIST = re.compile(r"""\s*[\[{]\s*\{?["']""")
_ARRAY = re.compile(r"\barray\((?=\[)|(?<=\])(?:,\s*dtype=[^)]{1,20})?\)(?=,\s*'|\})")
_BETWEEN_QUOTED = re.compile(r"""(?<=[^\\\[,\s]["'])\s+(?=["'])""")
_HASHES = re.compile(r"(?:^|\s)####([^\n#]++)\s*+\Z")
_BOXED = regex.compile(r"\\boxed *+(\{((?:[^{}]++|(?1))*+)\})")
_DECIMAL_COMMA = re.compile(r"\d\.\d{3}(?:[,.]\d| ?€)|\d,(?:\d{1,2}|\d{4,})(?![\d,])|\b0,\d")
_DECIMAL_POINT = re.compile(r"\d,\d{3}\.\d|\d\.(?:\d{1,2}|\d{4,})(?![\d.])|\b0\.\d")
_EITHER = re.compile(r"(?<![\d.,])([1-9]\d{0,2})([.,])(\d{3})(?![\d.,])")
_ROUND_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d\d0(?![\d.,e])", re.IGNORECASE)
_SPACED_THOUSANDS = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")
_NO_NUMBER = ("nan", "inf", "-inf", "infinity", "null", "n/a")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


class Meaning(NamedTuple):
    reference: Callable[[object], str]
    """From a cell. Raises `ValueError`."""
    pick: Pick | None = None
    """The scorer, where this reading allows only one."""
    note: str = ""


def meaning(name: str, cells: Sequence[object], lists: Lists | None) -> Meaning:
    """`lists` is what the operator says that a list in a cell means."""
    cells = [cell for cell in cells if not values.is_blank(cell)]
    if name.startswith(PROMPTFOO) or name == "assert":
        return _asserted(cells)
    if found := _listed(name, cells, lists):
        return found
    texts = [cell for cell in cells if isinstance(cell, str)]
    if texts and sum(_final(text) != text for text in texts) >= MOST * len(cells):
        return Meaning(lambda cell: _final(plain(cell)), note="the end of each worked answer")
    stated = [text for text in texts if text.strip().casefold() not in _NO_NUMBER]
    words = sum(not is_number(_amount(text)) for text in stated)
    numbers = len(stated) - words + sum(isinstance(cell, int | float) for cell in cells)
    if numbers and numbers >= MOST * (numbers + words):
        return _amounts(name, texts)
    return Meaning(plain)


def by_position(
    cells: Sequence[object], names: Sequence[Sequence[str]], *, lettered: bool
) -> list[object] | None:
    """Each answer that is a place among its row's names, as what a reply may call it.

    None unless they all are. -1 is no answer, as in an unlabelled split. Options may count from 1.
    """
    if not (names and all(names)):
        return None
    if not all(re.fullmatch(r"-1|\d{1,4}", str(cell)) for cell in cells):
        return None
    rows = [(int(str(cell)), own) for cell, own in zip(cells, names, strict=True)]
    first = int(lettered and min(n for n, _ in rows) > 0)
    beyond = max(n - first - len(own) for n, own in rows) + 1
    if beyond > 0 or (first and beyond) or (lettered and all(str(n) in own for n, own in rows)):
        return None

    def spellings(n: int, own: Sequence[str]) -> str | None:
        if n < 0:
            return None
        said = [own[n - first], *(ascii_uppercase[n - first :][:1] if lettered else ()), str(n)]
        # A letter or a number that is another option's text would make that one right too.
        return any_of([said[0], *(each for each in said[1:] if each not in own)])

    return [spellings(n, own) for n, own in rows]


def plain(cell: object) -> str:
    if (reference := values.reference(cell)) is None:
        raise ValueError("the reference is empty")
    return reference


def _asserted(cells: Sequence[object]) -> Meaning:
    """A cell has all of a row's assertions: promptfoo's strings, or its objects."""

    def spelled(cell: object) -> list[str]:
        found = []
        for each in cell if isinstance(cell, list) else [cell]:
            if isinstance(each, dict):
                value = each.get("value", "")
                value = assertions.as_value(value) if isinstance(value, list) else value
                each = f"{(kind := each.get('type'))}:{values.reference(value) or ''}"
                if assertions.parse(each) is None:
                    raise ValueError(f"the assertion {kind!s:.40} isn't supported")
            found.append(plain(each))
        return found

    def reference(cell: object) -> str:
        for each in (found := spelled(cell) or [plain(None)]):
            assertions.parse(each)
        return assertions.as_reference(found)

    def is_plain(cell: object) -> bool:
        try:
            return len(found := spelled(cell)) == 1 and assertions.parse(found[0]) is None
        except ValueError:
            return False

    if all(map(is_plain, cells)):
        return Meaning(lambda cell: (spelled(cell) or [plain(None)])[0])
    return Meaning(reference, Pick("assertions", "the references are promptfoo's assertions"))


def _listed(name: str, cells: Sequence[object], lists: Lists | None) -> Meaning | None:
    """None unless the cells are lists."""
    named_set, plural = bool(_NAMES_A_SET.search(key(name))), key(name).endswith("s")
    found = [items for cell in cells if (items := items_of(cell))]
    mark = None
    if lists or named_set or plural or any(isinstance(each[0], str) for each in found):
        mark = None if found else _separator(cells, "|;," if lists or named_set else "|;")
    else:
        found = []  # A list of numbers is one answer, as a vector is.
    if mark:
        found = [_split(cell, mark) for cell in cells]
    mixes = _recombine(found)
    if not found or (mark and not (lists or plural or mixes)):
        return None

    def parts(cell: object) -> list[object]:
        listed = _split(cell, mark) if mark else items_of(cell)
        return [plain(cell)] if listed is None else listed

    def alternatives(cell: object) -> str:
        return any_of([*map(plain, parts(cell) or [None])])

    def as_list(cell: object) -> str:
        return plain(parts(cell))

    names_answers = bool(_NAMES_ALTERNATIVES.search(key(name)))
    # As sets, all one-hot vectors are equal, and so are a sentence's tags in any order.
    repeats = not names_answers and fmean(len(set(each)) < len(each) for each in found) > 0.1
    unclear = repeats or (named_set or mixes) == names_answers
    if lists is None and unclear and max(map(len, found)) > 1:
        raise CausewayError(
            f"{name!r} holds lists, such as {json.dumps(max(found, key=len), default=str):.80}: "
            "pass --lists any if each item is a right answer, --lists all if a reply must give "
            "them all, or --lists ordered if it must give them in order"
        )
    match lists or ("all" if (named_set or mixes) and not names_answers else "any"):
        case "any":
            return Meaning(alternatives, note="any item of a list")
        case "all":
            return Meaning(as_list, Pick("fields", "the references are sets"), "a list as a set")
        case _:
            return Meaning(as_list, Pick("exact", "the references are lists in order"))


def items_of(cell: object) -> list[object] | None:
    """A list of plain values, or its text as JSON, Python or NumPy writes it."""
    if isinstance(cell, str) and (cell.lstrip().startswith("[") or "answer_start" in cell):
        text, cell = _ARRAY.sub("", cell), whole_json(cell)
        if cell is None and _QUOTED_LIST.match(text):
            try:
                cell = ast.literal_eval(_BETWEEN_QUOTED.sub(", ", text.strip()))
            except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return None
    if isinstance(cell, dict) and cell.keys() == _SPAN:
        cell = cell["text"]
    if isinstance(cell, list) and all(isinstance(e, dict) and e.keys() == _SPAN for e in cell):
        cell = [each["text"] for each in cell]
    flat = isinstance(cell, list) and not any(isinstance(each, dict | list) for each in cell)
    return cell if flat and isinstance(cell, list) else None


def _separator(cells: Sequence[object], marks: str) -> str | None:
    """What stands between short items, in a column of text."""
    texts = [cell for cell in cells if isinstance(cell, str) and not is_number(cell)]
    if any(whole_json(text) is not None for text in texts):
        return None
    for mark in marks:
        parts = [part for text in texts if mark in text for part in text.split(mark)]
        if parts and all(len(part.split()) <= LABEL_WORDS for part in parts):
            return mark
    return None


def _split(cell: object, mark: str) -> list[object]:
    parts = cell.split(mark) if isinstance(cell, str) else [] if cell is None else [str(cell)]
    return [part.strip() for part in parts if part.strip()]


def _recombine(lists: Sequence[Sequence[object]]) -> bool:
    """Whether most items keep changing company and place, as labels do and an alias doesn't."""
    company: dict[object, set[frozenset[object]]] = defaultdict(set)
    places: dict[object, set[bool]] = defaultdict(set)
    for items in lists:
        for place, item in enumerate(items):
            company[item].add(frozenset(items))
            places[item] |= {place == 0, place != len(items) - 1}
    shared = [item for item, sets in company.items() if max(map(len, sets)) > 1]
    mixing = [item for item in shared if len(company[item]) > 1 and len(places[item]) > 1]
    return bool(shared) and len(mixing) >= 0.6 * len(shared) and len(company) <= len(lists) / 2


def _final(text: str) -> str:
    """What follows a last `####`, or stands in a last `\\boxed{}`."""
    if found := _HASHES.search(text):
        return found[1].strip()
    return next((str(inner) for _, inner in reversed(_BOXED.findall(text))), text)


def _amount(text: str) -> str:
    """Without a spreadsheet's spaces between thousands, and with its minus sign in front."""
    text = _SPACED_THOUSANDS.sub("", text.strip())
    return f"-{found[1] or found[2]}" if (found := _NEGATIVE.fullmatch(text)) else text


def _amounts(name: str, texts: Sequence[str]) -> Meaning:
    """The column's other numbers say whether 2.400 and 2,400 are thousands or decimals."""
    comma, point = (next(filter(m.search, texts), None) for m in (_DECIMAL_COMMA, _DECIMAL_POINT))
    if comma and point and (either := next(filter(_EITHER.search, texts), None)):
        raise CausewayError(
            f"{name!r} has both {comma!r} and {point!r}, so {either!r} can be read in two ways: "
            "write its numbers in one"
        )

    if not (comma or point) and (either := next(filter(_ROUND_THOUSANDS.search, texts), None)):
        raise CausewayError(
            f"nothing in {name!r} says whether the point in {either!r} marks thousands or "
            "decimals: write it without the point, or without the last 0"
        )

    def reference(cell: object) -> str:
        if str(cell).strip().casefold() in _NO_NUMBER:
            raise ValueError(f"the reference is {cell!r}, among numbers")
        if not isinstance(cell, str) or not is_number(amount := _amount(plain(cell))):
            return plain(cell)
        if comma:
            amount = _EITHER.sub(lambda m: m[1] + ("." if m[2] == "," else "") + m[3], amount)
        return cell if amount == cell.strip() else amount

    return Meaning(reference)
