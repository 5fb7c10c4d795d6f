"""Instructions inside the user message: a frame of fixed text around the query.

A frame is known by how its messages begin, or else by how they end. That needs no state beyond a
few recent messages, and gives it the same name on every replica.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from policies.routes import boilerplate
from policies.routes.sketches import MATERIAL, framed_name

RECURRENCES = 4
"""Different messages that must share an edge, among the latest `WINDOW`."""
WINDOW = 200
MAX_FRAMES = 100
EDGE_WORDS, EDGE_LETTERS = 8, 24
LEARNED_FROM = 200
_READ_CHARS = 400_000

_PIECE = re.compile(r".+?(?:[.!?:](?=\s)|[。！？：>]|(?=<)|$)\s*|\s+", re.MULTILINE)
_ASKS = re.compile(
    r"^(?:[#*\[ ]*(?:user(?:'s)? |the |follow[- ]up )?(?:question|query|input)[*\] ]*(?::|$)"
    r"|<(?:user_)?(?:question|query)>)\s*",
    re.IGNORECASE | re.MULTILINE,
)
_AFTER_THE_QUESTION = re.compile(
    r"</(?:user_)?(?:question|query)>"
    rf"|\n[#*\[ ]*(?:\w+ )?(?:answer|response|{MATERIAL})[*\] ]*(?::|$)",
    re.IGNORECASE | re.MULTILINE,
)
_HAS_MATERIAL = re.compile(
    rf"^[#*<\[ ]*(?:[^\W_]*+[ _]){{0,3}}{MATERIAL}(?: \w+){{0,3}} ?(?:[:>]|below\b|$)",
    re.IGNORECASE | re.MULTILINE,
)
_INTRODUCES_MATERIAL = re.compile(rf"{MATERIAL}\W*\Z", re.IGNORECASE)
_ORDER = re.compile(
    rf"\W*(?:extract|classify|summari[sz]e|translate|parse|rewrite|label|{MATERIAL})\b[^:>\n]*[:>]",
    re.IGNORECASE,
)


def labelled_question(message: str) -> str | None:
    """What follows `Question:` or the like, in a message that also brings labelled passages."""
    if "\n" not in message or len(message) > _READ_CHARS:
        return None
    if fields := boilerplate.inputs(message):
        asked = [text for name, text in fields if not _INTRODUCES_MATERIAL.search(name)]
        return "\n".join(asked or (text for _, text in fields))
    if not _HAS_MATERIAL.search(message):
        return None
    for label in list(_ASKS.finditer(message))[-1:]:
        end = _AFTER_THE_QUESTION.search(message, label.end())
        return message[label.end() : end.start() if end else None].strip() or None
    return None


@dataclass
class Frame:
    """`fixed` are the pieces of text that all its messages have had."""

    route: str
    fixed: set[str]
    seen: int = 0

    def query(self, message: str) -> str:
        """The variable part that isn't introduced as passages; of several, the shortest."""
        pieces = _pieces(message)
        if self.seen < LEARNED_FROM:
            self.seen += 1
            self.fixed.intersection_update(piece.strip() for piece in pieces)
        parts, before = [], ""
        for fixed, run in groupby(pieces, lambda piece: piece.strip() in self.fixed):
            if (text := "".join(run).strip()) and not fixed:
                parts.append((bool(_INTRODUCES_MATERIAL.search(before[-40:])), len(text), text))
            before = text
        return min(parts)[-1] if parts else message


class Frames:
    """The frames of the requests that have no system prompt."""

    def __init__(self) -> None:
        self._frames: dict[str, Frame] = {}
        self._recent: deque[tuple[int, set[str], set[int]]] = deque(maxlen=WINDOW)

    def find(self, message: str) -> Frame | None:
        return next(filter(None, map(self._frames.get, _edges(message))), None)

    def learn(self, message: str) -> Frame | None:
        """Take in a message that has no known frame, and return its frame if that founds one."""
        if len(self._frames) >= MAX_FRAMES or not (edges := list(_edges(message))):
            return None
        pieces = {piece.strip() for piece in _pieces(message)}
        self._recent.append((hash(message), set(edges), set(map(hash, pieces))))
        for edge in edges:
            alike = {key: held for key, theirs, held in self._recent if edge in theirs}
            if len(alike) >= RECURRENCES:
                counts = Counter(piece for held in alike.values() for piece in held)
                fixed = {piece for piece in pieces if counts[hash(piece)] == len(alike)}
                return self._frames.setdefault(edge, Frame(framed_name(edge), fixed))
        return None


def _pieces(message: str) -> list[str]:
    """Lines, sentences, labels and tags, with no character lost."""
    return _PIECE.findall(message) if len(message) <= _READ_CHARS else [message]


def _edges(message: str) -> Iterator[str]:
    """Its first few words and its last, if they are enough to be more than a turn of phrase."""
    head, tail = _pieces(message[:300].lstrip()), _pieces(message[-300:].rstrip())[::-1]
    if order := _ORDER.match("".join(head[:1])):
        yield order[0].strip()
        return
    for pieces, step, least in ((head, 1, EDGE_LETTERS), (tail, -1, 1.5 * EDGE_LETTERS)):
        words: list[str] = []
        for piece in pieces:
            words = (words + piece.split()[::step])[:EDGE_WORDS]
            if sum(len(word.encode()) for word in words) >= least:
                yield " ".join(words[::step])
                break
