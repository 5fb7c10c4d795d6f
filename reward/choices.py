"""Which of a few well-known options a reply chooses, though it may mention the others too."""

import regex

from reward.replies import marked_answer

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
_ANNOUNCED = r"(?i:\b(?:answer|choice|verdict|label|sentiment)(?: is\b|\W{0,3}:))\W{0,9}"


def options(reference: str) -> tuple[str, ...]:
    """The options that the reference is one of. There are none, unless they are well known."""
    return next((family for family in _FAMILIES if bare(reference) in family), ())


def bare(text: str) -> str:
    return text.strip(_DECORATION).casefold()


def chosen(reply: str, among: tuple[str, ...]) -> str | None:
    """The option that it announces, opens with, alone mentions, or ends with, in that order."""
    reply = marked_answer(reply)
    if bare(reply) in among:
        return bare(reply)
    spelled = _LETTER if len(among[0]) == 1 else f"(?i:{'|'.join(among)})"
    option = rf"(?<![\w'’-]|\bnot \W?)({spelled})(?![\w'’-])"
    if len(among[0]) > 1:  # "There is no doubt" doesn't say no.
        option = rf"(?!(?i:no){_NOUN_NEXT}){option}"
    alone = rf"{option}(?!\W{{0,3}}(?:or|and)\b|/)"
    if announced := regex.findall(rf"{_ANNOUNCED}(?i:option \W?)?{alone}", reply):
        return bare(announced[-1])
    # A reply may go through the options, each at the start of a line.
    headings = regex.findall(rf"(?m)^\W{{0,9}}{option}\** ?[.,:;!)\n–—-]", reply)
    opening = regex.match(rf"\W{{0,9}}{alone}\** ?[.,:;!)\n–—-]", reply)
    if opening and len(set(headings)) == 1:
        return bare(opening[1])
    if len(mentioned := set(map(bare, regex.findall(option, reply)))) == 1:
        return mentioned.pop()
    ending = regex.search(
        rf"(?:\b(?i:so|is|but|therefore)|[:\n])\W{{0,9}}{option}\W{{0,9}}\Z", reply
    )
    return bare(ending[1]) if ending else None
