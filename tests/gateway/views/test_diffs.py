import random

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.views.diffs import changes, diff


def without(kind, spans):
    return "".join(span.text for span in spans if span.kind != kind)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("ab \n\t\r"), st.text("ab \n\t\r"))
def test_a_diff_spells_both_texts(before, after):
    spans = diff(before, after)
    assert (without("added", spans), without("removed", spans)) == (before, after)


def test_a_changed_word_is_all_that_is_marked():
    assert diff("Be very brief.", "Be quite brief.") == [
        ("same", "Be "),
        ("removed", "very "),
        ("added", "quite "),
        ("same", "brief."),
    ]


def test_long_unlike_texts_are_compared_coarsely_but_whole():
    rng = random.Random(0)
    before, after = (" ".join(rng.choices(["a", "b", "\n"], k=50_000)) for _ in range(2))
    spans = diff(before, after)
    assert len(spans) <= 4
    assert (without("added", spans), without("removed", spans)) == (before, after)


def test_a_long_unchanged_passage_gives_way_to_its_length():
    spans = [span for span in changes("word " * 200 + "a", "word " * 200 + "b") if span.text]
    assert spans[:2] == [("skipped", "945 unchanged characters"), ("same", "word " * 11)]


def test_appended_text_stands_alone():
    spans = list(changes("Be brief.", "Be brief.\n\nBe kind."))
    assert spans == [("skipped", "the baseline"), ("added", "Be kind.")]
