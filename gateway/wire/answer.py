"""Where a reply's answer is: in its text, behind a prefill, or in a tool call's arguments."""

import json
import re

from gateway.wire.document import Json, inner, loosely
from gateway.wire.formats import FORMATS
from gateway.wire.reply import as_text, logged_calls
from gateway.wire.request import Wire
from reward.replies import json_values, whole_json, without_thinking
from reward.scorers import accepted

_UNFORCED = (None, "auto", "none")
_ASIDE = re.compile(
    r"reason(?:s|ing)?|rationale|explanation|justification|analysis|steps|thinking"
    r"|(?:chain_?of_?)?thoughts?|confidence(?:_?score)?",
    re.IGNORECASE,
)


def text_of(wire: Wire, request: Json, reply: str) -> str:
    """The reply without its thinking, and with any start of JSON that the request gave it."""
    reply = without_thinking(reply)
    last = FORMATS[wire].turns(request)[-1:]
    prefill = last[0].text if last and last[0].role == "assistant" else ""
    unfinished = sum(map(prefill.count, "{[")) > sum(map(prefill.count, "]}"))
    # A server that takes no prefill starts afresh.
    if unfinished and not (whole_json(reply) is not None and whole_json(prefill + reply) is None):
        return prefill + reply
    return reply


def to_compare(request: Json, text: str, tool_calls: str | None, reference: str) -> str:
    """What stands against a reference. Libraries get structured output as a call's arguments.

    A call is the answer if the request forced one, or if the reference is JSON and the text isn't.
    """
    calls, wanted = logged_calls(tool_calls), whole_json(accepted(reference)[0])
    structured = wanted is not None and next(json_values(text), None) is None
    if not (calls and (structured or forces_a_call(request))):
        shaped = any(each.schema(request) for each in FORMATS.values()) and not isinstance(
            wanted, dict
        )
        record = whole_json(text) if shaped else None
        return text if record is None else as_text(_unwrapped(record, wanted))
    arguments = [loosely(call.arguments.encode()) for call in calls]
    if isinstance(wanted, list) and len(calls) > 1:
        return json.dumps(arguments, ensure_ascii=False)
    return as_text(_unwrapped(arguments[-1], wanted)) or calls[-1].arguments


def forces_a_call(request: Json) -> bool:
    choice = request.get("tool_choice") or request.get("function_call")
    if isinstance(choice, dict):
        choice = (inner(choice, "allowed_tools") or choice).get("mode") or choice.get("type", "one")
    return choice not in _UNFORCED


def _unwrapped(arguments: object, wanted: object) -> object:
    """Structured output is always an object, so any other answer comes as its only field.

    The model's reasoning and confidence may stand beside that.
    """
    if not isinstance(arguments, dict) or isinstance(wanted, dict):
        return arguments
    names = [name for name in arguments if not _ASIDE.fullmatch(name)] or [*arguments]
    return arguments[names[0]] if len(names) == 1 else arguments
