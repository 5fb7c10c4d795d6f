"""A route's system prompt as fixed text around variable parts, inferred from its traffic."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import Self

import msgspec

from policies.routes import alignment
from policies.routes.alignment import DATE, MARKER, SENTENCE_END, TEXT, VALUE
from policies.routes.dates import ANY_DAY

PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")

SETTLED = 8
"""Requests in a row that must carry a new text before it counts as an edit."""

STRAY_SHARE = 0.02
"""The share of requests that may miss the template without changing it."""

_KINDS = {DATE: "date", VALUE: "value", TEXT: "text"}


class Template(msgspec.Struct, frozen=True):
    """Fixed `parts` with one placeholder between each two.

    A placeholder's name says what it takes: `date_1` a date, `value_1` anything within one
    sentence, `text_1` anything. The narrow kinds keep a rule that the team adds beside a variable
    part from passing as more of that part.
    """

    parts: tuple[str, ...]
    placeholders: tuple[str, ...] = ()

    @classmethod
    def literal(cls, text: str) -> Self:
        """The template that matches `text` and nothing else."""
        return cls((text,))

    @property
    def text(self) -> str:
        """The prompt with `{{name}}` for each variable part."""
        return self._join([f"{{{{{name}}}}}" for name in self.placeholders])

    @property
    def version(self) -> str:
        """A digest that changes when the fixed text or a placeholder does."""
        return hashlib.blake2b(self.text.encode(errors="surrogatepass"), digest_size=6).hexdigest()

    def match(self, prompt: str) -> Mapping[str, str] | None:
        """The variable parts of `prompt`, or None if it has another form. Never backtracks."""
        first, last = self.parts[0], self.parts[-1]
        if not self.placeholders:
            return {} if prompt == first else None
        start, limit = len(first), len(prompt) - len(last)
        if start > limit or not prompt.startswith(first) or not prompt.endswith(last):
            return None
        values = {}
        for index, name in enumerate(self.placeholders, 1):
            part = self.parts[index]
            earliest = start
            if name.startswith("date"):
                if not (date := ANY_DAY.match(prompt, start, limit)):
                    return None
                earliest = date.end()
            end = limit if index == len(self.placeholders) else prompt.find(part, earliest, limit)
            if end < 0 or (earliest > start and end != earliest):
                return None
            if name.startswith("value") and SENTENCE_END.search(prompt, start, end):
                return None
            values[name] = prompt[start:end]
            start = end + len(part)
        return values

    def _join(self, values: Sequence[str]) -> str:
        return "".join(part + value for part, value in zip(self.parts, [*values, ""], strict=True))


def fill(text: str, values: Mapping[str, str]) -> str:
    """Put values in for placeholders, in one pass, so that a value is never itself expanded."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text) if values else text


def revise(current: Template | None, prompts: Sequence[str]) -> Template:
    """The template for a route's recent prompts, given oldest first and with their repeats.

    A difference is an *edit* when the old form stops for good and the prompts since then do not
    vary in that place: the template is then inferred from those prompts alone. Any other lasting
    difference is a *variable part*, and widens the template. A few strays change nothing.
    """
    if not prompts:
        return current or Template.literal("")
    template = current or _generalize(prompts[:1])
    fits = [template.match(prompt) is not None for prompt in prompts]
    since = prompts[len(prompts) - _run_length(fits, False) :]
    if since and not _covers(_generalize(since), template):
        if len(since) >= min(SETTLED, len(prompts)):
            return revise(None, since) if current or any(fits) else _generalize(since)
        prompts, fits = prompts[: -len(since)], fits[: -len(since)]  # too early to tell
    if current is None or _keeps_missing(fits):
        start = fits.index(True) if any(fits) else 0
        return _generalize(_typical(prompts[start:]), template)
    edited = _since_addition(template, prompts)
    return _generalize(edited) if edited else template


def _run_length(flags: Sequence[bool], value: bool) -> int:
    return sum(1 for _ in takewhile(lambda flag: flag == value, reversed(flags)))


def _keeps_missing(fits: Sequence[bool]) -> bool:
    """Whether misses are frequent and still coming, unlike those left from before an edit."""
    misses = fits[fits.index(True) :].count(False) if any(fits) else len(fits)
    return _run_length(fits, True) < SETTLED and misses > max(2, STRAY_SHARE * len(fits))


def _typical(prompts: Sequence[str]) -> list[str]:
    """Leave out prompts that lack much of the wording nine in ten have; they would erase it."""
    words = [set(prompt.split()) for prompt in prompts]
    seen = Counter(word for some in words for word in some)
    usual = {word for word, times in seen.items() if times >= 0.9 * len(prompts)}
    return [p for p, w in zip(prompts, words, strict=True) if len(usual - w) <= 0.25 * len(usual)]


def _since_addition(template: Template, prompts: Sequence[str]) -> Sequence[str]:
    """The prompts since a fixed sentence appeared at an end of a `text` part, which hides it."""
    for name, value in (template.match(prompts[-1]) or {}).items():
        found = alignment.sentences(value.strip()) if name.startswith("text") else []
        for sentence in found[:1] + found[-1:]:
            holds = [sentence in prompt for prompt in prompts]
            since = prompts[len(prompts) - _run_length(holds, True) :]
            is_new = holds.count(True) == len(since) <= len(prompts) - SETTLED
            if is_new and len({(template.match(p) or {}).get(name) for p in since}) >= 2 * SETTLED:
                return since
    return ()


def _generalize(prompts: Sequence[str], template: Template | None = None) -> Template:
    """Widen `template` until it matches every prompt."""
    template = template or _from_shape(alignment.shape_of(prompts[0]))
    for prompt in dict.fromkeys(prompts):
        if template.match(prompt) is None:
            shape = alignment.merge(_to_shape(template), alignment.shape_of(prompt))
            template = _from_shape(shape)
            if template.match(prompt) is None:  # a value holds the text that should follow it
                template = _from_shape(MARKER.sub(TEXT, shape))
    return template


def _covers(wide: Template, narrow: Template) -> bool:
    return wide.match(_to_shape(narrow).replace(DATE, "2000-01-01")) is not None


def _to_shape(template: Template) -> str:
    markers = {kind: marker for marker, kind in _KINDS.items()}
    return template._join([markers[name.partition("_")[0]] for name in template.placeholders])


def _from_shape(shape: str) -> Template:
    """Number the markers of each kind, skipping names that the prompt itself spells out."""
    pieces = MARKER.split(shape)
    taken = set(PLACEHOLDER.findall(shape))
    numbers = {marker: count(1) for marker in _KINDS}
    names = (
        next(name for n in numbers[marker] if (name := f"{_KINDS[marker]}_{n}") not in taken)
        for marker in pieces[1::2]
    )
    return Template(tuple(pieces[::2]), tuple(names))
