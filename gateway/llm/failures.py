"""What a failed call means: try it again, give up on this request, or give up on the job."""

import enum
import re

from gateway.errors import CausewayError
from gateway.llm.http import NO_REPLY, Response
from gateway.wire import complaints

# Providers give these no status of their own. OpenAI sends a 429, and Anthropic and Google a 400.
_NO_CREDIT = re.compile(
    rb"insufficient_quota|billing_(hard_limit_reached|not_active|error)|credit balance is too low"
    rb"|reached your specified (workspace )?API usage limits|budget_exceeded"
)
_NO_MODEL = re.compile(
    rb"(invalid|unknown|not a valid|no such) model|model_(not_found|decommissioned)"
    rb"|model \S{1,200} (does not exist|has been (deprecated|decommissioned|retired))",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(rb"API_KEY_INVALID|invalid_api_key|API key not valid|Incorrect API key")


class CallFailed(CausewayError):
    """A call got no usable reply."""


class Rejected(CallFailed):
    """The model won't take this request. Another request may do."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(CausewayError):
    """Further calls would fail too: the key or model is wrong, or the server keeps failing.

    It is no `CallFailed`, so that it passes whatever carries on after one failed call.
    """


class KeyRefused(Unreachable):
    pass


class Throttled(Unreachable):
    """The call wasn't sent, as its server is refusing the application's own requests."""


class Cause(enum.Enum):
    PASSING = enum.auto()
    """Worth another try."""
    REQUEST = enum.auto()
    FLAGGED = enum.auto()
    """The request breaks the provider's policy, and repeating it can get the account blocked."""
    FORBIDDEN = enum.auto()
    """The request's fault or the key's: only further calls can tell."""
    KEY = enum.auto()
    CREDIT = enum.auto()
    MODEL = enum.auto()


def cause_of(response: Response) -> Cause:
    status, body = response.status, response.body
    if 400 <= status < 500 and complaints.flagged(None, body.decode(errors="replace")):
        return Cause.FLAGGED  # First, as the body may quote the query, which could say anything.
    if status == 402 or _NO_CREDIT.search(body):
        return Cause.CREDIT
    if status == 401 or _BAD_KEY.search(body):
        return Cause.KEY
    if status in (400, 410, 422) and _NO_MODEL.search(body):
        return Cause.MODEL
    if status in (NO_REPLY, 408, 409, 429) or status >= 500:
        return Cause.PASSING
    return {403: Cause.FORBIDDEN, 404: Cause.MODEL}.get(status, Cause.REQUEST)
