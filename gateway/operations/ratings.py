"""What valid feedback is, wherever it comes from, and an operator's own rating of a reply."""

import time
import uuid
from typing import Annotated

from msgspec import Meta, Struct

from gateway.config import Config
from gateway.errors import CausewayError, NotFound
from gateway.store.journal.redaction import Redactor
from gateway.store.log import feedback, pages
from gateway.store.protocol import Store
from gateway.store.records import Feedback
from gateway.views.request import find

LONGEST_TEXT = 20_000

Name = Annotated[str, Meta(min_length=1, max_length=1000)]


class Rating(Struct, forbid_unknown_fields=True):
    """One of `id` and `conversation`, and at least one of the rest."""

    id: Annotated[Name, Meta(description="The reply's id, or x-causeway-request-id")] | None = None
    conversation: Annotated[Name, Meta(description="An x-causeway-conversation")] | None = None
    score: Annotated[float, Meta(ge=0, le=1)] | bool | None = None
    reference: Annotated[str | int | float, Meta(description="The right answer")] | None = None
    comment: str | None = None

    def __post_init__(self) -> None:
        if (self.id is None) == (self.conversation is None):
            raise ValueError("give either `id` or `conversation`")
        if self.score is None and self.reference is None and self.comment is None:
            raise ValueError("give a `score`, a `reference` or a `comment`")
        if self.conversation and self.reference is not None:
            raise ValueError("a `reference` belongs to one reply, so it needs an `id`")
        if self.score is not None and not 0 <= self.score <= 1:
            raise ValueError(f"a score is from 0 to 1, not {self.score:g}")

    def feedback(self, id: str, created_at: float, request_id: str | None) -> Feedback:
        score = None if self.score is None else float(self.score)
        reference = None if self.reference is None else str(self.reference)
        about = self.id and request_id, self.conversation
        return Feedback(id, created_at, *about, score, reference, self.comment)


def rate(
    store: Store,
    config: Config,
    request_id: str,
    *,
    score: float | None = None,
    reference: str = "",
    comment: str = "",
) -> Feedback:
    """Record what `POST /v1/feedback` would, and settle it before returning."""
    reference, comment = reference.strip(), comment.strip()
    try:
        rating = Rating(request_id, None, score, reference or None, comment or None)
    except ValueError as error:
        raise CausewayError(str(error)) from None
    if max(len(reference), len(comment)) > LONGEST_TEXT:
        raise CausewayError(f"an answer or a comment has at most {LONGEST_TEXT:,} characters")
    if (request := find(store, request_id)).ended == "upstream_error":
        raise CausewayError("this request failed, so there is no reply to rate")
    given = rating.feedback(f"fb_{uuid.uuid4().hex}", time.time(), request.id)
    given.by_operator = True
    kept = Redactor(config)(given)
    assert isinstance(kept, Feedback)
    feedback.add(store, config, [kept])
    return kept


def caveat(store: Store, given: Feedback) -> str:
    """Why a rating changes nothing, if it doesn't."""
    if (
        given.request_id
        and (whole := pages.conversation_score(store, given.request_id)) is not None
    ):
        return f"The whole conversation has a score of {whole:g}, which counts in its place."
    return ""


def take_back(store: Store, config: Config, request_id: str, feedback_id: str) -> None:
    if not feedback.take_back(store, config, request_id, feedback_id):
        raise NotFound("that feedback has been removed already")
