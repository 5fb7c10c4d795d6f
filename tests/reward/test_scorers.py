import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reward.scorers import REFERENCE_SCORERS
from reward.triplets import Triplet, is_test_query


@pytest.mark.parametrize(
    ("scorer", "reply", "reference", "score"),
    [
        ("exact", " **New  York.**\n", "new york", 1),
        ("exact", "e-mail", "Email", 1),
        ("exact", "$1,200.", "1200", 1),
        ("exact", "A-12", "a12", 1),
        ("exact", "1.5", "15", 0),
        ("exact", "-3", "3", 0),
        ("exact", "C++", "C", 0),
        ("exact", "It is Paris", "Paris", 0),
        ("exact", "", "?", 0),
        ("f1", "the red red box", "red box", 2 / 3),
        ("f1", "", "box", 0),
        ("contains", "It goes to New York, I think.", "new york", 1),
        ("contains", "I do not know", "no", 0),
        ("contains", "There are 120", "12", 0),
        ("contains", "答案是北京。", "北京", 1),
        ("contains", "anything", "", 0),
        ("number", "3 + 4 makes 7.", "7", 1),
        ("number", "7, or rather 8", "7", 0),
        ("number", "It costs $1,234.50", "#### 1234.5", 1),
        ("number", "It fell to \N{MINUS SIGN}4", "-4", 1),
        ("number", "pages 3-4", "4", 1),
        ("number", ".5", "0.5", 1),
        ("number", "seven", "7", 0),
    ],
)
def test_scores(scorer, reply, reference, score):
    assert REFERENCE_SCORERS[scorer](reply, reference) == pytest.approx(score)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(), st.text() | st.text("0123456789.,- "))
def test_any_text_scores_within_bounds_and_matches_itself(reply, reference):
    for name, scorer in REFERENCE_SCORERS.items():
        assert 0 <= scorer(reply, reference) <= 1
        assert name == "number" or scorer(reference, reference) == 1


def test_a_quarter_of_queries_are_for_testing_however_they_are_spaced():
    assert sum(is_test_query(f"query {n}") for n in range(4000)) == pytest.approx(1000, abs=90)
    assert all(is_test_query(f"q {n}") == is_test_query(f" Q  {n}") for n in range(50))


@pytest.mark.parametrize(
    ("outcome", "chances"),
    [(1.5, None), (float("nan"), None), (1, {"other": 1.0}), (1, {"p": 0.5, "other": -0.5})],
)
def test_an_impossible_triplet_is_refused(outcome, chances):
    with pytest.raises(ValueError, match="must"):
        Triplet("q", "p", outcome, chances)
