"""What a client must change when another model rejects its requests."""

import re
from typing import NamedTuple

from gateway.wire.document import Json

OPTIONAL = (
    *("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "logit_bias"),
    *("top_logprobs", "logprobs", "stop", "seed", "reasoning_effort", "verbosity"),
    "parallel_tool_calls",
)
"""Fields that a request means nearly the same without."""
CAPS = ("max_tokens", "max_completion_tokens")

_BY_HAND = (
    (
        r"context[ _](length|window)|too long|too many tokens|token limit",
        "Send less: the request and its reply don't fit this model's context.",
    ),
    (
        r"response_format|json_schema|structured output",
        "Put the reply's schema in a form it takes.",
    ),
    (r"\btools?\b|tool_choice|\bfunctions?\b", "Put the tools in a form that it takes."),
    (r"image|audio|vision|modalit", "Leave out attachments, or choose a model that reads them."),
    (r"\b(system|developer)\b", "Send the system prompt in a role that it takes."),
    (r"max_\w*tokens", "Ask for fewer tokens of output."),
)


class Fix(NamedTuple):
    """A change that a rehearsal can make by itself, so that the model can still be compared."""

    field: str
    renamed: str | None = None

    def applied(self, body: Json) -> Json:
        rest = {key: value for key, value in body.items() if key != self.field}
        return rest | {self.renamed: body[self.field]} if self.renamed else rest

    def __str__(self) -> str:
        if self.renamed:
            return f"Send `{self.renamed}` in place of `{self.field}`."
        return f"Leave `{self.field}` out."


def fix_for(message: str, body: Json) -> Fix | None:
    named = [word for word in re.findall(r"\w+", message) if word in (*CAPS, *OPTIONAL)]
    if set(CAPS) <= set(named) and len(sent := [cap for cap in CAPS if cap in body]) == 1:
        return Fix(sent[0], next(cap for cap in CAPS if cap not in sent))
    return next((Fix(field) for field in named if field in OPTIONAL and field in body), None)


def advice(message: str) -> str:
    """For a rejection that no `Fix` answers."""
    found = (words for sign, words in _BY_HAND if re.search(sign, message, re.IGNORECASE))
    return next(found, "Change what the provider's message names.")
