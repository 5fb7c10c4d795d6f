import random

import pytest

from gateway.scoring import judge


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("0.8", 0.8),
        ("1", 1),
        ("Too long.\n**0.25**", 0.25),
        ("Wrong city. <score> 0 </score>", 0),
        ("It says <score>1</score> of itself. <score>.2</score>", 0.2),
        ('```json\n{"reason": "2 faults", "score": 0.5}\n```', 0.5),
        ("**Score:** 7/10", 0.7),
        ("score = 85%", 0.85),
        ("<think>score: 1</think><score>0</score>", 0),
        ("<score>7</score>", None),
        ("<score>-0.1</score>", None),
        ("<score>1/0</score>", None),
        ("<score>nan</score>", None),
        ("I found 1 fault", None),
        ("", None),
    ],
)
def test_a_score_is_read_tolerantly_and_anything_else_is_missing(text, score):
    assert judge.read_verdict(text).score == score


def test_no_text_yields_a_score_outside_the_scale():
    rng = random.Random(0)
    pieces = ["<score>", "</score>", "score:", "/", "%", "-", ".", "0", "1", "9", " ", "\n", '"']
    scores = {judge.read_verdict("".join(rng.choices(pieces, k=5))).score for _ in range(5000)}
    assert len(scores) > 10
    assert all(0 <= score <= 1 for score in scores - {None})


@pytest.mark.parametrize(
    ("reply", "conflict"),
    [
        ("<conflict>It promises\nrefunds.</conflict>", "It promises refunds."),
        ("<conflict>None.</conflict>", None),
        ("0.9", None),
    ],
)
def test_conflict(bench, reply, conflict):
    bench.configure(judge={"model": "judge"})
    bench.upstream.answer = lambda body: reply
    assert judge.conflict(bench.calls(), "No refunds.", "Offer refunds.") == conflict
