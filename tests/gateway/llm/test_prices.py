import random

import pytest
from aiohttp import web

from gateway.config import Config
from gateway.llm import catalog, prices, retirement
from gateway.llm.ledger import BudgetSpent, Ledger
from gateway.operations import doctor
from gateway.wire import translation
from gateway.wire.reply import Reply

NOWHERE = Config()
VERTEX = "v1/projects/p/locations/l/endpoints/openapi"


def completion(model, **usage):
    choice = {"index": 0, "message": {"content": "ok"}, "finish_reason": "stop"}
    tier = {"service_tier": usage.pop("service_tier")} if "service_tier" in usage else {}
    return web.json_response({"model": model, "choices": [choice], "usage": usage} | tier)


def spent(bench, model, reply):
    bench.configure(writer={"model": model})
    bench.upstream.answer = lambda body: reply
    bench.calls().ask("writer", "Hello")
    return Ledger(bench.store, bench.config).spend()


@pytest.mark.parametrize(
    "model", ["gpt-4o", "gpt-5.4", "gpt-6-luna", "claude-sonnet-4-5", "gemini/gemini-2.5-pro"]
)
def test_a_cost_is_what_litellm_makes_it(model):
    litellm, rng = translation.load(), random.Random(0)
    tiers = [None, "default"] + ["flex", "priority"] * model.startswith("gpt")
    writes = prices.CACHE_WRITE in catalog.row(model)
    for _ in range(40):
        read, tier = rng.choice([900, 150_000, 250_000, 300_000]), rng.choice(tiers)
        cached, written = rng.randrange(read // 2), writes * rng.randrange(read // 2)
        details = {"cached_tokens": cached, "cache_creation_tokens": written}
        usage = litellm.Usage(read, 700, read + 700, prompt_tokens_details=details)
        theirs = litellm.cost_per_token(model, usage_object=usage, service_tier=tier)
        ours = prices.of_subject(NOWHERE, model).cost(read, 700, cached, written, tier)
        assert ours == pytest.approx(sum(theirs)), (read, tier)


def test_a_price_in_bands_follows_the_length_of_the_input():
    price = prices.of_subject(NOWHERE, "dashscope/qwen-flash")
    short, long = catalog.row("dashscope/qwen-flash")["tiered_pricing"]
    assert price.cost(1000, 0) == pytest.approx(1000 * short[prices.INPUT])
    assert price.cost(300_000, 0) == pytest.approx(300_000 * long[prices.INPUT])


def test_a_fine_tune_costs_its_bases_fine_tune_rate():
    tuned = prices.of_subject(NOWHERE, "ft:gpt-4.1-mini-2025-04-14:acme:support:9xYz")
    assert tuned.rates == catalog.row("ft:gpt-4.1-mini-2025-04-14")
    assert tuned.cost(1, 1) > prices.of_subject(NOWHERE, "gpt-4.1-mini").cost(1, 1)


@pytest.mark.parametrize(
    ("url", "model", "listed"),
    [
        ("https://acme.openai.azure.com/openai/v1", "gpt-5-mini", "azure/gpt-5-mini"),
        ("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "groq/openai/gpt-oss-120b"),
        ("https://api.together.xyz/v1", "openai/gpt-oss-120b", "together_ai/openai/gpt-oss-120b"),
        ("https://acme.services.ai.azure.com/openai/v1", "grok-4", "azure_ai/grok-4"),
        (f"https://aiplatform.googleapis.com/{VERTEX}", "google/gemini-2.5-pro", "gemini-2.5-pro"),
        ("http://gateway:4000/v1", "openai/gpt-4o", "gpt-4o"),
        ("http://gateway:4000/v1", "gpt-mini-latest", catalog.row("gpt-mini-latest")),
    ],
)
def test_a_model_costs_what_its_seller_asks(url, model, listed):
    price = prices.of_subject(Config(upstream={"url": url}), model)
    assert price.rates == (catalog.row(listed) if isinstance(listed, str) else listed)


def test_a_deployment_is_priced_by_the_model_that_answered(bench):
    reply = completion("gpt-4o-2024-08-06", prompt_tokens=1000, completion_tokens=100)
    spend = spent(bench, "prod-east", reply)
    assert (spend.usd, spend.unpriced_models) == (pytest.approx(0.0035), [])


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ("gpt-4o", {"completion_tokens": 1, "total_tokens": 1228}, 1000 * 2.5e-6 + 228 * 1e-5),
        ("gpt-4o", {"completion_tokens": 10, "service_tier": "priority"}, 4.25e-3 + 10 * 1.7e-5),
        (
            "claude-sonnet-4-5",
            {"completion_tokens": 0, "prompt_tokens_details": {"cache_write_tokens": 800}},
            200 * 3e-6 + 800 * 3.75e-6,
        ),
    ],
)
def test_hidden_reasoning_a_tier_and_cache_writes_are_paid_for(bench, model, usage, usd):
    reply = completion(model, prompt_tokens=1000, **usage)
    assert spent(bench, model, reply).usd == pytest.approx(usd)


