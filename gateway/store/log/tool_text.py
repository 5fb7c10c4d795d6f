"""What a search reads of a request's tools: its calls and results, as a page shows them.

The log keeps calls as JSON inside JSON, and results in compressed bodies, where SQL can't look.
"""

from itertools import takewhile

import msgspec

from gateway.store.records import Request
from gateway.wire.document import readable
from gateway.wire.formats import FORMATS
from gateway.wire.reply import logged_calls

LONGEST = 4000
"""Characters of the calls, and again of the results."""
LAST_ENTRIES = 50


def of(request: Request) -> str | None:
    try:
        calls = [*logged_calls(request.hosted_calls), *logged_calls(request.tool_calls)]
        parts = [call.arguments for call in calls], _new_results(request)
    except (ValueError, RecursionError):
        return None
    text = "\n".join("\n".join(readable(t[:LONGEST]) for t in part)[:LONGEST] for part in parts)
    return text.replace("\0", "").encode(errors="replace").decode().strip() or None


def _new_results(request: Request) -> list[str]:
    """Those that came after the last reply. The earlier ones belong to earlier requests."""
    if not any(
        sign in request.body for sign in (b'"tool_call_id"', b'"tool_use_id"', b'"call_id"')
    ):
        return []
    body = msgspec.json.decode(request.body, type=dict)
    end = {k: v[-LAST_ENTRIES:] if isinstance(v, list) else v for k, v in body.items()}
    turns = reversed(FORMATS[request.wire].turns(end))
    new = takewhile(lambda turn: turn.role != "assistant", turns)
    return [turn.text for turn in new if turn.role == "tool"][::-1]
