"""Providers' errors, in the shapes that their documentation gives."""

import pytest
from aiohttp import web

from gateway.llm.client import FAILURES_IN_A_ROW
from gateway.llm.failures import CallFailed, Rejected, Unreachable

QUOTA = "You exceeded your current quota, please check your plan and billing details."
LOW = "Your credit balance is too low to access the Anthropic API."
NO_CREDIT = [
    (
        429,
        {"error": {"message": QUOTA, "type": "insufficient_quota", "code": "insufficient_quota"}},
    ),
    (402, {"error": {"code": 402, "message": "Insufficient credits. Add more."}}),
    (400, {"type": "error", "error": {"type": "invalid_request_error", "message": LOW}}),
]
BAD_KEY = [
    (401, {"type": "error", "error": {"type": "authentication_error", "message": "invalid key"}}),
    (
        400,
        [{"error": {"code": 400, "message": "API key not valid.", "status": "INVALID_ARGUMENT"}}],
    ),
]
FLAGGED = {
    "error": {
        "code": 403,
        "message": "This model requires moderation. Your input was flagged for violence.",
        "metadata": {"reasons": ["violence"], "flagged_input": "my credit balance is too low"},
    }
}


def answering(bench, status, body):
    bench.upstream.answer = lambda request: web.json_response(body, status=status)
    return bench.calls()


@pytest.mark.parametrize(("status", "body"), NO_CREDIT)
def test_no_credit_stops_the_job_at_once(bench, status, body):
    with pytest.raises(Unreachable, match=f"out of credit: {body['error']['message'][:20]}"):
        answering(bench, status, body).ask("writer", "Hello")
    assert len(bench.upstream.received) == 1


@pytest.mark.parametrize(("status", "body"), BAD_KEY)
def test_a_bad_key_stops_the_job_at_once(bench, status, body):
    with pytest.raises(Unreachable, match="check OPENAI_API_KEY"):
        answering(bench, status, body).ask("writer", "Hello")
    assert len(bench.upstream.received) == 1


@pytest.mark.parametrize("provider", ["anthropic", "gemini"])
def test_a_providers_missing_key_is_named_without_a_retry(bench, monkeypatch, provider):
    for variable in (f"{provider.upper()}_API_KEY", "GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    bench.configure(writer={"model": f"{provider}/some-model", "url": bench.upstream.url + "/x"})
    with pytest.raises(Unreachable, match=f"check {provider.upper()}_API_KEY"):
        bench.calls().ask("writer", "Hello")
    assert bench.store.query("SELECT count(*) AS n FROM calls") == [{"n": 1}]


def test_a_flagged_query_costs_its_own_replays_and_no_more(bench):
    calls = answering(bench, 403, FLAGGED)
    for _ in range(2 * FAILURES_IN_A_ROW):
        with pytest.raises(Rejected, match="flagged for violence"):
            calls.ask("writer", "Hello")


def test_a_bare_403_stops_the_job_only_if_it_goes_on(bench):
    calls, raised = answering(bench, 403, {"error": {"message": "Forbidden"}}), []
    for _ in range(FAILURES_IN_A_ROW):
        with pytest.raises((CallFailed, Unreachable)) as failure:
            calls.ask("writer", "Hello")
        raised.append(failure.type)
    assert raised == [CallFailed] * (FAILURES_IN_A_ROW - 1) + [Unreachable]
