"""Which built-in scorer suits a task, going by its references and by how its replies look."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from reward.numbers import is_number
from reward.replies import whole_json
from reward.scorers import accepted, words

MOST = 0.9
"""The share of references that must be of one kind, for its scorer to be picked."""
LABEL_WORDS = 4
RECURRING = 0.5
"""The share of references that must be some other's too, for them to be labels."""
MOST_LABELS = 200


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
    if longer and fmean(longer) >= 0.5:
        return Pick("choice", "the references are short, and the replies are sentences")
    return Pick("exact", "the references are labels or short answers")


def labels(references: Sequence[str]) -> tuple[str, ...]:
    """The answers that a task chooses among. One whose answers seldom recur has none."""
    counts = Counter(accepted(each)[0].strip().casefold() for each in references)
    recurring = sum(count for count in counts.values() if count > 1)
    if recurring < RECURRING * len(references):
        return ()
    return tuple(label for label, _ in counts.most_common(MOST_LABELS) if not is_number(label))
