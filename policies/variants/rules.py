"""An appended variant as a list of rules, one a line, that grows by small edits.

A long prompt that is rewritten whole loses what it held (Zhang et al., "Agentic Context
Engineering"). So the writer returns only its edits, and they are applied here.
"""

import re
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from policies.variants.nearest import SLOT

ALIKE = 0.7
"""The share of their words that two rules have in common, if one only restates the other."""

_BULLET = re.compile(r"\s*[-*•]\s+")
_DROP = re.compile(r"\W*drop(?: rule)?\W{0,3}(\d{1,3})\W*", re.IGNORECASE)
_SENTENCE_START = re.compile(r"(?<=[.!?]) +(?=\S)|(?<=[。！？])")


class Draft(NamedTuple):
    """The children that a writer's candidate may mean, the likelier first."""

    readings: list[str]
    aimed: bool
    """It answers the cases that were shown, and isn't general advice."""

    def less(self, known: Container[str]) -> "Draft":
        """General advice that is known in any reading has had its turn."""
        new = [text for text in self.readings if text not in known]
        return Draft(new if self.aimed or new[-1:] == self.readings[-1:] else [], self.aimed)


def of(text: str) -> list[str]:
    """A variant's rules. The place for nearest examples is not one."""
    return [line.rstrip() for line in SLOT.sub("", text).splitlines() if line.strip()]


def draft(parent: str, edits: str, lessons: Sequence[str] = (), requests: str = "") -> Draft:
    """Apply a writer's candidate to its parent. It was shown `requests`, and their `lessons`.

    It was asked for a list of edits. Plain prose may instead be meant to take the parent's place.
    """
    lines = of(edits)
    dropped = {int(found[1]) for line in lines if (found := _DROP.fullmatch(line))}
    new = "\n".join(line for line in edits.splitlines() if not _DROP.fullmatch(line)).strip()
    kept = [rule for number, rule in enumerate(of(parent), 1) if number not in dropped]
    listed = bool(dropped) or all(map(_BULLET.match, lines))
    shown = " ".join([requests, *lessons])
    texts = [joined("\n".join(kept), new, shown) if kept or listed else new]
    if not listed:
        texts.append(new)
    children = dict.fromkeys(_with_slot(text, parent) for text in texts if text)
    return Draft([child for child in children if child != parent], listed or states(new, lessons))


def states(text: str, lessons: Iterable[str]) -> bool:
    """Whether it has most of the words of a lesson. A bare number turns up anywhere by chance."""
    words = set(_gist(text))
    wanted = ({word for word in _gist(lesson) if not word.isdigit()} for lesson in lessons)
    return any(len(lesson & words) > len(lesson) / 2 for lesson in wanted)


def joined(first: str, second: str, shown: str | None = None) -> str:
    """The rules of `first`, then whatever `second` adds to them, sentence by sentence.

    A rule that restates an earlier one takes its place. `shown` is what its writer had read.
    A list closes with the form of a reply, which a small model forgets unless it reads that last.
    So the closing rule of `second` stays at the end, even if `first` has it.
    """
    stems = {rule: _stems(rule) for rule in of(first)}
    known = {_gist(sentence) for rule in stems for sentence in _SENTENCE_START.split(rule)}
    rules, taught = of(first), _stems(second if shown is None else shown)
    for rule in of(second):
        sentences = _SENTENCE_START.split(rule)
        if any(map(str.isalpha, new := " ".join(s for s in sentences if _gist(s) not in known))):
            words = stems[new] = _stems(new)
            # Rules of one pattern differ in a word or two, but then the cases supplied those.
            learned = words & taught
            rules = [r for r in rules if not (learned <= stems[r] and _alike(words, stems[r]))]
            rules.append(new)
    if rules != of(first) and (closing := of(second)[-1]) in rules:
        rules.append(rules.pop(rules.index(closing)))
    return _with_slot("\n".join(rules), first + second)


def added(parent: str, child: str) -> list[str]:
    inherited = set(of(parent))
    return [rule for rule in of(child) if rule not in inherited]


def echoed(parent: str, candidates: Iterable[str]) -> bool:
    """Whether they repeat most of a list. A rule or two may well be restated on purpose."""
    repeated = {rule for text in candidates for rule in of(text)}.intersection(of(parent))
    return len(repeated) > max(2, len(of(parent)) / 2)


def without(text: str, rules: Iterable[str]) -> str:
    unwanted = set(rules)
    return _with_slot("\n".join(rule for rule in of(text) if rule not in unwanted), text)


def fitted(text: str, max_chars: int, spared: Iterable[str] = ()) -> str:
    """The text within `max_chars`. The latest rules go first, as they mend the rarest failures.

    The `spared` ones and the closing one go last.
    """
    latest_first = of(text)[::-1]
    for rule in sorted(latest_first, key={*spared, *latest_first[:1]}.__contains__):
        if len(text) <= max_chars:
            break
        text = without(text, [rule])
    return text


def _alike(first: set[str], second: set[str]) -> bool:
    return len(first & second) >= ALIKE * len(first | second)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s") for word in _gist(text)}


def _with_slot(text: str, source: str) -> str:
    """Examples stay at the end, so that the rules before them are cached with the baseline."""
    slot = SLOT.search(source)
    return f"{text}\n\n{slot[0]}".lstrip() if slot else text


def _gist(sentence: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[\w<>=]+", sentence.casefold()))
