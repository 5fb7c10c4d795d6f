"""The demo's application: a shop that files each review under the customer's mood.

Its prompt never says which moods the shop's records take. That is the house rule to be found.
"""

import itertools
import json
import random
from typing import Any, NamedTuple

import openai

MODEL = "shop-model"
BASELINE = 'Give the customer\'s mood in one word, as JSON like {"mood": "word"}.'
OPENING = '{"mood": "'  # A very small model needs its reply begun for it.
LOCAL_REPLY_TOKENS = 6

REVIEWS = {
    "good": [
        "The {} is lovely.",
        "I adore this {}!",
        "What a wonderful {}.",
        "My {} works perfectly.",
        "Great {}, thank you!",
        "I am delighted with the {}.",
    ],
    "bad": [
        "The {} is awful.",
        "I hate this {}!",
        "What a terrible {}.",
        "My {} came broken.",
        "Poor {}, never again.",
        "I am upset about the {}.",
    ],
}
GOODS = "lamp kettle chair scarf rug vase mirror toaster jacket clock pillow basket"
COLORS = "red green blue yellow black white brown purple"
SCHEMA = {
    "type": "object",
    "properties": {"mood": {"enum": list(REVIEWS)}},
    "required": ["mood"],
}


class Review(NamedTuple):
    text: str
    mood: str
    """Only the demo's report reads this. The gateway never learns it."""


class Filed(NamedTuple):
    review: Review
    reply: str

    @property
    def right(self) -> bool:
        try:
            return bool(json.loads(self.reply) == {"mood": self.review.mood})
        except ValueError:
            return False


def reviews(seed: int) -> list[Review]:
    """Over a thousand, all different."""
    goods = [" ".join(each) for each in itertools.product(COLORS.split(), GOODS.split())]
    made = [
        Review(pattern.format(good), mood)
        for mood, patterns in REVIEWS.items()
        for pattern, good in itertools.product(patterns, goods)
    ]
    return random.Random(seed).sample(made, len(made))


class Shop:
    """It knows nothing of Causeway: `base_url` is either the provider's or the gateway's."""

    def __init__(self, base_url: str, key: str, *, local: bool) -> None:
        self._client, self._local = openai.OpenAI(base_url=base_url, api_key=key), local

    def file(self, review: Review) -> Filed:
        messages: list[Any] = [
            {"role": "system", "content": BASELINE},
            {"role": "user", "content": review.text},
        ]
        begun, brief = "", dict[str, Any]()
        if self._local:
            begun, brief = OPENING, {"temperature": 0, "max_tokens": LOCAL_REPLY_TOKENS}
            messages.append({"role": "assistant", "content": begun})
        completion = self._client.chat.completions.create(
            model=MODEL,
            messages=messages,
            response_format={
                "type": "json_schema",
                "json_schema": {"name": "review", "schema": dict(SCHEMA)},
            },
            **brief,
        )
        return Filed(review, begun + (completion.choices[0].message.content or ""))

    def close(self) -> None:
        self._client.close()
