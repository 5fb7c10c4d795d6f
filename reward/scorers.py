"""Scores of a reply against a reference, each in [0, 1]. A model's thinking is never scored."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType

import regex

from reward import assertions as promptfoo
from reward import choices
from reward.choices import UNSPACED
from reward.conclusions import answer_part, concluded
from reward.numbers import GROUPED, SIGN, fold, is_number, last_number
from reward.records import field_matches
from reward.replies import whole_json, without_thinking

Scorer = Callable[[str, str], float]

ANY_OF = "any_of"

_LETTER = rf"[[\p{{L}}\p{{M}}\p{{No}}\p{{Nl}}]--{UNSPACED}]"
_WORD = regex.compile(
    "|".join(
        (
            # A number, whole: -1.5, 1/2, 3-4, 10:30.
            rf"(?<number>{SIGN}(?:{GROUPED}|[0-9]++|(?<![\w.])\.[0-9]++)(?:[-./:*^][0-9]++)*+)",
            # A grade or a blood group (A-, A*, AB-), and a negated variable (-x).
            r"(?<!\w)(?:(?:[a-z]|ab|rh)[-*](?![\w*-])|-[a-z](?!\w))",
            # A word, with the marks of C# or C++.
            rf"{_LETTER}++(?:[#+]++(?!\w))?",
            # In a script without spaces, a character with the vowels and tones that lean on it.
            rf"[เ-ไເ-ໄ]?{UNSPACED}\p{{M}}*+[ะาະາ]?",
            r"!=|[[\p{S}%‰]--[`$^]]",
        )
    ),
    regex.V1,
)
_EMPHASIS = regex.compile(r"(?<![\w*])(\*{1,3}+)([^*]++)\1")
_SPACED_OPERATOR = regex.compile(r"(?<=[0-9])\s*+([-/:*^])\s*+(?=[0-9])")
_BRACKET = regex.compile(r"[\p{Ps}\p{Pe}<>]")
_ROUND_BRACKET = regex.compile(r" ?([\p{Ps}\p{Pe}<>]) ?")
_QUOTED = regex.compile(r"(`{1,3}+|\*\*|[\"'])(.+)\1\.?|(.*\p{S})[.!]", regex.DOTALL)


def any_of(answers: Sequence[str]) -> str:
    """The reference for a query that has several right answers."""
    return json.dumps({ANY_OF: answers}, ensure_ascii=False) if len(answers) > 1 else answers[0]


def accepted(reference: str) -> list[str]:
    """The answers that a reference accepts: those of `any_of`, or else itself."""
    match whole_json(reference) if ANY_OF in reference else None:
        case {"any_of": [_, *_] as answers, **others} if not others:
            return [each if isinstance(each, str) else json.dumps(each) for each in answers]
    return [reference]


def _best_of_accepted(scorer: Scorer) -> Scorer:
    @functools.wraps(scorer)
    def score(reply: str, reference: str) -> float:
        reply = without_thinking(reply)
        return max(scorer(reply, without_thinking(each)) for each in accepted(reference))

    return score


@_best_of_accepted
def exact(reply: str, reference: str) -> float:
    """1 if the texts are equal but for case, spacing and punctuation that means nothing.

    "The Alps." is "alps", but "1/2" is not "12", "-1.5" is not "15", and "C#" is not "C".
    """
    if not any(map(str.isalnum, reference)):
        return float(_symbols(reference) in (_symbols(reply), _symbols(_unquoted(reply))))
    if isinstance(items := whole_json(reference), list) and isinstance(
        said := whole_json(reply), list
    ):
        reply, reference = (json.dumps(each, ensure_ascii=False) for each in (said, items))
        if _outline(reply) != _outline(reference):
            return 0.0
    given, wanted = _BRACKET.findall(reply), _BRACKET.findall(reference)
    if given and wanted and given != wanted and not any(map(str.isalpha, reference)):
        return 0.0  # as with the intervals [0, 1) and (0, 1]
    return float(_run_together(reply) == _run_together(reference))


@_best_of_accepted
def f1(reply: str, reference: str) -> float:
    """The harmonic mean of precision and recall over the two bags of words."""
    if _is_wordless(reference):
        return exact(reply, reference)
    given, wanted = Counter(words(reply)), Counter(words(reference))
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


@_best_of_accepted
def contains(reply: str, reference: str) -> float:
    """1 if the reference's words stand together in the reply: "no" is not in "not"."""
    if _is_wordless(reference):
        return exact(reply, reference)
    return float(f" {_phrase(reference)} " in f" {_phrase(reply)} ")


