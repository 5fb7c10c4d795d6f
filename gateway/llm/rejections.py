"""What a client must change when another model rejects its requests."""

import re
from typing import NamedTuple

from gateway.wire.document import Json, inner
from gateway.wire.reply import Reply
from reward.replies import without_thinking

OPTIONAL = (
    *("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "logit_bias"),
    *("top_logprobs", "logprobs", "stop", "seed", "reasoning_effort", "verbosity"),
    *("parallel_tool_calls", "text.verbosity", "output_config.effort"),
    *("reasoning.effort", "reasoning.summary"),
)
"""Fields that a request means nearly the same without."""
CAPS = ("max_tokens", "max_completion_tokens")
ROOM_TO_REASON = 8000  # tokens
ALL_REASONING = "used up the request's token cap on reasoning, and its reply was empty"

_BY_HAND = (
    (ALL_REASONING, "Raise the token cap much further, or ask for less reasoning."),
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
    """With a dot, if it is within another."""
    renamed: str | None = None
    raised_by: int = 0

    def applies(self, body: Json) -> bool:
        outer, _, name = self.field.rpartition(".")
        return name in (inner(body, outer) if outer else body)

    def applied(self, body: Json) -> Json:
        outer, _, name = self.field.rpartition(".")
        if outer:
            left = Fix(name).applied(body[outer])
            return Fix(outer).applied(body) | ({outer: left} if left else {})
        if self.raised_by:
            return body | {name: body[name] + self.raised_by}
        rest = {key: value for key, value in body.items() if key != name}
        return rest | {self.renamed: body[name]} if self.renamed else rest

    def __str__(self) -> str:
        if self.raised_by:
            return f"Raise `{self.field}` by {self.raised_by:,}: reasoning counts against it."
        if self.renamed:
            return f"Send `{self.renamed}` in place of `{self.field}`."
        return f"Leave `{self.field}` out."


def fix_for(message: str, body: Json) -> Fix | None:
    """A nested field may be named without the one that it is in."""
    words = re.findall(r"\w+(?:\.\w+)*", message)
    if set(CAPS) <= set(words) and len(sent := [cap for cap in CAPS if cap in body]) == 1:
        return Fix(sent[0], next(cap for cap in CAPS if cap not in sent))
    named = (Fix(f) for word in words for f in OPTIONAL if word in (f, f.rpartition(".")[2]))
    return next((fix for fix in named if fix.applies(body)), None)


def fix_for_empty(reply: Reply, body: Json) -> Fix | None:
    """For a reply that the client's cap cut off while the model was still reasoning."""
    if reply.finish_reason != "length" or reply.calls or without_thinking(reply.text).strip():
        return None
    capped = (cap for cap in (*CAPS, "max_output_tokens") if isinstance(body.get(cap), int))
    return next((Fix(cap, raised_by=ROOM_TO_REASON) for cap in capped), None)


def advice(message: str) -> str:
    """For a rejection that no `Fix` answers."""
    found = (words for sign, words in _BY_HAND if re.search(sign, message, re.IGNORECASE))
    return next(found, "Change what the provider's message names.")
