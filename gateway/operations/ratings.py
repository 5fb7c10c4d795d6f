"""An operator's own word on a reply, from the console or the command line."""

import time
import uuid

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.store.journal.redaction import Redactor
from gateway.store.log import feedback
from gateway.store.protocol import Store
from gateway.store.records import Feedback
from gateway.views.request import find

LONGEST_TEXT = 20_000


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
    if score is None and not reference and not comment:
        raise CausewayError("give a score, a correct answer or a comment")
    if score is not None and not 0 <= score <= 1:
        raise CausewayError(f"a score is from 0 to 1, not {score:g}")
    if max(len(reference), len(comment)) > LONGEST_TEXT:
        raise CausewayError(f"an answer or a comment has at most {LONGEST_TEXT:,} characters")
    given = Feedback(
        id=f"fb_{uuid.uuid4().hex}",
        created_at=time.time(),
        request_id=find(store, request_id).id,
        score=score,
        reference=reference or None,
        comment=comment or None,
    )
    kept = Redactor(config)(given)
    assert isinstance(kept, Feedback)
    feedback.add(store, config, [kept])
    return kept
