import random

import pytest

from gateway.scoring.verdicts import read_verdict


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
        ("<score>1 (out of 5)</score>", 0.2),
        ("Score: 1 (out of 5)", 0.2),
        ("Weak.\n1 (out of 5)", 0.2),
        ("Score: **1**/5", 0.2),
        ("Score: 1/5.0", 0.2),
        ("Score: 1 of 4", 0.25),
        ("<score>0,8</score>", 0.8),
        ("Score: 0,8", 0.8),
        ("0,8", 0.8),
        ("Score: 0.8, since it misses 2 items", 0.8),
        ("Score: 0.5 (partly right)", 0.5),
        ("Score:\n0.5", 0.5),
        ('{"score": 0.2, "reason": "it gives the final score: 1-0"}', 0.2),
        ('{"score": 0.2, "reason": "it ends in <score>1</score>"}', 0.2),
        ('{"score": 0.2, "reason": "it gives the final score: 1', 0.2),
        ('{"Score": "0,2", "parts": [{"score": 1}]}', 0.2),
        ('{"score": 1, "max_score": 5}', 0.2),
        ('It replied {"score": 1}. <score>0</score>', 0),
        ("Score: 0.2\nIt gives the final score: 1", 0.2),
        ('{"score": null, "reason": "final score: 1"}', None),
        ("It gives the final score: 1-0", None),
        ("Score: 1 on a scale from one to five", None),
        ("Score: 1 (1-5)", None),
        ("Score: 1 out of five", None),
        ("Score: 1 star", None),
        ("Score: 0.6 to 0.8", None),
        ("Score: 1e-2", None),
        ("It says score: 1. <score>unsure</score>", None),
        ("<think>So far, score: 1", None),
        ("<score>7</score>", None),
        ("<score>-0.1</score>", None),
        ("<score>1/0</score>", None),
        ("<score>nan</score>", None),
        ("I found 1 fault", None),
        ("", None),
        # A score for each criterion
        ("Accuracy: <score>1</score>\nTone: <score>0</score>", None),
        ("Accuracy: right. <score>1</score> Tone: rude. <score>0</score>", None),
        ("Accuracy: <score>1</score>\nTone: <score>0</score>\n\n<score>0.5</score>", 0.5),
        ("Accuracy: <score>1</score>\nOverall: <score>0.5</score>\nTone: <score>0</score>", 0.5),
        ("<facts><score>1</score></facts>\n<tone><score>0</score></tone>", None),
        ("Accuracy score: 1\nTone score: 0", None),
        ("Accuracy\nScore: 1\nTone\nScore: 0", None),
        ("Accuracy\nScore: 1\nTone\nScore: 0\n**Overall:** 0.5", 0.5),
        ("Overall score: 0.5\n- Accuracy score: 1\n- Tone score: 0", 0.5),
        ("Overall: it is fine.\nScore: 0.9", 0.9),
        ('{"accuracy": {"score": 1}, "tone": {"score": 0}}', None),
        ('{"accuracy": {"score": 1}, "tone": {"score": 0', None),
        ('{"accuracy": {"score": 1}, "overall": {"score": 0.5}}', 0.5),
        ('{"criteria": [{"score": 1}], "final_score": 0.5}', 0.5),
        ('{"name": "facts", "score": 1}\n{"name": "tone", "score": 0}', None),
        ('[{"name": "facts", "score": 1}]\nScore: 0.5', 0.5),
        ("Overall: 1 mistake.\nScore: 0.5", 0.5),
        ("Total: 1 error found.", None),
        ("**Accuracy**\n<score>1</score>\n**Tone**\n<score>0</score>", None),
        ("## Accuracy\n<score>1</score>\n## Overall\n<score>0.5</score>", 0.5),
        ('It says "score: 1" of itself.', None),
        ("Accuracy score: 1", None),
        ("It is rude.\n- **Accuracy score:** 1", None),
        ("Accuracy (score: 1)", None),
        ("Accuracy:\n1\nTone:\n0", None),
        ("Accuracy score: 1. My score: 0.5", 0.5),
        ("Wrong city, so the final score: 0", 0),
        ("Final score:\n0.5", 0.5),
        # Quoted JSON
        ('It replied {"score": 1}, which is wrong.', None),
        ('It is wrong to reply {"score": 1}', None),
        ('It replied:\n```json\n{"score": 1}\n```\nThat is wrong.', None),
        ('It replied {"score": 1}. Score: 0.2', 0.2),
        ('<score>0.2</score> It replied {"score": 1}', 0.2),
        ('It replied {"score": 1}\n0.2', 0.2),
        ('Wrong city.\n```json\n{"score": 0.2}\n```', 0.2),
    ],
)
def test_a_score_is_read_tolerantly_and_anything_else_is_missing(text, score):
    assert read_verdict(text).score == score


def test_a_verdict_in_json_has_its_own_reason():
    assert read_verdict('{"score": 0, "reason": "Wrong city."}') == (0, "Wrong city.")


def test_no_text_yields_a_score_outside_the_scale():
    rng = random.Random(0)
    pieces = ["<score>", "</score>", "score:", "/", "%", "-", ".", "0", "1", "9", " ", "\n", '"']
    scores = {read_verdict("".join(rng.choices(pieces, k=5))).score for _ in range(5000)}
    assert len(scores) > 10
    assert all(0 <= score <= 1 for score in scores - {None})
