"""Which application a system prompt comes from, judged by the sentences it shares with others."""

import hashlib
import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

UNPROMPTED = "no-system-prompt"
UNSORTED = "unsorted"
"""Takes one-off prompts once there are too many. They share nothing, so nothing is learned."""

FOUNDED_NAME = "[a-z-]+-[0-9a-f]{6}"
"""The form of a discovered route's name, by which it is told from one that a person chose."""

MAX_ROUTES = 1000
FREE_ROUTES = 100
"""Up to here a new prompt gets a route at first sight; from here on it must recur first."""

RECURRENCES = 10
FAMILY = 4
"""Routes that may open with the same words before the rest is taken for retrieved text."""

_READ_CHARS = 64_000
_KEPT_SENTENCES = 512
_LONG = 300  # letters in common, from which a prompt may be part of a much longer one
_WAITING = 10_000

_MATERIAL = (
    r"(?:context|documents?|docs|sources?|passages?|excerpts?|snippets?|articles?|results"
    r"|knowledge(?:[ _]base)?|memories|transcript|history|references?|information|notes)"
)
_TAGGED = re.compile(rf"<((?:\w{{1,20}}[_-])?{_MATERIAL})\b[^<>\n]{{0,200}}>", re.IGNORECASE)
_LEAD_IN = re.compile(
    rf"(?:^|(?<=[.!?] ))(?:#+ |\*\*|\[|-+ ?)?(?:[\w']+ ){{0,5}}{_MATERIAL}"
    r"(?:(?: \w+){0,5}\**:|[\]* -]*$)",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"[\n。！？，]|[.!?] ")
_WORD = re.compile(r"\w+(?:[-'’@.:/]\w+)*|:")
_FIELD = re.compile(r"\b((?:name|user|customer|id|email|city|location)(?: is|:)) [^,;]*", re.I)
_BEFORE_A_KIND = frozenset({"a", "an", "the", "in", "into", "on", "about", "write", "only"})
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


def sketch(prompt: str) -> Sketch:
    """Summarize a prompt, in time bounded by its first 64,000 characters."""
    pieces = _SENTENCE_END.split(_instructions(prompt[:_READ_CHARS]))
    sentences = [words for piece in pieces if (words := _fixed_words(piece))][:_KEPT_SENTENCES]
    weights = {_hash(words): _weight(words) for words in sentences}
    lead = [word for words in sentences[:10] for word in words][:10]
    slug = _slug(lead)
    return Sketch(
        name=f"{slug}-{_digest(list(weights))}" if prompt.strip() else UNPROMPTED,
        weights=weights,
        opening=next(iter(weights), 0),
        family=f"{slug}-{_digest(lead)}-mixed" if len(lead) == 10 else None,
    )


class Catalog:
    """The known routes, oldest first. Of those that a prompt resembles, the oldest takes it.

    Replicas that found two names for one application therefore agree once they know each other's.
    """

    def __init__(self, known: Iterable[tuple[str, Sketch]] = ()) -> None:
        self.entries: list[tuple[str, Sketch]] = []
        self._totals: list[int] = []
        self._holders: defaultdict[int, list[int]] = defaultdict(list)
        self._families: Counter[str | None] = Counter()
        self._waiting: Counter[str] = Counter()
        for route, example in known:
            self.add(route, example)

    def add(self, route: str, example: Sketch) -> None:
        """Record a prompt of a route. A route has a second once its prompt has been edited."""
        for sentence in example.weights:
            self._holders[sentence].append(len(self.entries))
        self.entries.append((route, example))
        self._totals.append(sum(example.weights.values()))
        self._families[example.family] += route == example.name

    def find(self, prompt: Sketch) -> str | None:
        """The route that this prompt belongs to, if it is known."""
        if not prompt.weights:
            return prompt.name
        shared: defaultdict[int, int] = defaultdict(int)
        for sentence, weight in prompt.weights.items():
            for index in self._holders.get(sentence, ()):
                shared[index] += weight
        total = sum(prompt.weights.values())
        for index in sorted(shared):
            route, example = self.entries[index]
            if _alike(shared[index], total, self._totals[index], prompt.opening == example.opening):
                return route
        return None

    def place(self, prompt: Sketch) -> tuple[str, bool]:
        """The prompt's route, founded if need be, and whether that answer is final.

        Where prompts keep coming that resemble nothing, each waits in a shared route until it has
        recurred, so that endless unique prompts can't crowd out an application.
        """
        if route := self.find(prompt):
            return route, True
        shared = prompt.family if self._families[prompt.family] >= FAMILY else None
        if shared or len(self.entries) >= FREE_ROUTES:
            if len(self._waiting) >= _WAITING:
                self._waiting.clear()
            self._waiting[prompt.name] += 1
            if self._waiting[prompt.name] < RECURRENCES or len(self.entries) >= MAX_ROUTES:
                return shared or UNSORTED, False
        self.add(prompt.name, prompt)
        return prompt.name, True


def _alike(shared: int, ours: int, theirs: int, same_opening: bool) -> bool:
    """A prompt says what it is in its first sentence, so one that opens otherwise needs more."""
    if shared >= _LONG:
        return shared >= (0.5 if same_opening else 0.75) * min(ours, theirs)
    return 2 * shared >= (0.6 if same_opening else 0.8) * (ours + theirs)


def _instructions(prompt: str) -> str:
    """Leave out material that is labelled as such: a `<context>` block, or all after `Sources:`."""
    if tag := _TAGGED.search(prompt):
        _, closed, rest = prompt[tag.end() :].rpartition(f"</{tag[1]}>")
        if closed:
            prompt = f"{prompt[: tag.start()]}\n{rest}"
    lead_in = _LEAD_IN.search(prompt, 20)
    return prompt[: lead_in.end()] if lead_in else prompt


def _fixed_words(sentence: str) -> list[str]:
    """Drop numbers, fields' values and names. "A Python expert" names a kind, which stays."""
    kept: list[str] = []
    previous = ""
    for word in _WORD.findall(_FIELD.sub(r"\1", sentence)):
        is_name = previous and word[0].isupper() and not word.isupper()
        if is_name and previous not in _BEFORE_A_KIND:
            continue
        previous = word.lower()
        if word.isalpha() or not any(c.isdigit() or c == "@" for c in word):
            kept.append(previous)
    return kept


def _weight(words: list[str]) -> int:
    return 1 + sum(len(word) for word in words if word not in _STOCK)


def _hash(words: list[str]) -> int:
    return zlib.crc32(" ".join(words).encode())


def _digest(items: list[int] | list[str]) -> str:
    return hashlib.blake2b(msgspec.json.encode(items), digest_size=3).hexdigest()


def _slug(words: list[str]) -> str:
    """Up to three telling words, in ASCII so that the name can travel in a header."""
    telling = " ".join(word for word in words if word not in _STOCK) or "assistant"
    plain = unicodedata.normalize("NFKD", telling).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z]{2,14}", plain)[:3]) or "route"
