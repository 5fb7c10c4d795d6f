"""Anthropic's threads: a later turn brings no history, system prompt or tools."""

from functools import partial

from gateway.llm.cases import Case
from gateway.store.learning import replays
from tests.gateway.proxy.rig import BASELINE, BRIEF, REWRITTEN

TOOLS = [{"name": "stock", "input_schema": {"type": "object"}}]
ASKED = {"role": "user", "content": "Any lamps?"}
CALL = {"type": "tool_use", "id": "c1", "name": "stock", "input": {"item": "lamp"}}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "7"}]}


def test_a_later_turn_is_relayed_as_it_is_and_logged_and_replayed_whole(rig, script):
    def send(id, **fields):
        script.reply({"id": id, "type": "message", "content": [CALL]})
        return rig.row(rig.http.post("/v1/messages", json={"model": "m", **fields}))

    first = send(
        "msg_t1", system=BASELINE, tools=TOOLS, messages=[ASKED], thread={"type": "create"}
    )
    turn = {"messages": [RESULT], "thread": {"type": "continue", "previous_message_id": "msg_t1"}}
    later = send("msg_t2", **turn)
    assert script.seen[-1].json() == {"model": "m", **turn}
    assert (later.route, later.conversation, later.follows) == (
        "shop",
        first.conversation,
        first.id,
    )
    assert (later.query, later.baseline, later.prompt) == ("Any lamps?", BASELINE, REWRITTEN)
    assert (later.variant, later.missed) == (BRIEF.id, None)
    case = Case.logged(later, None, partial(replays.earlier_turn, rig.store, key_hash=None))
    history = [ASKED, {"role": "assistant", "content": [CALL]}, RESULT]
    assert case.request("m", "New.") == {
        "model": "m",
        "system": "New.",
        "tools": TOOLS,
        "messages": history,
    }
