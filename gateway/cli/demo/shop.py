"""The demo's application: a shop that looks up one fact about an order, through the OpenAI SDK.

Nothing here knows a better prompt. The writer is told `TASK`, as an operator would tell it.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import openai

from reward.scorers import exact

ROUTE = "orders"
MODEL = "shop-model"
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


class Exchange(NamedTuple):
    question: Question
    reply: str
    request_id: str
    variant: str

    @property
    def right(self) -> bool:
        return bool(exact(self.reply, self.question.answer))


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


class Shop:
    """Its `base_url` is the gateway's. With the feedback call, that is all it knows of Causeway."""

    def __init__(self, base_url: str, key: str, max_tokens: int | None) -> None:
        self._client = openai.OpenAI(base_url=base_url, api_key=key)
        self._greedy_and_short = (
            {"temperature": 0, "max_completion_tokens": max_tokens} if max_tokens else {}
        )

    def ask(self, question: Question) -> Exchange:
        response = self._client.chat.completions.with_raw_response.create(
            model=MODEL,
            messages=[
                {"role": "system", "content": BASELINE},
                {"role": "user", "content": question.text},
            ],
            extra_headers={"x-causeway-route": ROUTE},
            extra_body=self._greedy_and_short,
        )
        reply = response.parse().choices[0].message.content or ""
        headers = response.headers
        return Exchange(
            question, reply, headers["x-causeway-request-id"], headers["x-causeway-variant"]
        )

    def serve(self, question: Question) -> Exchange:
        """Ask, and then tell the gateway the right answer."""
        exchange = self.ask(question)
        feedback = {"id": exchange.request_id, "reference": question.answer}
        self._client.post("/feedback", body=feedback, cast_to=object)
        return exchange

    def close(self) -> None:
        self._client.close()
