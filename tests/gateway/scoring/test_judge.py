import pytest

from gateway.scoring import judge


@pytest.mark.parametrize(
    ("reply", "conflict"),
    [
        ("<conflict>It promises\nrefunds.</conflict>", "It promises refunds"),
        ("<conflict>None.</conflict>", None),
        (
            "<conflict>No refund is allowed</conflict> <conflict>none</conflict>",
            "No refund is allowed",
        ),
    ],
)
def test_conflict(bench, reply, conflict):
    bench.configure(judge={"model": "judge"})
    bench.upstream.answer = lambda body: reply
    assert judge.conflict(bench.calls(), "No refunds.", "Offer refunds.") == conflict


@pytest.mark.parametrize("echo", [False, True])
def test_a_check_with_no_verdict_of_its_own_is_unreadable(bench, echo):
    bench.configure(judge={"model": "judge"})
    bench.upstream.answer = lambda body: body["messages"][0]["content"] if echo else "0.9"
    with pytest.raises(judge.Unreadable):
        judge.conflict(bench.calls(), "No refunds.", "Offer refunds.")
