"""Routes with no feedback at all, through a real gateway."""

import itertools
import json
import re

import pytest

from tests.harness import Gateway, eventually, query_of, system_of
from tests.harness.shop import questions

LEARNING = """
[learning]
refit_every = "6h"
daily_calls = 6000
calls_per_minute = 100000
pool = 2
probes = 0
cycle_replays = 45

[routes.default]
judge_share = 0.5
checks = ["json"]
"""
DECK = "<prompt>Output only JSON.</prompt><prompt>Name the city.</prompt>"


def city_in(text):
    return re.search(r"bound for (\w+)", text)[1]


def answer(body):
    """One variant earns valid but empty JSON. The other helps, but only on the route `parcels`."""
    shown = query_of(body)
    if body["model"] == "writer":
        return DECK
    if body["model"] == "judge":
        if not (reply := re.search(r"<reply>(.*)</reply>", shown, re.DOTALL)):
            return "<conflict>none</conflict>"
        return f"<score>{int(city_in(shown) in reply[1])}</score>"
    system, city = system_of(body), city_in(shown)
    if "only JSON" in system:
        return "{}"
    if "Name the city" in system and "parcels" in system:
        return json.dumps({"city": city})
    return f"It goes to {city}." if int(re.search(r"\d+", shown)[0]) % 4 == 0 else "Who knows?"


@pytest.mark.slow
def test_a_judge_alone_promotes_a_good_variant_and_never_valid_but_empty_json(tmp_path, upstream):
    upstream.answer = answer
    asked = (query for query, _ in questions(seed=0) if "bound for" in query)
    flags = ["--writer", "writer", "--judge", "judge"]
    with Gateway(tmp_path, upstream.url, LEARNING, flags) as gateway:

        def play(route, count):
            for query in itertools.islice(asked, count):
                yield gateway.ask(query, f"You track {route}.", route=route).parse()

        for route in ("freight", "parcels"):
            list(play(route, 70))
            eventually(lambda route=route: (gateway.status(route) or {}).get("model"))
            assert gateway.run("learn", "--route", route).returncode == 0
        eventually(
            lambda: list(play("parcels", 60)) and gateway.status("parcels")["state"] == "serving"
        )

        served = "SELECT id FROM requests WHERE route = 'parcels' AND arm = 'serving' LIMIT 1"
        eventually(lambda: list(play("parcels", 1)) and gateway.sql(served))
        replies = [reply.choices[0].message.content for reply in play("parcels", 40)]
        assert sum('"city"' in reply for reply in replies) > 25
        list(play("freight", 40))
        assert gateway.status("freight")["state"] == "learning"
        assert gateway.sql("SELECT DISTINCT outcome FROM replays WHERE reply = '{}'") == [
            {"outcome": 0}
        ]
        assert gateway.sql("SELECT id FROM requests WHERE reply = '{}'") == []
        assert gateway.sql("SELECT id FROM feedback") == []