def test_a_deployment_stops_once_the_dollars_are_spent(bench):
    bench.configure({"daily_usd": 0.007}, writer={"model": "prod-east"})
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    bench.upstream.answer = lambda body: completion("gpt-4o-2024-08-06", **usage)
    for _ in range(2):
        bench.calls().ask("writer", "Hello")
    with pytest.raises(BudgetSpent, match="daily_usd"):
        bench.calls().ask("writer", "Hello")


def test_a_stated_price_beats_the_tables(bench):
    stated = {"gpt-4o": {"input_usd": 1, "output_usd": 4, "cached_usd": 0.5}}
    bench.configure(writer={"model": "gpt-4o"}, models=stated)
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    cached = {"prompt_tokens_details": {"cached_tokens": 400}}
    bench.upstream.answer = lambda body: completion("gpt-4o-2024-08-06", **usage, **cached)
    bench.calls().ask("writer", "Hello")
    assert Ledger(bench.store, bench.config).spend().usd == pytest.approx(1200 / 1e6)


def test_half_a_price_is_refused():
    with pytest.raises(ValueError, match="both input_usd and output_usd"):
        Config(models={"mine": {"input_usd": 1}})


def test_no_dollars_means_no_call_to_a_model_without_a_price(bench):
    bench.configure({"daily_usd": 0})
    with pytest.raises(BudgetSpent, match="writer, which has no known price"):
        bench.calls().ask("writer", "Hello")
    assert not bench.upstream.received
    bench.configure({"daily_usd": 0}, models={"writer": {"input_usd": 0, "output_usd": 0}})
    assert bench.calls().ask("writer", "Hello").text


def test_a_model_without_a_price_is_warned_of(bench):
    finding = doctor._llm(bench.store, bench.config, "writer")
    assert (finding.status, '[models."writer"]' in finding.fix) == ("warning", True)
    assert Ledger(bench.store, bench.config).spend().unpriced_models == ["writer"]


def test_an_unpriced_model_elsewhere_uses_up_the_dollars_at_a_cautious_price(bench, monkeypatch):
    monkeypatch.setenv("http_proxy", bench.upstream.url.removesuffix("/v1"))  # which answers itself
    monkeypatch.setenv("no_proxy", "")
    bench.configure({"daily_usd": 0.1}, upstream={"url": "http://llm.invalid/v1"})
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    bench.upstream.answer = lambda body: completion("writer", **usage)
    for _ in range(2):
        bench.calls().ask("writer", "Hello")
    with pytest.raises(BudgetSpent, match="writer has no known price"):
        bench.calls().ask("writer", "Hello")
    spend = Ledger(bench.store, bench.config).spend()
    assert (spend.usd, spend.unpriced_models) == (pytest.approx(0.03), ["writer"])


@pytest.mark.parametrize(
    ("url", "model", "usage", "options"),
    [
        (
            "https://api.anthropic.com",
            "claude-opus-5",
            {"speed": "fast", "inference_geo": "us"},
            {},
        ),
        ("https://eu.api.openai.com/v1", "gpt-5.4", {}, {"data_residency": "eu"}),
        (
            f"https://us-east5-aiplatform.googleapis.com/{VERTEX}",
            "vertex_ai/claude-sonnet-4-5",
            {},
            {"vertex_location": "us-east5"},
        ),
    ],
)
def test_a_region_or_a_speed_costs_what_litellm_makes_it(url, model, usage, options):
    litellm, price = translation.load(), prices.of_subject(Config(upstream={"url": url}), model)
    counted = litellm.Usage(1000, 100, 1100, **usage)
    theirs = sum(litellm.cost_per_token(model, usage_object=counted, **options))
    reply = Reply(input_tokens=1000, output_tokens=100, surcharges=tuple(usage.values()))
    assert price.of_reply(reply, 0, 0) == pytest.approx(theirs)
    assert theirs > 1.05 * prices.of_subject(NOWHERE, model).cost(1000, 100)


def test_a_name_that_only_stands_in_for_a_model_has_neither_its_price_nor_its_end():
    local, remote = (Config(upstream={"url": f"http://{h}/v1"}) for h in ("127.0.0.1", "gateway"))
    for of_subject in (prices.of_subject, retirement.of_subject):
        assert of_subject(local, "gpt-4", "gpt-4") is None
        assert of_subject(local, "gpt-4", "gpt-4-0613")
        assert of_subject(remote, "gpt-4")
    assert retirement.of_subject(remote, "gpt-4", "gpt-6-luna") is None
