"""The sentences that a comparison's figures come to."""

from datetime import UTC, datetime, timedelta

from gateway.config import Config
from gateway.learner.comparison.advice import Advice
from gateway.learner.comparison.report import Scorecard
from gateway.llm import retirement
from policies.search.comparison import difference


def card(prompt, gained, lost=0):
    """A candidate that mends so many of 100 queries, and breaks so many."""
    pairs = [(0.0, 1.0)] * gained + [(1.0, 0.0)] * lost + [(1.0, 1.0)] * (100 - gained - lost)
    return Scorecard(model="next", prompt=prompt, difference=difference(pairs), replies=100)


def advised(*candidates, spare=0, **today):
    today = Scorecard(model="chat", prompt="served", **today)
    return Advice("quality", today, candidates, spare, 0.1).conclusion()


def test_a_move_with_an_optimized_prompt_says_how_few_would_get_it():
    said, model = advised(card("client", 0, 30), card("optimized", 20))
    assert (said.startswith("Move to next with its optimized prompt"), model) == (True, "next")
    assert "At first only 10% of users would get that prompt" in said
    assert "At first" not in advised(card("client", 20))[0]


def test_the_advice_to_stay_says_when_todays_model_ends():
    stay = "Stay on chat for now: no candidate is as good."
    assert advised(card("client", 0, 30)) == (stay, None)
    day = datetime.now(UTC).date() + timedelta(25)
    ending = retirement.of_subject(Config(models={"chat": {"retires_on": str(day)}}), "chat")
    said, _ = advised(card("client", 0, 30), ending=ending)
    assert said.startswith(f"{stay} But chat retires on {day}")


def test_too_close_to_call_says_how_to_settle_it_or_that_the_log_is_too_short():
    close = card("client", 10, 10)
    assert f"pass --queries {100 + close.difference.needed}" in advised(close, spare=5000)[0]
    assert "the log has 30 more" in advised(close, spare=30)[0]
