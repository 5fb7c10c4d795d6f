"""CPO as published: the forest, whole rewrites, the full embedder, and few-shot examples."""

import json
from itertools import islice

import pytest

from tests.harness import Gateway, eventually, system_of
from tests.harness.shop import Shop, questions

CONFIG = """
[learning]
refit_every = "6h"
calls_per_minute = 100000
features = "full"
optimizer = "paper"
pool = 2
probes = 0
cycle_replays = 160
explore = 0.5

[routes.shop]
estimator = "forest"
rewrite = "replace"
examples = "examples.jsonl"
"""
REWRITES = ["You run a shop. Use digits and geography.", "You run a shop. Be warm."]


@pytest.mark.slow
def test_the_papers_configuration_learns_and_serves_a_rewrite(tmp_path, upstream):
    Shop(upstream, REWRITES)
    (tmp_path / "examples.jsonl").write_text(json.dumps({"query": "2 and 2?", "reference": "4"}))
    asked = questions(seed=4)
    with Gateway(tmp_path, upstream.url, CONFIG, ["--writer", "writer"]) as gateway:
        for query, reference in islice(asked, 80):
            gateway.feedback(id=gateway.ask(query, route="shop").parse().id, reference=reference)
        learned = gateway.run("learn", "--route", "shop")
        assert learned.returncode == 0, learned.stderr

        [release] = gateway.sql("SELECT report FROM releases")
        report = json.loads(release["report"])
        assert (report["estimator"], report["features"]) == ("forest", "full")
        crossed = f"{REWRITES[0]}\n\nExample request: 2 and 2?\nExample reply: 4"
        assert crossed in [entry["prompt"] for entry in report["overlap"]]

        def rewritten():
            query, reference = next(asked)
            return gateway.ask(query, route="shop").parse().choices[0].message.content == reference

        eventually(rewritten)
        assert system_of(upstream.received[-1]).startswith(REWRITES[0])
