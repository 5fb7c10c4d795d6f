"""A whole prompt that the team wrote, read against the route's template.

A draft may name the variable parts, keep the blanks of the application's source code, or be pasted
from one request with that day's values in it. Each is turned into the template's placeholders.
"""

import re
from collections.abc import Iterable
from itertools import pairwise

import regex

from policies.routes.alignment import SENTENCE_END, sentences
from policies.routes.dates import ANY_DAY, CALENDAR
from policies.routes.templates import PLACEHOLDER, Template, fill

_BLANK = re.compile(r"\{\{ ?[\w.]{1,60} ?\}\}|\$?\{[\w.]{1,60}\}")
_WORD = regex.compile(r"[\p{Han}\p{Thai}\p{Hiragana}\p{Katakana}]|\w+")
_ANCHORS = (120, 60, 30, 15, 8, 4)  # characters of fixed text, by which a part's place is found
_NEARBY = 60
_SHORTEST_VALUE = 3
_SHORTEST_SENTENCE = 4  # words, for one that two prompts wouldn't open with by chance

Span = tuple[int, int]


class Unreadable(ValueError):
    """The message completes "the prompt ..."."""


def read(draft: str, template: Template, logged: Iterable[str] = ()) -> str:
    """The draft with `{{name}}` for each variable part. `logged` are the route's recent prompts.

    A draft that names any of the parts may leave out the others, but never keeps a request's value.
    """
    if not (text := draft.strip()):
        raise Unreadable("is empty")
    pasted, named = text, set(PLACEHOLDER.findall(text)) & set(template.placeholders)
    seen = [values for prompt in logged if (values := template.match(prompt))]
    for index, name in enumerate(template.placeholders):
        if name not in named:
            known = sorted({each[name].strip() for each in seen} - {""}, key=len, reverse=True)
            text = _place(text, template, index, known, optional=bool(named))
    _refuse_leftovers(pasted, text, template)
    for blank in PLACEHOLDER.finditer(text):
        if blank[0] not in template.text:
            parts = ", ".join(map(_marked, template.placeholders)) or "none"
            raise Unreadable(f"holds {blank[0]}, and the route's variable parts are: {parts}")
    return template.text if text == template.text.strip() else text


def is_copy(text: str, template: Template) -> bool:
    """Whether it is the baseline after an edit, and not something to add to it."""
    ours, theirs = _pairs(text), set().union(*map(_pairs, template.parts))
    shared = len(ours & theirs)
    opening = _words(next(iter(sentences(template.parts[0].strip())), ""))
    return (
        shared > len(theirs) / 2
        or (shared > len(ours) / 2 and len(ours) > len(theirs) / 4)
        or (len(opening) >= _SHORTEST_SENTENCE and _words(text)[: len(opening)] == opening)
    )


def is_shipped(draft: str, template: Template) -> bool:
    """Whether a route's new template is this draft, whatever it calls its variable parts."""
    dates = {name: "2000-01-01" for name in template.placeholders if name.startswith("date")}
    sent = " ".join(fill(template.text, dates).split())
    return _template_of(" ".join(draft.split())).match(sent) is not None


def _refuse_leftovers(pasted: str, text: str, template: Template) -> None:
    """A value that stands once more may vary too, as a name does, or be a new rule's subject."""
    for name, value in (_template_of(text).match(pasted) or {}).items():
        if _is_distinct(value, template) and _whole_word(value).search(PLACEHOLDER.sub("", text)):
            raise Unreadable(
                f"holds {value[:40]!r} more than once: write {_marked(name)} wherever it varies"
            )


def _template_of(text: str) -> Template:
    pieces = PLACEHOLDER.split(text)
    return Template(tuple(pieces[::2]), tuple(pieces[1::2]))


def _place(text: str, template: Template, index: int, known: list[str], *, optional: bool) -> str:
    """The text with one placeholder where its value was. `known` are values that requests had.

    An `optional` one is never guessed at, and may be missing.
    """
    name, before = template.placeholders[index], template.parts[index]
    start = 0 if index == 0 and not before.strip() else _end_of(before, text, template)
    moved = _moved(text, template, name, known)
    if optional and moved and text[slice(*moved)] not in known:
        moved = None  # a date of the prompt's own
    if start is None:
        span = moved
    else:
        guessing = name.startswith("value") and not optional
        guess = _guessed(text, start, template.parts[index + 1]) if guessing else None
        nearby = moved if moved and 0 <= moved[0] - start < _NEARBY else None
        span = _certain(text, start, name, known) or nearby or guess
    if span is None:
        if optional or (name.startswith("date") and start is None and not CALENDAR.search(text)):
            return text  # The edit took the part out.
        context = " ".join(before.split()[-6:])
        where = f'after "{context}"' if context else "at the start"
        raise Unreadable(
            f"doesn't show what became of the part that varies {where}: "
            f"write {_marked(name)} in its place"
        )
    value = text[span[0] : span[1]]
    if _BLANK.fullmatch(value):
        return text.replace(value, _marked(name))
    return text[: span[0]] + _marked(name) + text[span[1] :]


def _end_of(fixed: str, text: str, template: Template) -> int | None:
    """Where the draft has the last words of this fixed text, if they can be no others."""
    for tail in (fixed[-size:].lstrip() for size in _ANCHORS):
        if tail and text.count(tail) == template.text.count(tail) == 1:
            return text.index(tail) + len(tail)
    return None


def _certain(text: str, start: int, name: str, known: list[str]) -> Span | None:
    found = _BLANK.match(text, start) or (name.startswith("date") and ANY_DAY.match(text, start))
    seen = (_whole_word(value).match(text, start) for value in known if value in text)
    return found.span() if (found := found or next(filter(None, seen), None)) else None


def _moved(text: str, template: Template, name: str, known: list[str]) -> Span | None:
    """For a part whose sentence was reworded: the one value that a request had, or the one date."""
    seen = (value for value in known if value in text and _is_distinct(value, template))
    for pattern in [CALENDAR] if name.startswith("date") else map(_whole_word, seen):
        if len(found := list(pattern.finditer(text))) == 1:
            return found[0].span()
    return None


def _guessed(text: str, start: int, after: str) -> Span | None:
    """A short value that no request had runs to the next fixed text, within its sentence.

    A long one is never guessed at: it could hide a rule that was added.
    """
    stop = SENTENCE_END.search(text + " ", start)
    limit = stop.start() if stop else len(text)
    heads = (after[:size].rstrip(" ") or after[:1] for size in (*_ANCHORS, 1))
    ends = (text.find(head, start + 1, limit + len(head)) for head in heads)
    return next(((start, end) for end in (ends if after.strip() else [limit]) if end > start), None)


def _is_distinct(value: str, template: Template) -> bool:
    return len(value) >= _SHORTEST_VALUE and not any(value in part for part in template.parts)


def _whole_word(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9_]){re.escape(value)}(?![A-Za-z0-9_])")


def _marked(name: str) -> str:
    return f"{{{{{name}}}}}"


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(_words(text)))
