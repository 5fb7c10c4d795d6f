import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import ANY

import pytest
from aiohttp import web

from gateway.config import Config
from gateway.llm import endpoints, transport
from gateway.llm.catalog import provider_of
from gateway.llm.client import (
    QUIET_AFTER_LIVE_429,
    BudgetSpent,
    CallFailed,
    Unreachable,
    missing_key,
)
from gateway.llm.endpoints import Endpoint
from gateway.llm.http import Response
from gateway.llm.ledger import Ledger
from gateway.llm.prices import of_subject
from gateway.store.learning import runs


def error(status, message="no"):
    body = {"error": {"message": message}}
    return web.json_response(body, status=status, headers={"retry-after": "0.001"})


def config(**sections):
    return Config.model_validate({"upstream": {"url": "https://llm.example/v1"}} | sections)


@pytest.fixture
def recorder():
    """A server that keeps each request's path, headers and body, and answers with `.reply`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.seen.append((self.path, self.headers, body))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(server.reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.reply = {"choices": [{"index": 0, "message": {"content": "ok"}}]}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_call_is_counted_before_it_is_sent(bench):
    ledger = Ledger(bench.store, bench.config)
    bench.upstream.answer = lambda body: str(ledger.spend().writer_calls)
    assert bench.calls().ask("writer", "Hello").text == "1"


def test_a_retry_counts_against_the_cap_but_is_not_another_call_of_the_run(bench):
    replies = iter([error(429), error(503), "at last"])
    bench.upstream.answer = lambda body: next(replies)
    assert bench.calls().ask("writer", "Hello").text == "at last"
    assert Ledger(bench.store, bench.config).spend().calls == 3
    assert runs.load(bench.store, bench.run.id).writer_calls == 1


def test_retries_stop_at_the_cap(bench):
    bench.configure({"daily_calls": 2})
    bench.upstream.answer = lambda body: error(500)
    with pytest.raises(BudgetSpent):
        bench.calls().ask("writer", "Hello")
    assert len(bench.upstream.received) == 2


def test_a_refused_request_is_not_retried_and_stops_no_other(bench):
    bench.upstream.answer = lambda body: error(400, "too\nlong")
    calls = bench.calls()
    for _ in range(6):
        with pytest.raises(CallFailed, match="'writer' answered 400: too long"):
            calls.ask("writer", "Hello")
    assert len(bench.upstream.received) == 6


def test_a_refused_key_is_named_and_never_quoted(bench):
    bench.upstream.answer = lambda body: error(401, "Incorrect key: sk-secret")
    with pytest.raises(Unreachable, match="check OPENAI_API_KEY") as failure:
        bench.calls().ask("writer", "Hello")
    assert "sk-secret" not in str(failure.value)


def test_a_page_that_is_no_completion_is_a_failed_call(bench):
    bench.upstream.answer = lambda body: web.Response(text="<html>Sign in</html>")
    with pytest.raises(CallFailed, match="no completion"):
        bench.calls().ask("writer", "Hello")


def test_background_calls_wait_while_live_traffic_is_throttled(bench):
    clears_at = time.time() + 0.3
    bench.log("Hi", status=429, ended="upstream_error", created_at=clears_at - QUIET_AFTER_LIVE_429)
    bench.upstream.answer = lambda body: str(time.time())
    assert float(bench.calls().ask("writer", "Hello").text) >= clears_at


def test_the_price_is_settled_from_the_usage(bench):
    bench.configure(writer={"model": "gpt-4o"})
    bench.calls().ask("writer", "Hello")
    assert Ledger(bench.store, bench.config).spend().usd == pytest.approx(20 * 2.5e-6 + 5 * 1e-5)
    assert of_subject(bench.config, "HuggingFaceTB/SmolLM2-135M-Instruct") is None


def test_the_upstreams_key_goes_only_to_the_upstream(bench, recorder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-upstream")
    bench.configure(upstream={"url": f"{recorder.url}/v1"})
    bench.calls().ask("writer", "Hello")
    bench.configure(writer={"model": "writer", "url": f"{recorder.url}/v1"})
    bench.calls().ask("writer", "Hello")
    keys = [headers["authorization"] for _, headers, _ in recorder.seen]
    assert keys == ["Bearer sk-upstream", None]


def test_other_providers_go_through_litellm(bench, recorder, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-judge")
    judge = {
        "model": "anthropic/claude-sonnet-4-5",
        "url": recorder.url,
        "api_key_env": "JUDGE_KEY",
    }
    bench.configure(judge=judge)
    recorder.reply = {
        "id": "msg",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5-20250929",
        "content": [{"type": "text", "text": "Fine."}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 9, "output_tokens": 2},
    }
    reply = bench.calls().ask("judge", "Hello")
    assert (reply.text, reply.model_version) == ("Fine.", "claude-sonnet-4-5-20250929")
    [(path, headers, body)] = recorder.seen
    assert (path, headers["x-api-key"]) == ("/v1/messages", "sk-judge")
    assert body["model"] == "claude-sonnet-4-5"
    assert Ledger(bench.store, bench.config).spend().usd == pytest.approx(9 * 3e-6 + 2 * 15e-6)


def test_a_providers_name_behind_a_reseller_goes_to_the_reseller(bench, recorder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-or-reseller")
    bench.configure(upstream={"url": f"{recorder.url}/v1"}, writer={"model": "openai/gpt-6-luna"})
    assert endpoints.named(bench.config, "writer").url == f"{recorder.url}/v1"
    bench.calls().ask("writer", "Hello")
    [(_, headers, body)] = recorder.seen
    assert (headers["authorization"], body["model"]) == (
        "Bearer sk-or-reseller",
        "openai/gpt-6-luna",
    )


@pytest.mark.parametrize(
    ("upstream", "writer", "url", "key_env"),
    [
        ("https://api.openai.com/v1", "openai/gpt-6-luna", None, "OPENAI_API_KEY"),
        ("https://api.openai.com/v1", "anthropic/claude-haiku-4-5", None, None),
        (
            "https://openrouter.ai/api/v1",
            "anthropic/claude-haiku-4.5",
            "upstream",
            "OPENROUTER_API_KEY",
        ),
    ],
)
def test_where_a_providers_name_goes(monkeypatch, upstream, writer, url, key_env):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    found = endpoints.named(config(upstream={"url": upstream}, writer={"model": writer}), "writer")
    assert (found.url, found.key_env) == (url and upstream, key_env)


@pytest.mark.parametrize(
    ("url", "first", "further"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_API_KEY"),
        ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY"),
        ("https://api.groq.com/openai/v1", "GROQ_API_KEY", "GROQ_API_KEY"),
        ("https://llm.example/v1", "OPENAI_API_KEY", ""),
    ],
)
def test_the_default_key_follows_the_host(url, first, further):
    both = config(upstream={"url": url}, upstreams={"more": {"url": url, "models": ["other"]}})
    assert [endpoints.subject(both, model).key_env for model in ("m", "other")] == [first, further]


@pytest.mark.parametrize("provider", ["openai", "groq", "together_ai", "deepinfra", "hosted_vllm"])
def test_litellm_takes_the_upstreams_key_to_no_other_server(bench, recorder, monkeypatch, provider):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-upstream")
    bench.configure(writer={"model": f"{provider}/some-model", "url": f"{recorder.url}/v1"})
    with suppress(CallFailed, Unreachable):
        bench.calls().ask("writer", "Hello")
    [(_, headers, _)] = recorder.seen
    assert "sk-upstream" not in str(headers)


def test_a_query_in_the_upstreams_url_stays_at_the_end(bench, recorder):
    bench.configure(upstream={"url": f"{recorder.url}/openai/v1/?api-version=2026-04-01"})
    bench.calls().ask("writer", "Hello")
    assert recorder.seen[0][0] == "/openai/v1/chat/completions?api-version=2026-04-01"


def test_a_call_takes_the_http_proxy_that_live_traffic_does(bench, recorder, monkeypatch):
    monkeypatch.setenv("http_proxy", recorder.url)
    monkeypatch.setenv("no_proxy", "")
    bench.calls().ask("writer", "Hello")
    assert recorder.seen[0][0] == f"{bench.upstream.url}/chat/completions"


@pytest.mark.parametrize(
    ("model", "field"), [("llama3.2:3b", "max_tokens"), ("gpt-6-luna", "max_completion_tokens")]
)
def test_a_reply_is_capped_in_the_field_that_the_model_obeys(bench, recorder, model, field):
    bench.configure(upstream={"url": recorder.url}, writer={"model": model, "max_tokens": 50})
    bench.calls().ask("writer", "Hello")
    assert recorder.seen[0][2] == {"model": model, "messages": ANY, field: 50, "store": False}


@pytest.mark.parametrize("role", ["writer", "judge"])
def test_no_call_is_stored_and_a_server_that_refuses_the_field_is_not_told_again(bench, role):
    bench.configure(judge={"model": "judge"})
    bench.upstream.answer = lambda body: error(422, "Unknown: store") if "store" in body else "ok"
    calls = bench.calls()
    assert [calls.ask(role, "Hello").text for _ in range(2)] == ["ok", "ok"]
    assert [body.get("store") for body in bench.upstream.received] == [False, None, None]


def test_a_renamed_reasoning_model_is_asked_again_in_its_own_field(bench):
    refusal = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    bench.configure(writer={"model": "house-model", "max_tokens": 50})
    bench.upstream.answer = lambda body: error(400, refusal) if "max_tokens" in body else "ok"
    calls = bench.calls()
    assert [calls.ask("writer", "Hello").text for _ in range(2)] == ["ok", "ok"]
    assert len(bench.upstream.received) == 3


def test_only_a_remote_upstream_is_known_to_need_a_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    writer = {"model": "writer"}
    assert "set OPENAI_API_KEY" in missing_key(config(writer=writer))
    for upstream in (
        {"url": "https://localhost:8443/v1"},
        {"url": "http://vllm:8000/v1"},
        {"url": "https://llm.example/v1", "api_key_env": ""},
    ):
        assert missing_key(config(writer=writer, upstream=upstream)) is None
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    assert missing_key(config(writer=writer)) is None


def test_a_model_is_sent_to_the_upstream_that_serves_it():
    local = {"models": ["llama-*"], "url": "http://vllm:8000/v1", "api_key_env": ""}
    several = config(upstreams={"local": local}, writer={"model": "llama-3"})
    assert endpoints.named(several, "writer").url == "http://vllm:8000/v1"
    assert endpoints.subject(several, "gpt-5").url == "https://llm.example/v1"
    assert (provider_of("gemini/flash"), provider_of("meta-llama/Llama-3")) == ("gemini", None)


@pytest.mark.parametrize(
    ("header", "seconds"), [("2", 2), ("0.5", 0.5), ("soon", None), ("", None)]
)
def test_retry_after(header, seconds):
    assert Response(429, b"", {"retry-after": header}).retry_after == seconds


@pytest.mark.parametrize(
    ("base", "wire", "path"),
    [
        ("", "chat", "/openai/v1/chat/completions"),
        ("/openai", "responses", "/openai/v1/responses"),
        ("/openai/v1", "chat", "/openai/v1/chat/completions"),
        ("?api-version=2", "chat", "/openai/deployments/m/chat/completions?api-version=2"),
        (
            "/team/openai/deployments/m?api-version=2",
            "responses",
            "/team/openai/responses?api-version=2",
        ),
    ],
)
def test_azure_is_called_where_its_own_client_would_call(recorder, base, wire, path):
    class Azure(Endpoint):
        seller = "azure"

    transport.send(Azure("m", recorder.url + base, ""), wire, b"{}")
    assert [target for target, *_ in recorder.seen] == [path]


@pytest.mark.parametrize(
    ("host", "seller"),
    [
        ("llm-12.eu-west-1.elb.amazonaws.com", None),
        ("llm.westeurope.cloudapp.azure.com", None),
        ("bedrock-runtime.us-west-2.amazonaws.com", "bedrock"),
    ],
)
def test_a_teams_own_host_in_a_cloud_is_not_that_cloud(host, seller):
    assert Endpoint("m", f"https://{host}/v1", "").seller == seller


def test_azure_is_called_at_the_models_deployment_with_its_key_header(bench, recorder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "azure-key")
    url = f"{recorder.url}/openai/deployments/east?api-version=1"
    bench.configure(upstream={"url": url, "headers": {"x-team": "shop"}})
    bench.calls().ask("writer", "Hello")
    [(path, headers, _)] = recorder.seen
    assert path == "/openai/deployments/writer/chat/completions?api-version=1"
    assert (headers["api-key"], headers["x-team"]) == ("azure-key", "shop")
