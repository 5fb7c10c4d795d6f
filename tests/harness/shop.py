"""A simulated world in which different prompts suit different queries, and models differ."""

import itertools
import random
import re

from tests.harness.upstream import query_of, system_of

CITIES = ["Oslo", "Lima", "Quito", "Accra", "Hanoi", "Perth", "Turin", "Kyoto"]
GOODS = ["lamp", "kettle", "rug", "clock", "vase", "stool", "mirror", "fan"]
NEEDS = {
    "shop-2025": {"sum": "digits", "city": "geography"},
    "shop-2026": {"sum": "terse", "city": "terse"},
}
DECK = ["Be warm.", "Use digits.", "Think of geography.", "Stay calm.", "Be formal.", "Smile."]
AFTER_UPGRADE = ["Be cheerful.", "Be terse."]


def questions(seed):
    """Endless (query, reference) pairs of two kinds."""
    rng = random.Random(seed)
    while True:
        a, b, good = rng.randrange(10, 400), rng.randrange(10, 400), rng.choice(GOODS)
        yield f"We sold {a} of the {good} and then {b} more. How many in total?", str(a + b)
        city = rng.choice(CITIES)
        yield f"Parcel {a} with a {good} is bound for {city}. Where is it going?", city


class Shop:
    """The model `subject` is right only under a prompt that holds the word its version needs."""

    def __init__(self, upstream, deck=DECK):
        self._upstream = upstream
        upstream.answer = self._answer
        self.switch_to("shop-2025", deck)

    def switch_to(self, version, deck=AFTER_UPGRADE):
        self._upstream.versions["subject"] = version
        self._deck = itertools.cycle(deck)

    def _answer(self, body):
        if body["model"] == "writer":
            return f"<prompt>{next(self._deck)}</prompt><prompt>{next(self._deck)}</prompt>"
        query, needs = query_of(body), NEEDS[self._upstream.versions["subject"]]
        if city := re.search(r"bound for (\w+)", query):
            kind, right = "city", city[1]
        else:
            kind, right = "sum", str(sum(map(int, re.findall(r"\d+", query))))
        return right if needs[kind] in system_of(body) else "Happy to help with that!"
