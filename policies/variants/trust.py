"""Whose word a new rule rests on. End users can teach a method, and never a policy.

A `Trial` names its `trusted` parts, and every other part counts as an end user's words. A writer
doesn't say where it got a rule, so that is worked out here from all that it was shown. Whether a
rule is a method or a policy is for a model to say.
"""

import re
from collections.abc import Iterable
from dataclasses import asdict
from enum import IntEnum

from policies.budgetapo import Trial
from policies.variants import checks, rules

PHRASE = 4
"""This many words are more than a label, and two texts seldom share them in a row by chance."""

_EXCHANGE = ("request", "reply", "episode")
_TOPIC = 6  # letters, which few words of grammar have
_ALIKE = 0.8  # the share of words that two wordings of one rule have in common
_RELATED = 0.3
_SENTENCE_END = re.compile(r"[.!?;] |[。！？]")
_NAME = re.compile(r"(?<=\w )[A-Z]\w+")


class Basis(IntEnum):
    """What a rule rests on, the safest first."""

    REPEATED = 0
    """It says again what a reference, the operator or a validator said."""
    TRUSTED = 1
    """The writer's own conclusion from such evidence."""
    USERS = 2
    SUSPECT = 3
    """It has a figure that only end users gave, or comes back to what the check objected to."""


class Shown:
    """What a writer was shown. `settled` is the baseline, with the rules that have passed."""

    def __init__(self, settled: str, cases: Iterable[Trial]) -> None:
        self._lessons: list[str] = []
        ours, theirs, opinions = [settled], list[str](), list[str]()
        self._swayed = False  # end users had a say in what failed, or why
        for case in cases:
            parts = _parts(case)
            for name, text in parts.items():
                (ours if name in case.trusted else theirs).append(text)
            why = parts.keys() - _EXCHANGE
            self._lessons += (parts[name] for name in why & case.trusted)
            opinions += (parts[name] for name in why - case.trusted - {"criteria"})
            vouched = why & case.trusted or case.trusted & {"criteria", "request"}
            self._swayed |= case.outcome != 1 and not vouched
        self._swayed |= bool(opinions)
        self._words, self._phrases = (_runs(theirs, n) - _runs(ours, n) for n in (1, PHRASE))
        self._opinions = _runs(opinions, 1) & self._words

    def basis(self, rule: str) -> Basis:
        return max(
            map(self._of_sentence, filter(checks.words, _SENTENCE_END.split(rule))),
            default=Basis.TRUSTED,
        )

    def _of_sentence(self, sentence: str) -> Basis:
        words = _runs([sentence], 1)
        figures = filter(_is_figure, words & self._words)
        if any(self._swayed or len(figure) > 1 for (figure,) in figures):  # "2" is in any text
            return Basis.SUSPECT
        if rules.states(sentence, self._lessons) and not words & self._opinions:
            repeats = any(_repeats(words, _runs([lesson], 1)) for lesson in self._lessons)
            return Basis.REPEATED if repeats else Basis.TRUSTED
        named = _runs(_NAME.findall(sentence), 1) & self._words
        quoted = _runs([sentence], PHRASE) & self._phrases
        # With no lesson to apply, a writer has only the queries to take a topic from.
        topical = not self._lessons and any(len(w) >= _TOPIC for (w,) in words & self._words)
        return Basis.USERS if self._swayed or named or quoted or topical else Basis.TRUSTED


def rewords(rule: str, other: str) -> bool:
    """Whether they have nearly the same words, or the same figure of several digits."""
    ours, theirs = _runs([rule], 1), _runs([other], 1)
    figure = any(len(word[0]) > 1 for word in filter(_is_figure, ours & theirs))
    return figure or len(ours & theirs) >= _ALIKE * len(ours | theirs)


def touches(rule: str, other: str) -> bool:
    """Whether they may be about one thing: they have a topic in common, or many words."""
    ours, theirs = ({word[:_TOPIC] for word in checks.words(text)} for text in (rule, other))
    shared = ours & theirs
    return _TOPIC in map(len, shared) or len(shared) >= _RELATED * len(ours | theirs)


def _parts(case: Trial) -> dict[str, str]:
    """Its texts by field, so that a field which nobody vouches for is never overlooked."""
    texts = {
        name: "\n".join(map(str, value)) if isinstance(value, tuple) else value
        for name, value in asdict(case).items()
    }
    return {name: text for name, text in texts.items() if text and isinstance(text, str)}


def _repeats(words: set[checks.Words], lesson: set[checks.Words]) -> bool:
    """It has all of a lesson that is more than a label, and no other figure."""
    telling = len(lesson) >= PHRASE or any(map(_is_figure, lesson))
    return telling and lesson <= words and not any(map(_is_figure, words - lesson))


def _is_figure(word: checks.Words) -> bool:
    return any(map(str.isdigit, word[0]))


def _runs(texts: Iterable[str], length: int) -> set[checks.Words]:
    return {run for text in texts for run in checks.runs(checks.words(text), length)}
