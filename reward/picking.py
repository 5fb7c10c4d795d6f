"""Which built-in scorer suits a task, going by its references and by how its replies look."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import permutations
from statistics import fmean
from typing import NamedTuple

from reward.choices import options
from reward.numbers import is_number
from reward.replies import whole_json
from reward.scorers import accepted, contains, words

MOST = 0.9
"""The share of references that must be of one kind, for its scorer to be picked."""
LABEL_WORDS = 4
COMMON_LABELS = 30


class Pick(NamedTuple):
    scorer: str
    why: str


def pick(references: Sequence[str], replies: Sequence[str] = ()) -> Pick:
    """`replies`, right or wrong, are those that the first of the references were given for."""
    answers = [accepted(each)[0].strip() for each in references]

    def mostly(test: Callable[[str], bool]) -> bool:
        return fmean(map(test, answers)) >= MOST

    # A list of numbers is left to `exact`, since its order tends to matter.
    if mostly(lambda each: whole_json(each) is not None and ('"' in each or len(each) == 2)):
        return Pick("fields", "the references are JSON")
    if mostly(lambda each: isinstance(whole_json(each), list)):
        return Pick("exact", "the references are lists of numbers")
    if mostly(is_number):
        return Pick("number", "the references are numbers")
    repeated = len(set(answers)) <= len(answers) / 4
    if not (repeated or mostly(lambda each: len(each.split()) <= LABEL_WORDS)):
        return Pick("f1", "the references are sentences")
    longer = [len(words(a)) > len(words(b)) + 1 for a, b in zip(replies, answers, strict=False)]
    in_sentences = bool(longer) and fmean(longer) >= 0.5
    if in_sentences and mostly(lambda each: bool(options(each))):
        return Pick("choice", "the references are options, and the replies are sentences")
    if in_sentences and not _nested(answers):
        return Pick("contains", "the references are short, and the replies are sentences")
    return Pick("exact", "the references are labels or short answers")


def _nested(answers: Sequence[str]) -> bool:
    """Whether one label holds another, as "not spam" does, so that containing it proves nothing."""
    common = Counter(" ".join(words(each)) for each in answers).most_common(COMMON_LABELS)
    labels = [label for label, count in common if count > 1]
    return any(contains(one, other) for one, other in permutations(labels, 2))
