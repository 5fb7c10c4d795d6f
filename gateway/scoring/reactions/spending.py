"""What a resting route may spend: a small share of the application's own bill."""

from gateway.config import Config
from gateway.llm import prices
from gateway.store.log.billing import Usage

SHARE = 0.06
"""Half goes on reading a sample, and half is put by for the next cycles."""
CYCLES_CALLS = 1500
"""What those cycles cost at most, with their reading."""
OWN_TOKENS, MOST_QUOTED_TOKENS, VERDICT_TOKENS = 250, 4000, 60
"""Of one reading: our own words, the most that it quotes of a conversation, and the answer."""
DEARER = 3
"""Where a price is unknown, a token of the reader's is taken to cost this many of the subject's."""


def readings_paid_for(config: Config, usage: Usage) -> float:
    """How many calls to the reader the share of these requests' cost would buy."""
    tokens = usage.tokens
    shown = OWN_TOKENS + min(tokens.input + tokens.output, MOST_QUOTED_TOKENS)
    theirs = prices.of_subject(config, usage.model, usage.model_version)
    ours = prices.of_role(config, "judge")
    if theirs and ours and theirs.unit and ours.unit:
        each = theirs.cost(*tokens) / ours.cost(shown, VERDICT_TOKENS)
    else:
        each = (tokens.input + tokens.output) / (DEARER * (shown + VERDICT_TOKENS))
    return SHARE * usage.requests * each
