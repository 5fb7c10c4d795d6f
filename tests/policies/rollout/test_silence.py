import pytest

from benchmarks.reactions.silence import RELEASES, conversations_to_serving


@pytest.mark.parametrize(
    "name", ["deflects every query", "deflects the hard ones", "users write back half as often"]
)
def test_fewer_complaints_are_no_gain_if_less_work_or_fewer_messages_explain_them(name):
    assert not any(conversations_to_serving(seed, RELEASES[name], 0.4) for seed in (1, 2))


@pytest.mark.parametrize("content", [0.4, 0.0])
def test_a_release_that_mends_replies_is_served_whether_or_not_content_users_write(content):
    assert conversations_to_serving(0, RELEASES["mends all"], content) < 1500
