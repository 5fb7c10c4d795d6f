"""A cause without its particulars, and a title from the words that a problem's cases share."""

import re
from collections import Counter
from collections.abc import Sequence

from reward.importing import ALONE

LONGEST_CAUSE = 400
LONGEST_TITLE = 120
BLANK = "#"
"""Stands where cases differ, as in an id or an amount."""
TITLE_WORDS, GIST_WORDS = 5, 20

_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s,;:=(){}\[\]\"\u3040-\u9fff]++")
"""Chinese and Japanese have no spaces, and are taken two characters at a time."""
_ASSIGNED = re.compile(r"(?<=_value=).*?(?=, \w{1,30}=|$)")
_QUOTED = re.compile(r"(?<!\w)(?:'[^']{1,40}+'|`[^`]{1,40}+`)(?!\w)")
_EDGES = ".!?'`“”‘’。，"


def pattern(message: str) -> str:
    """A program's message with a blank for each value, so that one error has one pattern."""
    text = " ".join(message[:LONGEST_CAUSE].split())
    if not text.startswith(("{", "[")):  # In a JSON error, the message itself is quoted.
        text = _QUOTED.sub(BLANK, _ASSIGNED.sub(BLANK, text))
    words = (BLANK if _is_value(word) else word.casefold() for word in _words(text))
    return re.sub(f"{BLANK}(?: {BLANK})++", BLANK, " ".join(words))


def gist(complaint: str, query: str = "", reply: str = "") -> str:
    """A complaint without its subject, which is in both the query and the reply, or its filler."""
    with ALONE:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = _words(complaint[:LONGEST_CAUSE].casefold())
    subject = set(_words(query.casefold())).intersection(_words(reply.casefold()))
    telling = [word for word in words if word not in ENGLISH_STOP_WORDS and not _is_value(word)]
    kept = [word for word in telling if word not in subject] or telling or words
    return " ".join(kept[:GIST_WORDS])


def shared_message(messages: Sequence[str]) -> str:
    """The most typical of a program's messages, with a blank wherever they differ."""
    counts = Counter(word for message in messages for word in set(_words(message)))
    [(typical, _)] = Counter(map(pattern, messages)).most_common(1)
    message = " ".join(next(each for each in messages if pattern(each) == typical).split())

    def blanked(match: re.Match[str]) -> str:
        word = match[0].strip(_EDGES)
        usual = counts[word] > len(messages) * (0.9 if _is_value(word) else 0.5)
        return match[0] if usual or not word or not match.start() else match[0].replace(word, BLANK)

    return _WORD.sub(blanked, message)[:LONGEST_TITLE]


def shared_words(texts: Sequence[str], gists: Sequence[str]) -> str:
    """A text that most of them are, word for word, or else their gists' commonest words.

    No word of a single case gets into it.
    """
    for commonest, times in Counter(texts).most_common(1):
        if times > max(1, len(texts) / 2):
            return " ".join(commonest.split())[:LONGEST_TITLE]
    counts = Counter(word for each in gists for word in dict.fromkeys(each.split()))
    words = (word for word, count in counts.most_common(TITLE_WORDS) if count > 1)
    return ", ".join(words)[:LONGEST_TITLE]


def holds(reply: str, answer: str) -> bool:
    """Whether the answer's words are in the reply, together."""
    said, wanted = (f" {' '.join(_words(text.casefold()))} " for text in (reply, answer))
    return wanted in said


def _words(text: str) -> list[str]:
    return [word for found in _WORD.findall(text) if (word := found.strip(_EDGES))]


def _is_value(word: str) -> bool:
    return any(each.isdigit() or each in "@/" for each in word)
