"""A system prompt reduced to the sentences that say which application it comes from."""

import hashlib
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from policies.routes import boilerplate
from policies.routes.dates import CALENDAR, TODAY

UNPROMPTED = "no-system-prompt"

FOUNDED_NAME = "[a-z-]+-[0-9a-f]{6}"
"""The form of a discovered route's name, by which it is told from one that a person chose."""

FRAMED_NAME = re.compile(f"{FOUNDED_NAME}-user")
"""The same for a route whose instructions are in the user message."""

_READ_CHARS = 64_000
_READ_SENTENCES = 1000
_LEAD_WORDS = 10
_MEMO_SENTENCES = 20_000

MATERIAL = (
    r"(?:context|documents?|docs|sources?|passages?|excerpts?|snippets?|articles?|results"
    r"|knowledge(?:[ _]base)?|memories|transcript|history|references?|information|notes)"
)
_TAGGED = re.compile(rf"<((?:\w{{1,20}}[_-])?{MATERIAL})\b[^<>\n]{{0,200}}>", re.IGNORECASE)
_FENCED = re.compile(rf"({MATERIAL}\b[^\n]{{0,80}})\n(-{{5,80}})\n", re.IGNORECASE)
_LEAD_IN = re.compile(
    rf"(?:#+ |\*\*|\[|-+ ?)?(?:[\w']+ ){{0,5}}{MATERIAL}"
    r"(?:(?: \w+){0,5}\**:|[\]*\s-]*$)",
    re.IGNORECASE,
)
_SENTENCE_ENDS = (". ", "! ", "? ", "。", "！", "？", "，")
_WORD = re.compile(r"\w+(?:[-'’@.:/]\w+)*|:")
_YEAR = re.compile(r"\d{4}")
_FIELD = re.compile(r"\b((?:name|user|customer|id|email|city|location)(?: is|:)) [^,;]*", re.I)
_SURELY_BEFORE_A_KIND = frozenset({"a", "an", "into", "on", "about", "write", "only"})
_BEFORE_A_KIND = _SURELY_BEFORE_A_KIND | {"the", "in"}
_IN_A_NAME = frozenset({"al", "bin", "da", "de", "del", "der", "di", "la", "van", "von"})
_STOCK = frozenset(
    "a ai am an and are as assistant at be by current date for from helpful i id in is it name "  # noqa: SIM905
    "now of on or pm s that the this time to today today's user user's who with you your".split()
)


class Sketch(msgspec.Struct, frozen=True):
    """A prompt without its dates, numbers, names and retrieved text, as hashes of sentences."""

    name: str
    """What a route founded on this prompt is called; every replica arrives at the same."""
    weights: dict[int, int]
    """The letters of each sentence, not counting words that any prompt might hold."""
    opening: int
    family: str | None
    """A route name that depends on the first ten words only."""
    marks: frozenset[str] | None = None
    """Its request's tools, and the fields that it takes and gives. None if not logged."""
    nameless_opening: int | None = None
    """The first sentence without its names even after "in" or "the", where a town's would be."""

    @property
    def closing(self) -> int:
        return next(reversed(self.weights), 0)


class _Sentence(NamedTuple):
    digest: int
    weight: int
    words: int
    nameless: int
    lead_in: int | None
    """The digest of a label such as `Sources:`, if the sentence starts with one."""


