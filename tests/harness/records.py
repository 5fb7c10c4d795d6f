"""Journal records with everything filled in that a test doesn't care about."""

import secrets
import time

from gateway.store.records import Feedback, Request


def request(id, **fields):
    defaults = {
        "created_at": time.time(),
        "route": "shop",
        "wire": "chat",
        "model": "subject",
        "query": f"query {id}",
        "baseline": "Be brief.",
        "body": b"{}",
        "conversation": id,
        "reply": "Paris",
    }
    return Request(id=id, **defaults | fields)


def feedback(request_id=None, **fields):
    defaults = {"id": secrets.token_hex(8), "created_at": time.time()}
    return Feedback(request_id=request_id, **defaults | fields)


def replay(id, case_id, **fields):
    """A row of the `replays` table."""
    names = ["model", "baseline_version", "run", "purpose", "query", "variant", "prompt_hash"]
    row = {"id": id, "case_id": case_id, "created_at": time.time(), "route": "shop"}
    return dict.fromkeys(names, "") | row | {"scorer": "exact:3"} | fields
