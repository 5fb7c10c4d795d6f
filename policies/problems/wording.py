"""A cause without its particulars, and a title from the words that a problem's cases share."""

import re
from collections import Counter
from collections.abc import Sequence

LONGEST_CAUSE = 400
LONGEST_TITLE = 120
BLANK = "#"
"""Stands where cases differ, as in an id or an amount."""
TITLE_WORDS, GIST_WORDS = 5, 30

_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s,;:=(){}\[\]\"\u3040-\u9fff]++")
"""Chinese and Japanese have no spaces, and are taken two characters at a time."""
_ASSIGNED = re.compile(r"(?<=_value=).*?(?=, \w{1,30}=|$)")
_QUOTED = re.compile(r"(?<!\w)(?:'[^']{1,40}+'|`[^`]{1,40}+`)(?!\w)")
_EDGES = ".!?'`“”‘’。，"
_FRAMING = frozenset(
    """a an the i me my you your it is was no not just really well again please sorry thanks ok okay
    hmm helpful user users user's customer customer's assistant assistant's reply replies reply's
    response answer answered want wants wanted ask asks asked need needs needed say said tell told
    give gave given""".split()  # noqa: SIM905
)
"""Words that complaints use whatever their cause, and which would draw unlike ones together."""
_GRAMMAR = frozenset(
    """about after all also am and any are aren't as at be been but by can can't could did didn't do
    does doesn't don't for from had has have he how i'm if in instead into isn't it's its of on only
    or our out she should so some than that that's their them there these they this to too us wasn't
    we were what when where which who why will with won't would""".split()  # noqa: SIM905
)
"""These stay in a gist, where "how much" and "too long" need them, but make a poor title."""


def pattern(message: str) -> str:
    """A program's message with a blank for each value, so that one error has one pattern."""
    text = " ".join(message[:LONGEST_CAUSE].split())
    if not text.startswith(("{", "[")):  # In a JSON error, the message itself is quoted.
        text = _QUOTED.sub(BLANK, _ASSIGNED.sub(BLANK, text))
    words = (BLANK if _is_value(word) else word.casefold() for word in _words(text))
    return re.sub(f"{BLANK}(?: {BLANK})++", BLANK, " ".join(words))


def gist(complaint: str, query: str = "", reply: str = "") -> str:
    """A complaint without its subject, which is in both the query and the reply, or its framing."""
    words = _words(complaint[:LONGEST_CAUSE].casefold())
    subject = set(_words(query.casefold())).intersection(_words(reply.casefold()))
    telling = [word for word in words if word not in _FRAMING and not _is_value(word)]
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
    said = (word for each in gists for word in dict.fromkeys(each.split()))
    counts = Counter(word for word in said if word not in _GRAMMAR)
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
