"""What a resting route may spend: a small share of the application's own bill."""

from gateway.config import Config
from gateway.llm import prices
from gateway.store.log.readings import Usage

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
    model, requests, input_tokens, output_tokens, cached_tokens = usage
    shown = OWN_TOKENS + min((input_tokens + output_tokens) / (requests or 1), MOST_QUOTED_TOKENS)
    theirs, ours = prices.of_subject(config, model), prices.of_role(config, "judge")
    if not (theirs and ours and theirs.unit and ours.unit):
        return SHARE * (input_tokens + output_tokens) / (DEARER * (shown + VERDICT_TOKENS))
    n = requests or 1
    bill = n * theirs.cost(input_tokens / n, output_tokens / n, cached_tokens / n)
    return SHARE * bill / ours.cost(shown, VERDICT_TOKENS)
