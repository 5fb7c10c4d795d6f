import random

import pytest

from gateway.scoring.reactions.validators import Complaint, complaint
from gateway.store.log import reactions
from tests.gateway.proxy.rig import completion, messages

SCHEMA = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
SHAPED = {"type": "json_schema", "json_schema": {"name": "sum", "schema": SCHEMA}}
RETRY = "Correct your JSON ONLY RESPONSE, based on the following errors:\ntotal must be in cents"
RULE = "-" * 14


def after(reply, said, query="Hi"):
    turns = [{"role": "assistant", "content": reply}, {"role": "user", "content": said}]
    return [*messages(query), *turns]


def answered(traffic, reply, turns, headers=None, **fields):
    traffic.script.reply(completion(reply))
    return traffic.send(turns, headers, **fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Error: Failed to parse structured output for tool 'A': x.\n Please fix your mistakes.",
            Complaint("Error: Failed to parse structured output for tool 'A': x."),
        ),
        (
            f"Instructions:\n{RULE}\nJSON\n{RULE}\nCompletion:\n{RULE}\n-4\n{RULE}\n\nAbove, the "
            "Completion did not satisfy the constraints given in the Instructions.\nError:\n"
            f"{RULE}\nBad JSON\n{RULE}\n\nPlease try again. Please only respond with an answer:",
            Complaint("Bad JSON", "-4"),
        ),
        ("I got a Validation Error found: what now?", None),
        ("Error: TimeoutError()\n Please fix your mistakes.", None),
        ("Please try again", None),
    ],
)
def test_only_a_validators_own_wording_is_its_complaint(text, expected):
    assert complaint(text) == expected


def test_any_text_can_be_searched_for_a_complaint():
    rng = random.Random(0)
    pieces = ["Validation Error found:", "\nCompletion:\n", "Please try again", "\n", "é", RULE]
    pieces += ["\nAbove, the Completion did not satisfy the constraints given in the "]
    for _ in range(2000):
        found = complaint(text := "".join(rng.choices(pieces, k=6)))
        assert found is None or found.error.partition("\n")[0] in text


def test_retries_and_broken_schemas_are_outcomes_at_no_cost(any_traffic):
    traffic = any_traffic
    broken = answered(traffic, "It is 4.", messages("Sum A"), response_format=SHAPED)
    rejected = answered(traffic, '{"total": 4}', messages("Sum B"), response_format=SHAPED)
    retry = after('{"total": 4}', RETRY, "Sum B")
    accepted = answered(traffic, '{"total": 400}', retry, response_format=SHAPED)
    typed = answered(traffic, "Hello", messages("Hi"))
    answered(traffic, "What?", after("Hello", RETRY))
    sent = len(traffic.script.seen)
    traffic.follow()

    assert [traffic.outcome(each) for each in (broken, rejected, accepted)] == [0, 0, None]
    found = traffic.reaction(broken)
    assert (found.kind, found.cause) == ("schema", "the reply is not valid JSON")
    assert '"total"' in found.wanted
    found = traffic.reaction(rejected)
    assert (found.kind, found.voice) == ("validator", "application")
    assert (found.cause, found.wanted) == ("total must be in cents", '{"total": 400}')
    assert traffic.reaction(typed).voice == "user"
    assert len(traffic.script.seen) == sent

    reactions.erase(traffic.store, [accepted.headers["x-causeway-request-id"]])
    assert traffic.reaction(rejected) is traffic.outcome(rejected) is None


def test_a_validators_words_are_not_trusted_in_a_chat_that_has_a_schema(traffic):
    def converse(query, said):
        first = answered(traffic, '{"total": 4}', messages(query), response_format=SHAPED)
        answered(
            traffic, '{"total": 5}', after('{"total": 4}', said, query), response_format=SHAPED
        )
        return first

    early = converse("Sum A", RETRY)
    converse("Sum B", "And with tax?")
    traffic.follow()
    late = converse("Sum C", RETRY)
    traffic.follow()
    assert [traffic.reaction(each).voice for each in (early, late)] == ["user", "user"]


@pytest.mark.parametrize(
    ("routes", "kept"),
    [
        ({}, True),
        ({"desk": {"evidence": False}}, False),
        ({"triage": {"store_text": False}}, False),
    ],
)
def test_a_handoff_takes_no_words_past_either_routes_settings(traffic, routes, kept):
    traffic.configure(routes=routes)
    first = answered(traffic, "Go on", messages("Hi"), {"x-causeway-route": "triage"})
    answered(traffic, "I see", after("Go on", "No, it is about my rash"))
    traffic.follow()
    assert bool(traffic.reaction(first)) == kept


def test_a_regenerated_reply_failed_and_other_repeats_are_no_reaction(any_traffic):
    traffic = any_traffic
    regenerated = answered(traffic, "One", messages("A poem"), user="ann")
    kept = answered(traffic, "Two", messages("A poem"), user="ann")
    strangers = [answered(traffic, "Hello", messages("Hi")) for _ in range(2)]
    traffic.script.reply({"error": {"message": "overloaded"}}, status=503)
    broke = traffic.send(messages("A song"), user="bo")
    answered(traffic, "La", messages("A song"), user="bo")
    same_id = {"x-client-request-id": "call-1"}
    lost = answered(traffic, "Once", messages("A tale"), same_id, user="cy")
    answered(traffic, "Once", messages("A tale"), same_id, user="cy")
    habit = [answered(traffic, "Ok", messages(query), user="di") for query in "ABA"]
    traffic.follow()

    assert (traffic.reaction(regenerated).kind, traffic.outcome(regenerated)) == ("regenerated", 0)
    assert not any(map(traffic.reaction, (kept, *strangers, broke, lost, *habit)))
