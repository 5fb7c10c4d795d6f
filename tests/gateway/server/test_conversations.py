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

CONVERSATIONS, TURNS, BASELINE = 300, 3, "You answer for a shop."
CONFIG = "[server]\nlearner = false\n"
PATIENT = "from gateway.proxy.conversations import stored; stored.LOOKUP_SECONDS = 30"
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
    """The ids and variants that its turns got. All open alike, and a third have no name."""
    messages, replies = [{"role": "system", "content": BASELINE}], []
    headers = {"x-causeway-route": "shop", "connection": "close"}
    body = {"model": "subject", "messages": messages}
    if number % 3 == 1:
        headers["x-causeway-conversation"] = f"c{number}"
    elif number % 3 == 2:
        body["user"] = f"u{number}"
    for turn in range(turns):
        asked = f"Question {turn} about order {number}" if turn else "Hello"
        messages.append({"role": "user", "content": asked})
        url = f"{urls[(number + turn) % len(urls)]}/v1/chat/completions"
        reply = http.post(url, json=body, headers=headers)
        messages.append(json.loads(reply.content)["choices"][0]["message"])
        replies.append([reply.headers[f"x-causeway-{name}"] for name in ("request-id", "variant")])
    return replies


def is_rewritten(http, urls):
    return all(converse(http, urls, 2, turns=1)[0][1] != "baseline" for _ in range(20))


@pytest.mark.parametrize("across", ["workers", "replicas"])
def test_no_conversation_changes_prompt_or_joins_another(tmp_path, upstream, request, across):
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
        eventually(lambda: is_rewritten(http, urls) and is_rewritten(http, urls[::-1]))
        with ThreadPoolExecutor(8) as threads:
            got = list(threads.map(lambda n: converse(http, urls, n), range(3, CONVERSATIONS + 3)))
    with open_store(Config(data=folders[0] / "causeway-data", store=store)) as opened:
        rows = opened.query("SELECT id, conversation FROM request_log")
    names = {row["id"]: row["conversation"] for row in rows}
    # Nothing says which nameless "Hello" is whose.
    told = [turns if number % 3 else turns[1:] for number, turns in enumerate(got)]
    seen = [{(names[id], variant) for id, variant in turns} for turns in told]
    assert {len(each) for each in seen} == {1}
    drawn = dict(each.pop() for each in seen)
    assert len(drawn) == CONVERSATIONS
    assert len(set(drawn.values()) - {"baseline"}) == len(set(drawn.values())) == 2
