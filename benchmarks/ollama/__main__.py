"""python -m benchmarks.ollama [--url URL] [--chart FILE]

The SDK through a gateway against the SDK by itself, one learning cycle, and a comparison of two
models. It stops at the first thing that is wrong.
"""

import argparse
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import openai

from benchmarks.console.screenshots import chromium
from benchmarks.ollama import shop
from tests.harness import Gateway, eventually

MODEL, STRONGER = "smollm2-135m", "smollm2-360m"
QUERIES = 200
CONFIG = f"""
writer = {{ model = "{STRONGER}", max_tokens = 80 }}
routes.{shop.ROUTE} = {{ task = "{shop.TASK}", score = "contains" }}

[learning]
refit_every = "6h"
calls_per_minute = 10000
concurrency = 1
probes = 0
pool = 3
cycle_replays = 60
upgrade_budget = 46
"""
SAID = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a colour."}]
CHAT = {"model": MODEL, "messages": SAID, "temperature": 0, "max_tokens": 12}
RESPONSE = {"model": MODEL, "input": SAID, "temperature": 0, "max_output_tokens": 12}


def chat(client: openai.OpenAI) -> str:
    return client.chat.completions.create(**CHAT).choices[0].message.content


def chat_streamed(client: openai.OpenAI) -> str:
    chunks = client.chat.completions.create(**CHAT, stream=True)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def responses(client: openai.OpenAI) -> str:
    return client.responses.create(**RESPONSE).output_text


def responses_streamed(client: openai.OpenAI) -> str:
    events = client.responses.create(**RESPONSE, stream=True)
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def messages(client: openai.OpenAI) -> str:
    body = CHAT | {"system": SAID[0]["content"], "messages": SAID[1:]}
    return client.post("/messages", body=body, cast_to=object)["content"][0]["text"]


def unknown_model(client: openai.OpenAI) -> str:
    try:
        client.chat.completions.create(**CHAT | {"model": "absent"})
    except openai.NotFoundError as error:
        return error.body["message"]
    raise AssertionError("an unknown model answered")


def relay(gateway: Gateway, direct: openai.OpenAI, call: Callable[[openai.OpenAI], str]) -> None:
    """The client gets what it would without us, and the log has the same."""
    call(direct)  # so that both of the next calls find the prompt cached
    name = call.__name__
    ours = call(gateway.client.with_options(default_headers={"x-causeway-route": name}))
    assert ours == call(direct) != "", name
    columns = "reply, error, ended, reply_id, model_version, finish_reason, output_tokens"
    [row] = eventually(
        lambda: gateway.sql(f"SELECT {columns} FROM requests WHERE route = '{name}'")
    )
    assert ours == (row["error"] or row["reply"]), row
    print(f"{name}: {row}", flush=True)


def learn(gateway: Gateway) -> None:
    for question in islice(shop.questions(seed=0), QUERIES):
        said = [SAID[0] | {"content": shop.BASELINE}, SAID[1] | {"content": question.text}]
        raw = gateway.client.chat.completions.with_raw_response.create(
            **CHAT | {"messages": said}, extra_headers={"x-causeway-route": shop.ROUTE}
        )
        gateway.feedback(id=raw.headers["x-causeway-request-id"], reference=question.answer)
    shared = "SELECT count(*) - count(DISTINCT reply_id) AS n FROM requests WHERE status = 200"
    print(f"Replies whose id another had: {gateway.sql(shared)[0]['n']}")
    done = gateway.run("learn", "--route", shop.ROUTE)
    assert "was fitted on" in done.stdout, done.stdout + done.stderr
    print(done.stdout, gateway.run("show", "--route", shop.ROUTE).stdout, flush=True)


def compare(gateway: Gateway, chart: Path | None) -> None:
    done = gateway.run("compare", "--route", shop.ROUTE, "--model", STRONGER)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    if chart:
        [run] = gateway.sql("SELECT id FROM runs WHERE kind = 'compare'")
        with chromium() as browser, browser.new_page() as page:
            page.goto(gateway.console())
            page.goto(f"{gateway.url}/comparison?id={run['id']}")
            page.locator("#chart").screenshot(path=chart)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:11434/v1")
    parser.add_argument("--chart", type=Path, help="an image of the comparison, to write")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Gateway(Path(folder), args.url, CONFIG) as gateway,
        openai.OpenAI(base_url=args.url, api_key="none") as direct,
    ):
        for call in (chat, chat_streamed, responses, responses_streamed, messages, unknown_model):
            relay(gateway, direct, call)
        learn(gateway)
        compare(gateway, args.chart)


if __name__ == "__main__":
    main()
