"""Which of a task's options a reply chooses, though it may mention the others too."""

from collections.abc import Sequence

import regex

from reward.replies import marked_answer

UNSPACED = r"[[\p{Line_Break=SA}\p{East_Asian_Width=W}\p{Tibetan}\p{Javanese}]--[\p{P}\s]]"
"""A character of a script that has no spaces between its words."""

_FAMILIES = (
    ("yes", "no", "maybe"),
    ("true", "false"),
    ("positive", "negative", "neutral", "mixed"),
    tuple("abcdefghij"),
)
_DECORATION = " \n.()[]*\"'`"
_NOUN_NEXT = r" (?!(?:is|and|or|as|because|since|it|he|she|they|you|there|this|that|the)\b)\p{Ll}"
# A capital, unless it is the article or the pronoun.
_LETTER = rf"(?![AI]{_NOUN_NEXT})[A-J]"
_IN_A_WORD = rf"[[\w'’\-]--{UNSPACED}]"
_ANNOUNCED = (
    r"(?i:\b(?:answer|choice|verdict|label|sentiment|category|intent|class|topic)"
    r"(?: is\b|\W{0,3}:)|\b(?:classif|categori[sz]|label)\w* (?:\w+ ){0,3}as\b)\W{0,9}"
)
_DENIAL = r"(?:\bnot|n['’ ]t|\brather than|\binstead of) (?:(?:an?|the|about) )?"


def options(reference: str) -> tuple[str, ...]:
    """The options that the reference is one of. There are none, unless they are well known."""
    return next((family for family in _FAMILIES if bare(reference) in family), ())


def is_common_word(label: str) -> bool:
    """Whether a sentence may hold it without offering it as the answer."""
    return (len(label) == 1 and label.isascii()) or label in _FAMILIES[0]


def bare(text: str) -> str:
    return text.strip(_DECORATION).casefold()


def affirms(said: str, answer: str) -> bool:
    """Whether its words hold the answer's, other than after "not" or beside "or"."""
    return bool(regex.search(rf"(?<!{_DENIAL}| or )(?<= ){regex.escape(answer)} (?!or )", said))


def chosen(reply: str, among: Sequence[str]) -> str | None:
    """The option that it announces, opens with, alone mentions, or ends with, in that order.

    Each option is in lower case, with a space between its words.
    """
    reply = marked_answer(reply)
    if bare(reply) in among:
        return bare(reply)
    if among[0] == _FAMILIES[-1][0]:
        spelled = _LETTER
    else:  # The longest comes first, so that "not spam" isn't taken for "spam".
        spelled = "|".join(map(_spelling, sorted(among, key=len, reverse=True)))
    option = rf"(?<!{_IN_A_WORD}|(?i:{_DENIAL})\W{{0,3}})({spelled})(?!{_IN_A_WORD})"
    alone = rf"{option}(?!\W{{0,3}}(?:or|and)\b|/|\W?, \W?(?:{spelled})(?!\w))"
    names = {_letters(each): each for each in among}

    def found(pattern: str) -> list[str | None]:
        return [names.get(_letters(each)) for each in regex.findall(pattern, reply, regex.V1)]

    if announced := found(rf"{_ANNOUNCED}(?i:option \W?)?{alone}"):
        return announced[-1]
    # A reply may go through the options, each at the start of a line.
    headings = found(rf"(?m)^\W{{0,9}}{option}\** ?(?:[.,:;!)\n–—-]|\Z)")
    opening = found(rf"\A\W{{0,9}}{alone}\** ?[.,:;!)\n–—-]")
    if opening and len(set(headings)) == 1:
        return opening[0]
    if len(mentioned := set(found(option))) == 1:
        return mentioned.pop()
    if len(set(headings)) == len(headings) > 1 and headings == found(option):
        return None  # a list of them, one to a line
    ending = found(rf"(?:\b(?i:so|is|but|therefore)|[:\n])\W{{0,9}}{option}\W{{0,9}}\Z")
    return ending[0] if ending else None


def _spelling(option: str) -> str:
    """As a pattern. "There is no doubt" doesn't say no."""
    spelled = r"[\W_]{0,3}".join(map(regex.escape, option.split()))
    return f"(?i:{spelled})" + (f"(?!{_NOUN_NEXT})" if option == "no" else "")


def _letters(text: str) -> str:
    return regex.sub(r"[\s\p{P}--#]", "", text.casefold(), flags=regex.V1)
