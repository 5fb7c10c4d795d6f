"""Which of a reply's numbers it gives as its answer."""

from fractions import Fraction
from itertools import pairwise

import regex

from reward.numbers import Value, fold, is_number, last_numbers, value_of
from reward.replies import marked_answer

MOST_IN_A_PHRASE = 3

_BOX = regex.compile(r"\\boxed\s*+\{((?:[^{}]|\{[^{}]*+\}){0,200}+)\}")
_ANNOUNCED = regex.compile(
    r"\banswer(?: is\b|\**:)([^\w\n]{0,9}\d[^\n]{0,200}?)(?:\. |$)", regex.I | regex.M
)
_OPENING = regex.compile(r"\s*+\**+([^\n*]{1,50}+)\**+\s*\n\W*+\p{L}")
_SECOND_STEP = regex.compile(r"^\**2[.)]\**\s", regex.M)
_DENIED = regex.compile(r"(?<=\bnot )\p{Sc}?\d++(?:[.,]\d++)*+")

_ORDINARY = r"(?: ?[\p{L}'’-]++){0,6}"
_QUALIFIES = regex.compile(
    rf"[%*]*{_ORDINARY}\**"
    r"(?:,? (?:for|in|after|over|per|on|at|from|during|within|across|every|including)"
    r"|,? (?:when|if)(?: \p{L}++){1,3}| ?[(#])"
    r"(?: ?(?:the|all|an?|his|her|their|your|those|these|first|next|last|about)\b){0,3} ?\p{Sc}?"
)
"""What stands between the numbers of "$18 for 2 days"."""
_RESULTS_IN = regex.compile(r"\bresult\w* in\b")
_LISTS = regex.compile(r"%?(?:[,;] |,? and |\s+)\p{Sc}?")
_BETWEEN = ("between ", "between $")
_UNIT = regex.compile(r" \p{L}")
_OFFERS = regex.compile(r"[%*]*( \p{L}++)?,? or (?:maybe |perhaps |possibly )?[\p{Sc}*]*")

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: n for n, word in enumerate(_UNITS.split())}
_SMALL |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_TO_99 = rf"(?:(?:{'|'.join(_TENS.split())})[ -](?:{'|'.join(_UNITS.split()[1:10])})|\L<small>)\b"
_SPELLED = regex.compile(
    r"\b(?:(?:no|any|each|every|which|this|that|the) one|one (?:of|must|can|could))\b(*SKIP)(*FAIL)"
    rf"|\b(?<minus>minus |negative )?(?:{_TO_99}|a(?= \L<scales>))"
    rf"(?: \L<scales>\b(?:(?: and)? {_TO_99})?){{0,8}}"
    r"(?!(?: and a)?[ -](?:half|third|quarter|fifth)s?\b)",
    small=[*_SMALL],
    scales=[*_SCALES],
)


def concluded(reply: str) -> set[Value]:
    """Its last number, with those that the last only qualifies. A list or a hedge concludes none.

    Only the question could tell which of "$18 for 2 days" was asked for, so both count. Numbers
    in English words count where there are no digits.
    """
    text = _DENIED.sub("", fold(answer_part(reply)))
    if not any(map(str.isdigit, text)):
        text = _SPELLED.sub(_in_digits, text)
    if not (found := last_numbers(text, MOST_IN_A_PHRASE)):
        return set()
    gaps = [text[a.end() : b.start()] for a, b in pairwise(found)]
    values, after = [*map(value_of, found)], text[found[-1].end() :]
    if len(gaps) > 1 and all(map(_LISTS.fullmatch, gaps)) and len(set(values)) > 2:
        return set()
    if gaps and text.endswith(_BETWEEN, 0, found[-2].start()) and _LISTS.fullmatch(gaps[-1]):
        return set()
    if gaps and values[-2] != values[-1] and (offer := _OFFERS.fullmatch(gaps[-1])):
        # "120 minutes or 2 hours" says one thing twice.
        other_unit = offer[1] and _UNIT.match(after) and not after.startswith(offer[1])
        return set(values[-2:]) if other_unit else set()
    answers = {last := values.pop()}
    scale = regex.match(r" (\L<scales>)\b", after, scales=[*_SCALES])
    if scale and isinstance(last, Fraction):
        answers.add(last * _SCALES[scale[1]])
    while gaps and _QUALIFIES.fullmatch(gap := gaps.pop()) and not _RESULTS_IN.search(gap):
        answers.add(values.pop())
    return answers


def answer_part(text: str) -> str:
    """The part that it boxes, marks, announces or puts alone on its first line; or all of it."""
    opening, marked = _OPENING.match(text), marked_answer(text)
    parts = [opening[1]] if opening and is_number(opening[1].strip()) else []
    if parts == ["1."] and _SECOND_STEP.search(text):  # It only numbers a list.
        parts = []
    parts += _ANNOUNCED.findall(text)
    parts += [marked] * (marked != text) + _BOX.findall(text)
    return next((part for part in reversed(parts) if any(map(str.isdigit, part))), text)


def _in_digits(spelled: regex.Match[str]) -> str:
    total = group = 0
    for word in regex.findall(r"\w+", spelled[0]):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += _SMALL.get(word, 0)
    return f"{'-' * bool(spelled['minus'])}{total + group}"
