"""A conversation keeps its prompt, whichever process takes its next turn, and however soon."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from gateway.config import Config
from gateway.store.connect import open_store
from gateway.store.learning import splits
from policies.rollout.split import Share, Split
from policies.routes.templates import Template
from policies.variants.tree import Variant
from tests.harness import Gateway, eventually

CONVERSATIONS, TURNS, BASELINE = 1000, 3, "You answer for a shop."
CONFIG = "[server]\nlearner = false\n"
PATIENT = "from gateway.proxy import conversations; conversations.LOOKUP_SECONDS = 30"
"""A busy machine can stall PostgreSQL for longer than a proxy would wait for it."""


def explore_two(config):
    variants = [Variant.of("Be brief."), Variant.of("Be warm.")]
    split = Split(
        template=Template.literal(BASELINE),
        shares=tuple(Share("explore", 0.5, variant=each.id) for each in variants),
        variants={each.id: each for each in variants},
    )
    with open_store(config) as store:
        splits.save(store, "shop", "subject", split)


def converse(http, urls, number, turns=TURNS):
    """The variants that its turns got. Every other conversation names itself."""
    messages, variants = [{"role": "system", "content": BASELINE}], set()
    headers = {"x-causeway-route": "shop", "connection": "close"}
    if number % 2:
        headers["x-causeway-conversation"] = f"c{number}"
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Question {turn} about order {number}"})
        url = f"{urls[(number + turn) % len(urls)]}/v1/chat/completions"
        reply = http.post(url, json={"model": "subject", "messages": messages}, headers=headers)
        messages.append(json.loads(reply.content)["choices"][0]["message"])
        variants.add(reply.headers["x-causeway-variant"])
    return frozenset(variants)


@pytest.mark.parametrize("across", ["workers", "replicas"])
def test_no_conversation_changes_prompt(tmp_path, upstream, request, across):
    store = request.getfixturevalue("postgres_url") if across == "replicas" else None
    folders = [tmp_path / name for name in ("ab" if store else "a")]
    config = f'store = "{store}"\n{CONFIG}' if store else f"{CONFIG}workers = 2"
    (tmp_path / "sitecustomize.py").write_text(PATIENT)
    env = {"PYTHONPATH": str(tmp_path)}
    with ExitStack() as stack, httpx.Client(timeout=60) as http:
        urls = []
        for folder in folders:
            folder.mkdir()
            explore_two(Config(data=folder / "causeway-data", store=store))
            urls.append(stack.enter_context(Gateway(folder, upstream.url, config, env=env)).url)
        eventually(lambda: all(converse(http, urls, -2 * n, 1) != {"baseline"} for n in range(20)))
        eventually(lambda: all(converse(http, urls[::-1], 0, 1) != {"baseline"} for _ in range(20)))
        with ThreadPoolExecutor(8) as threads:
            got = set(threads.map(lambda n: converse(http, urls, n), range(1, CONVERSATIONS + 1)))
    assert sorted(map(len, got)) == [1, 1]
    assert frozenset({"baseline"}) not in got
