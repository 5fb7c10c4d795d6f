"""Comparing JSON field by field, where the order of a list doesn't matter."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import regex

from reward.importing import ALONE
from reward.numbers import GROUPED, fold, last_number
from reward.replies import json_values, without_thinking

MOST_PAIRINGS = 250_000
"""Beyond this many ways to pair records that differ, they are paired in their order."""

_ABSENT = object()
_BETWEEN_LABELS = regex.compile(r"[,;|\n、，]")
_BULLET = regex.compile(r"\A\s*+(?:[-*•]|[0-9]{1,2}[.)])\s")
_DECIMAL = regex.compile(rf"-?\p{{Sc}}?(?:{GROUPED}|0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:e[-+][0-9]++)?")


def field_matches(reply: str, reference: str) -> dict[str, bool]:
    """Whether the reply has each field right, by the field's path, such as `items[0].price`.

    The fields of a record that the reference lacks are wrong, under paths like `items[+1].price`.
    """
    reply = without_thinking(reply)
    if not (wanted := [*json_values(without_thinking(reference))]):
        return {}
    return dict(_compare(_counterpart(reply, wanted[-1]), wanted[-1]))


def _counterpart(reply: str, wanted: object) -> object:
    """A list may also come as an object's only field or, if it is of labels, as plain text."""
    given = [*json_values(reply)]
    if isinstance(wanted, list):
        only = (each for value in given if isinstance(value, dict) for each in value.values())
        given = [*(only if given and len(given[-1]) == 1 else ()), *given]
        if not given and wanted and not _has_records(wanted):
            labels = (_BULLET.sub("", each) for each in _BETWEEN_LABELS.split(reply.strip("[] \n")))
            return [label for each in labels if (label := each.strip(" \"'`*."))]
    return next((value for value in reversed(given) if type(value) is type(wanted)), _ABSENT)


def _compare(given: Any, wanted: Any) -> Iterator[tuple[str, bool]]:
    pending = [("", given, wanted)]
    while pending:
        path, given, wanted = pending.pop()
        if isinstance(wanted, dict) and wanted:
            found = given if isinstance(given, dict) else {}
            prefix = f"{path}." if path else ""
            pending += [(prefix + k, found.get(k, _ABSENT), wanted[k]) for k in reversed(wanted)]
        elif isinstance(wanted, list) and _has_records(wanted):
            records = given if isinstance(given, list) else []
            places = _pairing(records, wanted)
            invented = sorted(set(range(len(records))) - set(places.values()))
            pending += [(f"{path}[+{n}]", _ABSENT, records[at]) for n, at in enumerate(invented, 1)]
            pending += [
                (f"{path}[{n}]", records[places[n]] if n in places else _ABSENT, wanted[n])
                for n in reversed(range(len(wanted)))
            ]
        elif isinstance(wanted, list) and isinstance(given, list):
            yield path or "[]", Counter(map(_value, given)) == Counter(map(_value, wanted))
        else:
            yield path or "[]", _value(given) == _value(wanted)


def _has_records(values: list[Any]) -> bool:
    return any(isinstance(each, dict | list) for each in values)


def _pairing(given: list[Any], wanted: list[Any]) -> dict[int, int]:
    """For each wanted record the given one that it is paired with, so that most fields agree."""
    ours, theirs = [_leaves(each) for each in wanted], [_leaves(each) for each in given]
    free = defaultdict(list)
    for at, leaves in enumerate(theirs):
        free[leaves].append(at)
    places = {n: free[leaves].pop() for n, leaves in enumerate(ours) if free[leaves]}
    rows = [n for n in range(len(ours)) if n not in places]
    columns = sorted(at for left in free.values() for at in left)
    if not 1 < len(rows) * len(columns) <= MOST_PAIRINGS:
        return places | dict(zip(rows, columns, strict=False))
    with ALONE:
        from scipy.optimize import linear_sum_assignment

    shared = [[len(ours[n] & theirs[at]) for at in columns] for n in rows]
    best = zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    return places | {rows[row]: columns[column] for row, column in best}


def _leaves(record: object) -> frozenset[tuple[str, object]]:
    """Its plain values, each with the keys that lead to it."""
    found, pending = set(), [("", record)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{path}.{key}", each) for key, each in value.items()]
        elif isinstance(value, list):
            pending += [(path, each) for each in value]
        else:
            found.add((path, _value(value)))
    return frozenset(found)


def _value(value: object) -> object:
    """What is compared of one field. Its punctuation counts: it may be an address or a code."""
    if isinstance(value, dict | list):
        return object() if value else type(value)
    if value is None or value is _ABSENT:
        return value
    text = " ".join(fold(str(value)).split()).removesuffix(".")
    return last_number(text) if _DECIMAL.fullmatch(text) else text
