import pytest

from gateway.wire.answer import to_compare


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ('{"answer": 18, "confidence": 0.9}', "18"),
        ('{"reasoning": "It is no refund.", "label": "billing"}', "billing"),
        ('{"reason": "late"}', "late"),
    ],
)
def test_reasoning_beside_a_structured_answer_is_not_compared(reply, answer):
    assert to_compare({"response_format": {"type": "json_object"}}, reply, None, "x") == answer
