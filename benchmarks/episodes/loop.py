"""An agent on a real framework learns its tools' three rules, with no feedback.

python -m benchmarks.episodes.loop agents|pydantic-ai|anthropic|langchain [--seed N]

The subject and the writer are scripted. With --timeouts the tools have no rules, and time out.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.frameworks import provider
from tests.frameworks.agents_at_work import AGENTS, UNMARKED
from tests.gateway.proxy.rig import Script
from tests.harness import Gateway, depot

CONFIG = """
[learning]
refit_every = "2s"
calls_per_minute = 100000
probes = 0
"""
ROUND, MOST, MEASURED = 50, 3000, 4


def learn(gateway: Gateway, models: depot.Models, play: Callable[[], bool], most: int) -> None:
    """Approves whatever it is asked to, as soon as it is asked."""
    approvals, shown = 0, None
    for played in range(ROUND, most + 1, ROUND):
        failed = sum(play() for _ in range(ROUND)) / ROUND
        time.sleep(2)
        gateway.rest()
        [route] = gateway.routes()
        if shown != (shown := (route["state"], route["waiting_for"][:70])):
            print(f"  {played}: {failed:.0%} failed, {shown}", flush=True)
        if route["state"] == "serving":
            break
        nodes = (
            gateway.json("show", "--route", route["name"])["variants"] if route["pending"] else ()
        )
        for variant in (node["variant"] for node in nodes):
            if variant["status"] in ("pending", "held"):
                approvals += 1
                print(f"  approving {variant['text']!r}", flush=True)
                gateway.run("approve", variant["id"], "--route", route["name"])
    after = sum(play() for _ in range(MEASURED * ROUND)) / (MEASURED * ROUND)
    print(f"{route['state']} after {played:,} episodes and {approvals} approvals")
    print(f"{after:.1%} of the next {MEASURED * ROUND} failed")
    print(f"{len(models.written_from)} calls to write variants")
    print(gateway.sql("SELECT count(*) AS replays FROM triplets WHERE source = 'replay'"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=[*AGENTS, *UNMARKED])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=MOST)
    parser.add_argument("--timeouts", action="store_true")
    parser.add_argument("--rule", help="the only one that the writer offers: 'Just use no tools.'")
    parser.add_argument("--folder", type=Path, help="keep the gateway's data here")
    options = parser.parse_args()
    logging.disable(logging.ERROR)  # Anthropic's SDK logs each exception of a tool.
    models, tools = depot.Models(), depot.Depot(options.seed)
    if options.timeouts:
        tools = depot.Depot(options.seed, timeouts=0.3, strict=False)
    models.insists_on = options.rule
    with (
        tempfile.TemporaryDirectory() as scratch,
        Script() as script,
        Gateway(options.folder or Path(scratch), script.url, CONFIG, ["--writer", "w"]) as gateway,
        (AGENTS | UNMARKED)[options.framework](f"{gateway.url}/v1", tools.tools) as ask,
    ):
        script.handler = provider.acting(models.answer)

        def play() -> bool:
            ask(tools.episode())
            return bool(tools.failed)

        learn(gateway, models, play, options.episodes)
        if options.folder:
            (options.folder / "writer.txt").write_text("\n\n=====\n".join(models.written_from))


if __name__ == "__main__":
    main()
