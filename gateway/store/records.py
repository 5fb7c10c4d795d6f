"""What the proxy writes to the journal: requests with their replies, and feedback."""

from typing import Literal

from msgspec import Struct

from gateway.wire.request import Wire

Ended = Literal["completed", "client_left", "upstream_cut", "upstream_error", "queued"]
Ending = Literal[Ended, "cut_off", "wrong"]
"""For a search: also a reply that was cut short, and anything that went wrong."""
Miss = Literal["bypass", "no_system_prompt", "template", "history", "protected", "refused"]
"""Why a request couldn't be rewritten."""


class Request(Struct, tag="request", gc=False, omit_defaults=True):
    """One client request and its reply. A field is the column of `request_log` by its name."""

    id: str
    created_at: float
    route: str
    wire: Wire
    model: str
    query: str
    baseline: str
    body: bytes
    """The client's JSON for a replay, which `wire.with_prompt` gives a system prompt again."""
    conversation: str
    ended: Ended = "completed"
    status: int = 200
    error: str | None = None
    """The upstream's message, or why it gave no whole reply."""
    first_turn: bool = True
    exchange: str | None = None
    """Hashes of the conversation up to this reply, by which the next turn finds it."""
    follows: str | None = None
    """The id of the request whose reply this one goes on from."""
    asked: str | None = None
    """A hash of who asked and of all that was said, which a request sent again shares."""
    unbound: int | None = None
    """How many of its messages were sent without thinking that another prompt had made."""
    tools: bool = False
    end_user: str | None = None
    key_hash: str | None = None
    client_id: str | None = None
    """The `x-client-request-id` that the client sent."""
    headers: str | None = None
    """JSON: those of its headers that a replay needs too, such as `anthropic-beta`."""
    signature: str | None = None
    """The names of its tools and of its schema's fields, one a line."""
    size: int | None = None
    """The bytes that were sent upstream, by which input is estimated where no usage came."""

    # The assignment. `arm` is `None` for a request that stays out of every test.
    baseline_version: str | None = None
    arm: str | None = None
    release: int | None = None
    epoch: int | None = None
    variant: str = "baseline"
    propensity: float = 1.0
    chances: dict[str, float] | None = None
    prompt: str | None = None
    """The system prompt that was sent, where it wasn't the baseline."""
    shots: str | None = None
    """The rows of the nearest examples that the prompt carried, separated by spaces."""
    forecast: float | None = None
    """The outcome that was expected of the query before the draw, less the usual one."""
    missed: Miss | None = None
    refused: bool = False
    """The upstream refused the variant, and the baseline was sent in its place."""

    model_version: str | None = None
    reply_id: str | None = None
    reply: str = ""
    tool_calls: str | None = None
    """JSON: a list of `{"id", "name", "arguments"}`."""
    hosted_calls: str | None = None
    """The same, for the calls that the provider ran itself."""
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    service_tier: str | None = None
    latency_ms: float | None = None


class Feedback(Struct, tag="feedback", gc=False, omit_defaults=True):
    """A person's word on one reply, or on a whole conversation."""

    id: str
    created_at: float
    request_id: str | None = None
    """Causeway's id, or the reply's own where the store couldn't be asked which that is."""
    conversation: str | None = None
    score: float | None = None
    reference: str | None = None
    comment: str | None = None
    by_operator: bool = False
    """It was given in the console or by a command, and not through the application."""
