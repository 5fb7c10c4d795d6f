"""Generated questions about a shop's orders, each with a one-word answer."""

import random
from collections.abc import Iterator
from typing import NamedTuple

ROUTE = "orders"
BASELINE = "You are a helpful assistant for an online shop."
TASK = "Answer each question about an order with a single word."

FACTS = {
    "name": "Mara Ivan Lena Theo Nina Hugo Clara Felix Anna Oscar Julia Victor",
    "item": "lamp kettle chair scarf rug vase mirror toaster jacket clock pillow basket",
    "city": "Oslo Dublin Madrid Vienna Prague Boston Denver Sydney Toronto Geneva",
    "day": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "color": "red green blue yellow black white brown purple",
}
QUESTIONS = (
    ("city", "{name}'s {item} is on its way to {city}. Which city is it going to?"),
    ("day", "The {item} for {name} arrives on {day}. On which day does it arrive?"),
    ("color", "{name} ordered a {color} {item}. What color is it?"),
    ("name", "The {color} {item} was signed for by {name}. Who signed for it?"),
    ("item", "{name} sent back a {item} from {city}. Which item was sent back?"),
)
PATIENCE = 100  # repeats in a row, after which a kind of question is taken to be used up


class Question(NamedTuple):
    text: str
    answer: str


def questions(seed: int) -> Iterator[Question]:
    """Some thousands of questions, taking the kinds in turn, and never the same one twice."""
    rng, seen = random.Random(seed), set[str]()
    while True:
        for asked, pattern in QUESTIONS:
            for _ in range(PATIENCE):
                facts = {fact: rng.choice(values.split()) for fact, values in FACTS.items()}
                if (text := pattern.format(**facts)) not in seen:
                    seen.add(text)
                    yield Question(text, facts[asked])
                    break
            else:
                return