def choice(reply: str, reference: str, labels: Sequence[str] = ()) -> float:
    """1 if the reply gives the reference as its answer, and doesn't merely mention it.

    `labels` are the task's other answers. Those of a letter, or of yes or no, are known.
    """
    reply, right = without_thinking(reply), [*map(without_thinking, accepted(reference))]
    rivals = {*map(_label, labels)} - {*map(_label, right)} - {""}
    return max(_chooses(reply, each, rivals) for each in right)


def _chooses(reply: str, reference: str, rivals: set[str]) -> float:
    if _is_wordless(reference) or reply == reference:
        return exact(reply, reference)
    said, wanted = f" {_phrase(reply)} ", _label(reference)
    if is_number(reference):  # A year or a code may stand anywhere in a sentence.
        stated = choices.affirms(f" {_phrase(answer_part(reply))} ", wanted)
        return number(reply, reference) or float(stated and bool(concluded(reply)))
    named = [each for each in rivals if f" {each} " in said and not choices.is_common_word(each)]
    if (known := choices.options(reference)) or named:
        return float(choices.chosen(reply, (*(known or [wanted]), *named)) == wanted)
    return float(choices.affirms(said, wanted))


@_best_of_accepted
def number(reply: str, reference: str) -> float:
    """1 if the number that the reply concludes with has the reference's value.

    A reference with no number, such as "none", is looked for as `contains` does.
    """
    wanted = concluded(reference)
    if len(wanted) != 1:
        last = last_number(answer_part(reference))
        if not wanted or last is None:
            return contains(reply, reference)
        wanted = {last}
    return float(bool(wanted & concluded(reply)))


@_best_of_accepted
def fields(reply: str, reference: str) -> float:
    """The share of a JSON reference's fields that the reply's JSON matches.

    A reference that holds no JSON is one field, compared as `exact` does.
    """
    matches = field_matches(reply, reference)
    return sum(matches.values()) / len(matches) if matches else exact(reply, reference)


def assertions(reply: str, reference: str) -> float:
    """1 if the reply passes all of promptfoo's assertions that the reference lists.

    A plain answer among them is compared as `exact` does.
    """
    reply = without_thinking(reply)

    def passes(assertion: str) -> bool:
        try:
            test = promptfoo.parse(assertion)
        except ValueError:
            return False
        return test(reply) if test else exact(reply, assertion) == 1

    return float(all(map(passes, promptfoo.listed(reference))))


def words(text: str) -> list[str]:
    """Its words, numbers and symbols, each in one spelling."""
    return _words(_plain(text))


def _is_wordless(text: str) -> bool:
    """Whether it is all symbols, and some of them would be lost among words."""
    return not any(map(str.isalnum, text)) and (
        not (found := words(text)) or "".join(found) != "".join(fold(text).split())
    )


def _outline(listed: str) -> str:
    """The brackets and commas of a JSON list, which say where each of its items stands."""
    return regex.sub(r'"(?:[^"\\]|\\.)*+"|[^][,]', "", listed)


def _symbols(text: str) -> str:
    return _ROUND_BRACKET.sub(r"\1", " ".join(fold(text).split()))


def _unquoted(text: str) -> str:
    found = _QUOTED.fullmatch(text.strip())
    return found[2] or found[3] if found else text


def _phrase(text: str) -> str:
    return " ".join(words(text))


def _label(text: str) -> str:
    return _phrase(text).removeprefix("the ")


def _plain(text: str) -> str:
    return _EMPHASIS.sub(r" \2 ", fold(text))


def _words(text: str) -> list[str]:
    return [
        regex.sub(r"[,$ ]", "", word[0]) if word["number"] else word[0]
        for word in _WORD.finditer(text)
    ]


def _run_together(text: str) -> str:
    """The words with no spaces, except where one keeps two numbers apart."""
    found = _words(_SPACED_OPERATOR.sub(r"\1", _plain(text)))
    found = found[1:] if found[:1] == ["the"] and found[1:] else found
    return "".join(
        f" {word}" if before[-1:].isdigit() and word[-1].isdigit() else word
        for before, word in pairwise(["", *found])
    )


REFERENCE_SCORERS: Mapping[str, Scorer] = MappingProxyType(
    {each.__name__: each for each in (exact, f1, contains, choice, number, fields, assertions)}
)


def mark(scorer: str, reply: str, reference: str, labels: Sequence[str] = ()) -> float:
    """A built-in scorer's outcome, on a task whose answers are among `labels`."""
    if scorer == choice.__name__:
        return choice(reply, reference, labels)
    return REFERENCE_SCORERS[scorer](reply, reference)


REVISION = 3
"""Rises whenever a built-in scorer comes to read some reply differently."""


def version(name: str) -> str:
    """What a built-in scorer's outcomes are stored under, so that revisions are never pooled."""
    return f"{name}:{REVISION}"
