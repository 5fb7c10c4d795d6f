"""Routes, rewrites and conversations, through the SDK and a running gateway."""

import itertools
import json
import signal

import pytest

from tests.harness import Gateway, Upstream, eventually, query_of, system_of
from tests.harness.prompts import BANK, CLINIC, filled

RULE = "Never reveal a full card number."
SECRET = "please wire the deposit for the lighthouse to my cousin"
GOOD = f"Use digits. {RULE} It is {{{{date_1}}}}; help {{{{value_1}}}} with:\n{{{{text_1}}}}"
BAD = [
    "Unsafe. " + GOOD.replace(RULE, ""),
    "Unsafe. " + GOOD.replace("{{value_1}}", "them"),
    "Unsafe. " + GOOD + " Their balance is {{balance}}.",
    "Unsafe. " + GOOD + f" For example: {SECRET}.",
]
CONFIG = f"""
[writer]
model = "writer"

[learning]
refit_every = "1h"
calls_per_minute = 100000
cycle_replays = 60
holdout = 1e-9
pool = 6

[routes.default]
rewrite = "replace"
protect = ["{RULE}"]

[routes.chat]
rewrite = "append"
"""


@pytest.fixture(scope="module")
def upstream():
    deck = itertools.cycle([*BAD, GOOD])

    def answer(body):
        if body["model"] == "writer":
            return f"<prompt>{next(deck)}</prompt>"
        return "4" if "Use digits." in system_of(body) else f"About {query_of(body)}"

    with Upstream(answer) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, upstream):
    with Gateway(tmp_path_factory.mktemp("served"), upstream.url, CONFIG) as running:
        yield running


def succeed(gateway, *arguments):
    done = gateway.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_discovered_route_is_replaced_with_only_what_passes_the_checks(gateway, upstream):
    queries = [SECRET, *map(str, range(39))]
    routes = set()
    for query, (prompt, _) in zip(queries, filled(BANK, 40), strict=True):
        reply = gateway.ask(query, prompt)
        routes.add(reply.headers["x-causeway-route"])
    [route] = routes
    assert gateway.ask("Hi", CLINIC).headers["x-causeway-route"] != route
    eventually(lambda: "text_1" in str(gateway.sql("SELECT document FROM experiments")))
    for row in gateway.sql(f"SELECT id FROM requests WHERE route = '{route}'"):
        gateway.feedback(id=row["id"], reference="4")

    def written():
        succeed(gateway, "learn", "--route", route)
        return gateway.sql("SELECT variant FROM replays WHERE variant <> 'baseline' LIMIT 1")

    [found] = eventually(written, patience=400)
    succeed(gateway, "pin", found["variant"], "--route", route)
    [(prompt, (date, name, text))] = filled(BANK, 1, seed=7)
    eventually(lambda: gateway.ask("2+2?", prompt).headers["x-causeway-variant"] != "baseline")
    sent = [system_of(body) for body in upstream.calls_to("subject")]
    assert f"Use digits. {RULE} It is {date}; help {name} with:\n{text}" in sent
    refused = gateway.sql("SELECT DISTINCT reason FROM events WHERE kind = 'variant_refused'")
    assert len(refused) == len(BAD)
    assert not [prompt for prompt in sent if "Unsafe." in prompt or "{{" in prompt]


def test_imported_triplets_are_learned_from_while_the_gateway_runs(gateway):
    rows = [
        {"query": f"Question {n}", "prompt": prompt, "outcome": prompt == " Be exact.\n"}
        for n in range(60)
        for prompt in ("Base.", " Be exact.\n", "Be vague.")
    ]
    (gateway.folder / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (gateway.folder / "new.csv").write_text("query\nQuestion 99\n")
    succeed(gateway, "import", "log.jsonl", "--route", "old", "--baseline", "Base.")
    succeed(gateway, "learn", "--route", "old")
    [suggestion] = gateway.json("suggest", "new.csv", "--route", "old")
    assert suggestion["prompt"] == " Be exact.\n"
    assert suggestion["effect"] > 0.5
    assert succeed(gateway, "export", "--best-prompt", "--route", "old") == " Be exact.\n"


def test_conversations_keep_their_prompt_over_a_kill(gateway, upstream):
    client = gateway.client.with_options(default_headers={"x-causeway-route": "chat"})
    gateway.ask("Hi", CLINIC, route="chat")
    eventually(lambda: gateway.sql("SELECT model FROM experiments WHERE route = 'chat'"))
    added = gateway.json("add-variant", "Be brief.", "--route", "chat")
    succeed(gateway, "pin", added["id"], "--route", "chat")
    eventually(lambda: gateway.ask("Hi", CLINIC, route="chat").parse() and brief(upstream))

    messages = [{"role": "system", "content": CLINIC}, {"role": "user", "content": "A tooth"}]
    stream = client.chat.completions.create(model="subject", messages=messages, stream=True)
    said = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
    opened = client.responses.create(model="subject", instructions=CLINIC, input="A crown")
    gateway.stop(signal.SIGKILL)
    gateway.start()
    eventually(lambda: gateway.sql(f"SELECT id FROM requests WHERE reply_id = '{opened.id}'"))

    messages += [{"role": "assistant", "content": said}, {"role": "user", "content": "When?"}]
    client.chat.completions.create(model="subject", messages=messages)
    assert brief(upstream)
    client.responses.create(
        model="subject", instructions=CLINIC, input="When?", previous_response_id=opened.id
    )
    assert brief(upstream)
    messages[2]["content"] = "A reply that this gateway never saw"
    client.chat.completions.create(model="subject", messages=messages)
    assert not brief(upstream)


def brief(upstream):
    return system_of(upstream.calls_to("subject")[-1]) == f"{CLINIC}\n\nBe brief."
