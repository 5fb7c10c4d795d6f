"""Trying each thing that the gateway depends on, and saying how to fix what fails."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Literal

from msgspec import Struct
from yarl import URL

from gateway.config import Config, Upstream
from gateway.errors import CausewayError
from gateway.llm import catalog, endpoints, prices, prompts
from gateway.llm.client import BudgetSpent, Calls
from gateway.llm.http import NO_REPLY, below, fetch
from gateway.scoring.scorers import RouteScorer
from gateway.store.connect import open_store
from gateway.store.journal import reserve
from gateway.store.learning import experiments, ledger, runs
from gateway.store.log import traffic
from gateway.store.protocol import Store
from gateway.views import figures
from gateway.views.attention import retirements
from reward.embeddings import SentenceEmbedder

TIMEOUT = 10.0


class Finding(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


def examine(config: Config) -> Iterator[Finding]:
    """The findings as they come, the slowest last. The writer and judge cost one call each."""
    yield from _upstreams(config)
    with ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(config))
            yield _store(store, config)
        except CausewayError as error:
            fix = "Check --store." if config.store else "Check --data, and its permissions."
            yield Finding("store", "failed", str(error), fix)
            for role in ("writer", "judge"):
                yield Finding(role, "warning", "not tried: its calls are counted in the store")
        else:
            yield _llm(store, config, "writer")
            yield _llm(store, config, "judge")
            yield from _subjects(store, config)
            yield from _retirements(store, config)
    for route in config.routes:
        if problem := RouteScorer(config, route).problem():
            yield Finding(
                "scorer", "failed", f"route {route!r} can't score", f"It needs {problem}."
            )
    yield _embedder(config.learning.embedder)


def _upstreams(config: Config) -> Iterator[Finding]:
    direct = {f"upstream {n}": each for n, each in config.upstreams.items() if not each.provider}
    if config.upstream.url or not config.upstreams:
        yield _upstream("upstream", config.upstream, config)
    for check, upstream in direct.items():
        yield _upstream(check, upstream, config)
    for name, named in config.upstreams.items():
        if named.provider:
            detail = f"not tried: only a paid call would reach {named.provider}"
            yield Finding(f"upstream {name}", "warning", detail)


def _upstream(check: str, upstream: Upstream, config: Config) -> Finding:
    if upstream.url is None:
        return Finding(check, "failed", "none is set", "Pass --upstream URL, or set upstream.url.")
    endpoint = endpoints.at(upstream)
    key, variable = endpoint.key, endpoint.key_env or "a variable, and name it in api_key_env"
    if key and not (key.isascii() and key.isprintable()):
        return Finding(
            check, "failed", f"{variable} has characters that no key has", "Set it anew."
        )
    shown = URL(upstream.url).with_user(None).with_query(None)
    for path in ("models", "chat/completions"):  # Both are free: a GET of chat is answered 405.
        if (response := fetch(below(upstream.url, path), key=key, timeout=TIMEOUT)).status != 404:
            break
    if (status := response.status) == NO_REPLY:
        fix = "Check the URL, and that the server is running."
        return Finding(check, "failed", f"{shown} gave no answer: {response.complaint}", fix)
    detail = f"{shown} answered {status}"
    if status in (200, 405):
        return Finding(check, "ok", f"{shown} answered")
    if status in (401, 403) and not (config.writer.model or config.judge.model):
        return Finding(check, "ok", f"{detail}; clients bring their own keys")
    if status in (401, 403):
        return Finding(check, "failed", detail, f"Put a key for background calls in {variable}.")
    if status >= 500:
        return Finding(check, "failed", detail, "Look at the upstream's own logs or status page.")
    return Finding(check, "warning", detail, "Check the URL: a base_url usually ends in /v1.")


def _store(store: Store, config: Config) -> Finding:
    routes = traffic.routes(store)
    requests = figures.counted(sum(route.requests for route in routes), "request")
    detail = (
        f"{'PostgreSQL' if config.store else f'DuckDB in {config.data}'} has {requests}; "
        f"{'a' if runs.learner_alive(store) else 'no'} learner is running"
    )
    if config.data.is_dir() and (warning := reserve.shortage(config.data)):
        return Finding("store", "warning", detail, warning)
    return Finding("store", "ok", detail)


def _llm(store: Store, config: Config, role: Literal["writer", "judge"]) -> Finding:
    model = getattr(config, role).model
    if model is None and role == "judge":
        return Finding(role, "ok", "none is named, so no reply is judged")
    if model is None:
        fix = "Pass --writer MODEL, or set writer.model."
        return Finding(role, "warning", "none is named, so no variant is written", fix)
    try:
        calls = Calls(store, config, ledger.standing_run(store, "", "doctor"))
        reply = calls.ask(role, prompts.render("ping"))
    except BudgetSpent as reason:
        fix = "Raise learning.daily_calls or daily_usd, or wait for midnight UTC."
        return Finding(role, "warning", f"{model} was not tried: {reason}", fix)
    except CausewayError as error:
        return Finding(role, "failed", str(error), f"Check {role}.model, {role}.url and its key.")
    if not reply.text.strip():
        fix = f"Raise {role}.max_tokens: reasoning counts against it."
        return Finding(role, "failed", f"{model} answered with no text", fix)
    if not prices.of_role(config, role, reply.model_version):
        return Finding(role, "warning", prices.if_unpriced(model), prices.how_to_state(model))
    return Finding(role, "ok", f"{model} answered")


def _subjects(store: Store, config: Config) -> Iterator[Finding]:
    """The models that replays go to, where there is something to say of them."""
    in_use = (e for route in traffic.routes(store) for e in experiments.find(store, route.name))
    for model, served in sorted({e.model: e.model_version for e in in_use if e.model}.items()):
        if config.writer.model and not prices.of_subject(config, model, served):
            detail = prices.if_unpriced(model)
            yield Finding("subject", "warning", detail, prices.how_to_state(model))


def _retirements(store: Store, config: Config) -> Iterator[Finding]:
    if not (near := list(retirements(store, config))):
        yield Finding("retirement", "ok", f"none is within 60 days, by {catalog.edition()}")
    for each in near:
        fix = f"Run `causeway compare --route {shlex.quote(each.route)} --model NEW`."
        yield Finding("retirement", "warning", each.text, fix if each.route else "Name another.")


def _embedder(name: str) -> Finding:
    try:
        [vector] = SentenceEmbedder(name).embed(["causeway"])
    except (ValueError, ImportError) as error:
        fix = "Allow its download, or set learning.embedder to a folder that holds it."
        return Finding("embedder", "failed", str(error), fix)
    return Finding("embedder", "ok", f"{name} gives {len(vector)} dimensions")