class Sketcher:
    """Makes sketches, and remembers sentences by hash: most come again in the next prompt."""

    def __init__(self) -> None:
        self._memo: dict[int, _Sentence] = {}

    def __call__(self, prompt: str, signature: str | None = "") -> Sketch:
        """Takes time bounded by the prompt's first 64,000 characters.

        `signature` has the names of the request's tools and of its schema's fields, one a line.
        """
        prompt, fields = boilerplate.strip(prompt)
        marks = sorted({*(signature or "").splitlines(), *fields})
        if len(self._memo) > _MEMO_SENTENCES:
            self._memo.clear()
        weights: dict[int, int] = {}
        lead: list[str] = []
        nameless = None
        for piece in islice(_pieces(prompt), _READ_SENTENCES):
            sentence = self._memo.get(hash(piece)) or self._read(piece)
            if sentence.lead_in is not None and weights:
                weights[sentence.lead_in] = 1
                break
            if sentence.words:
                nameless = nameless if weights else sentence.nameless
                weights[sentence.digest] = sentence.weight
                if len(lead) < _LEAD_WORDS:
                    lead = (lead + _fixed_words(piece))[:_LEAD_WORDS]
        slug = _slug(lead)
        return Sketch(
            name=f"{slug}-{_digest([*weights, *marks])}" if prompt.strip() else UNPROMPTED,
            weights=weights,
            opening=next(iter(weights), 0),
            family=f"{slug}-{_digest(lead)}-mixed" if len(lead) == _LEAD_WORDS else None,
            marks=None if signature is None else frozenset(marks),
            nameless_opening=nameless,
        )

    def _read(self, piece: str) -> _Sentence:
        words, label = _fixed_words(piece), _LEAD_IN.match(piece)
        weight = 1 + sum(len(word) for word in words if word not in _STOCK)
        lead_in = _hash(_fixed_words(label[0])) if label else None
        nameless = _hash(_fixed_words(piece, _SURELY_BEFORE_A_KIND))
        return self._memo.setdefault(
            hash(piece), _Sentence(_hash(words), weight, len(words), nameless, lead_in)
        )


def sketch(prompt: str, signature: str | None = "") -> Sketch:
    return Sketcher()(prompt, signature)


def framed_name(edge: str) -> str:
    return f"{_slug(_fixed_words(edge))}-{_digest([edge])}-user"


def _pieces(prompt: str) -> Iterator[str]:
    """The sentences outside a block such as `<context>`, or one between lines of dashes."""
    text = prompt[:_READ_CHARS]
    if tag := _TAGGED.search(text):
        _, closed, rest = prompt[tag.end() :].rpartition(f"</{tag[1]}>")
        if closed:
            text = f"{text[: tag.start()]}\n{rest[:_READ_CHARS]}"[:_READ_CHARS]
    if "\n-----" in text and (fence := _FENCED.search(text)):
        _, closed, rest = text[fence.end() :].rpartition(f"\n{fence[2]}")
        text = f"{text[: fence.end(1)]}\n{rest}" if closed else text
    for end in _SENTENCE_ENDS:
        text = text.replace(end, "\n")
    return filter(None, (piece.strip(" \t\r.!?") for piece in text.split("\n")))


def _fixed_words(sentence: str, before_a_kind: frozenset[str] = _BEFORE_A_KIND) -> list[str]:
    """Drop dates, numbers, fields' values and names. "A Python expert" is a kind, and stays."""
    kept: list[str] = []
    previous = ""
    sentence = TODAY.sub(r"\1", sentence)
    if _YEAR.search(sentence):  # far quicker than looking for a date
        sentence = CALENDAR.sub("", sentence)
    for word in _WORD.findall(_FIELD.sub(r"\1", sentence)):
        is_name = previous and word[0].isupper() and not word.isupper()
        if word in _IN_A_NAME or (is_name and previous not in before_a_kind):
            continue
        previous = word.lower()
        if word.isalpha() or not any(c.isdigit() or c == "@" for c in word):
            kept.append(previous)
    return kept


def _hash(words: list[str]) -> int:
    return zlib.crc32(" ".join(words).encode())


def _digest(items: Sequence[object]) -> str:
    return hashlib.blake2b(msgspec.json.encode(items), digest_size=3).hexdigest()


def _slug(words: list[str]) -> str:
    """Up to three telling words, in ASCII so that the name can travel in a header."""
    telling = " ".join(word for word in words if word not in _STOCK) or "assistant"
    plain = unicodedata.normalize("NFKD", telling).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z]{2,14}", plain)[:3]) or "route"
