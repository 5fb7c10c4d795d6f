from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from policies.problems import grouping, wording
from policies.problems.grouping import Cause, Stage

CITIES = ["Oslo", "Lima", "New York", "Accra", "Hanoi", "Perth"]


def grouped(messages):
    patterns = Counter(map(wording.pattern, messages))
    causes = [Cause(*each) for each in patterns.items()]
    return sorted(sum(causes[place].cases for place in g) for g in grouping.by_form(causes))


@pytest.mark.parametrize(
    "messages",
    [
        [f"total is {n}.50, but paid ${n - 3:,}" for n in (10, 200, 3000)],
        [f"no card gift_card_{n} for ann{n}@example.org" for n in range(3)],
        [f"user '{name}' was not found" for name in ("ann", "bob lee")],
        [f"there is no depot in {city} on that day" for city in CITIES * 3],
        [f'{{"error": "over the limit", "amount": {n}}}' for n in range(3)],
        [
            f"a valid number [type=float, input_value={v!r}, input_type=str]"
            for v in ("x", [1, "a"])
        ],
        [f"订单{n}不存在" for n in (12, 3456)],
    ],
)
def test_one_error_with_different_values_is_one_problem(messages):
    assert grouped(messages) == [len(messages)]


def test_errors_that_look_alike_stay_apart():
    messages = [f"invalid {field} format" for field in ("date", "email", "currency")]
    messages += ['{"error": "no seats"}', '{"error": "no funds"}', ""]
    assert grouped(messages * 4) == [4] * 6


def test_an_id_follows_most_of_its_cases_through_a_split_and_a_merger():
    causes = [Cause("a", 9, "p1"), Cause("b", 2, "p1"), Cause("c", 5, "p2"), Cause("d", 1, "p3")]
    causes.append(Cause("e"))
    assert grouping.identified(causes, [[1], [0], [2, 3]], str.upper) == ["p1", "B", "p2", "p2", ""]


@pytest.mark.parametrize(
    ("stage", "ids"),
    [
        (Stage.YOUNG, ["p1", "B", "p1", "B"]),
        (Stage.KNOWN, ["p1", "B", "p2", "B"]),
        (Stage.SETTLED, ["p1", "p1", "p2", "p1"]),
    ],
)
def test_a_known_problem_keeps_its_id_and_a_settled_one_its_causes(stage, ids):
    """The texts a and c mean the same, and so do b and d."""
    embedder = SimpleNamespace(embed=lambda _: np.eye(2)[[0, 1, 0, 1]])
    causes = [Cause("a", 9, "p1", stage), Cause("b", 4, "p1", stage), Cause("c", 5, "p2", stage)]
    causes.append(Cause("d", 3))
    assert grouping.identified(causes, grouping.by_meaning(causes, embedder), str.upper) == ids


def test_a_settled_problem_does_not_swallow_a_known_one():
    embedder = SimpleNamespace(embed=lambda _: np.ones((3, 2)))
    causes = [Cause("a", 50, "p1", Stage.SETTLED), Cause("b", 10, "p2", Stage.KNOWN), Cause("c")]
    assert grouping.by_meaning(causes, embedder) == [[0, 2], [1]]


def test_a_gist_loses_its_subject_and_framing_and_keeps_its_question():
    assert wording.gist("Hmm. I asked how much the lamp is!", "A lamp?", "A lamp.") == "how much"


def test_a_title_has_only_what_its_cases_share():
    messages = [f"book: HTTP 409, flight HAT{n} is full for {c}." for n, c in enumerate(CITIES[:2])]
    assert wording.shared_message(messages) == "book: HTTP 409, flight # is full for #."
    said = ["The price is missing, says Ann", "No price for my lamp", "What price? It is missing"]
    gists = [wording.gist(each, "A lamp?", "A lamp.") for each in said]
    assert wording.shared_words(said, gists) == "price, missing"
