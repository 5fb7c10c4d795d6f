"""Requests as frameworks shape them: few-shot turns, handoffs, and instructions in the message."""

import uuid
from itertools import islice

import pytest

from gateway.views import status
from tests.gateway.proxy.rig import BASELINE, BRIEF, WARM, Rig, Script, messages
from tests.harness.shop import questions

QUERIES = [query for query, _ in islice(questions(0), 20)]


@pytest.fixture
def rig(store, tmp_path):
    with Script() as script:
        rig = Rig(tmp_path, store, script.url)
        rig.explore("refunds", BRIEF, WARM, baseline="You settle refunds.")
        with rig:
            yield rig


def user(text):
    return {"role": "user", "content": text}


def assistant(text="ok"):
    return {"role": "assistant", "content": text}


def test_few_shot_turns_are_instructions_and_the_turns_after_them_are_history(rig):
    shots = [*messages("Do you sell lamps?"), assistant("Yes")]
    rows = [rig.row(rig.chat(messages=[*shots, user(query)])) for query in QUERIES][2:]
    assert {(row.first_turn, row.variant) for row in rows} == {(True, BRIEF.id)}
    assert len({row.conversation for row in rows}) == len(rows)
    later = rig.row(rig.chat(messages=[*shots, user(QUERIES[5]), assistant(), user("Sure?")]))
    assert (later.first_turn, later.conversation) == (False, rows[3].conversation)


def test_one_routes_example_is_still_history_on_another(rig):
    shots = [*messages("Do you sell lamps?"), assistant("Yes")]
    for query in QUERIES[:3]:
        rig.chat(messages=[*shots, user(query)])
    history = [*messages("Do you sell lamps?", "You settle refunds."), assistant("Yes")]
    response = rig.chat({"x-causeway-route": "refunds"}, messages=[*history, user("Sure?")])
    assert not rig.row(response).first_turn


def test_a_handoff_draws_once_and_the_conversations_score_counts_in_both_routes(rig):
    first = rig.row(rig.chat(messages=messages("Refund order 7")))
    history, rows = [*messages("Refund order 7", "You settle refunds."), assistant()], []
    for turn in range(8):
        history.append(user(f"And item {turn}?"))
        rows.append(rig.row(rig.chat({"x-causeway-route": "refunds"}, messages=history)))
        history.append(assistant())
    assert [row.first_turn for row in rows] == [True] + [False] * 7
    assert {(row.conversation, row.variant) for row in rows} == {
        (first.conversation, rows[0].variant)
    }
    assert rows[0].variant != "baseline"
    rig.feedback({"authorization": "Bearer k"}, conversation=first.conversation, score=1)
    assert {row["route"] for row in rig.sql("SELECT route FROM triplets")} == {"shop", "refunds"}


def test_a_template_in_the_user_message_gets_a_route_and_free_chat_does_not(rig):
    def ask(text):
        return rig.row(rig.chat(messages=[user(text)]))

    template = "Answer from the handbook alone, or say so.\n\nContext: {}\n\nQuestion: {}\nAnswer:"
    rows = [ask(template.format(uuid.uuid4(), query)) for query in QUERIES]
    assert [row.query for row in rows] == QUERIES
    assert len({row.route for row in rows[4:]} - {"no-system-prompt"}) == 1
    chat = ["Hello!", "What's the time in Lima?", "Tell me a joke about fans.", "Thanks"] * 3
    assert {ask(text).route for text in chat} == {"no-system-prompt"}


def test_feedback_finds_a_reply_by_the_clients_own_id(rig):
    headers = {"x-client-request-id": "order-7", "authorization": "Bearer sk-client"}
    row = rig.row(rig.chat(headers))
    receipt = rig.feedback(headers, id="order-7", score=True)
    assert receipt.json()["request_id"] == row.id
    assert rig.sql("SELECT outcome FROM triplets") == [{"outcome": 1}]


def test_status_gives_the_share_that_could_not_be_rewritten_and_why(rig):
    rig.chat()
    rig.chat({"x-causeway-bypass": "1"})
    rig.chat(messages=messages(system=f"{BASELINE} And more."))
    rig.row(rig.chat(messages=[*messages("Lost"), assistant("Long ago"), user("So?")]))
    [route] = status.routes(rig.store, rig.config, "shop")
    assert route.missed.reasons == dict.fromkeys(("bypass", "template", "history"), 0.25)
    assert route.missed.sentence.startswith("75% of recent requests couldn't be rewritten")
