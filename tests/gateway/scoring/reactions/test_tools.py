"""An agent's tool results, through the proxy, as reactions and as episodes."""

import json
import uuid

import pytest
from aiohttp import web

from gateway.learner.steps.episodes import with_episodes
from gateway.proxy.access import admin_token
from gateway.scoring import episodes, excerpts
from gateway.store.log import bodies, requests
from gateway.views.route.episodes import per_episode
from gateway.views.route.page import route_view
from policies.budgetapo import Trial
from tests.gateway.proxy.rig import completion
from tests.gateway.scoring.reactions.conftest import ROUTE
from tests.harness.desk import tagged

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": "Does it.", "parameters": SCHEMA},
    }
    for name in ("find", "open", "refund")
]


def play(traffic, *steps, query="Where is order 1234?"):
    """A step is a tool, its `order_id` and its result. Returns the replies, and the answer last."""
    turns = [{"role": "system", "content": "You run a depot."}, {"role": "user", "content": query}]
    replies, user = [], uuid.uuid4().hex

    def ask(message):
        choice = {"message": message | {"role": "assistant"}, "finish_reason": "stop"}
        traffic.script.reply(completion(choices=[choice]))
        replies.append(traffic.send(turns, tools=TOOLS, user=user))
        turns.append(choice["message"])

    for name, order, result in steps:
        function = {"name": name, "arguments": json.dumps({"order_id": order})}
        ask({"tool_calls": [{"id": "call_0", "type": "function", "function": function}]})
        turns.append({"role": "tool", "tool_call_id": "call_0", "content": result})
    ask({"content": "That is all."})
    return replies


def id_of(response):
    return response.headers["x-causeway-request-id"]


WRONG, MISSING = "Error: order_id must start with ORD-", "Error: order 1234 not found"
OPAQUE = "An error occurred while running the tool."
RETRY = "{}\n\nFix the errors and try again.".format
FOUND = ("find", "ORD-1234", "In the van")

FAILED = [
    ("must start", [("find", "1234", WRONG)]),
    ("too small", [("find", "1234", '{"error": {"message": "too small"}}')]),
    ("too small", [("find", "1234", '{"status": 422, "title": "too small"}')]),
    ("too small", [("find", "1234", "422 Unprocessable Entity: too small")]),
    ("too small", [("find", "1234", "ERR_SIZE too small")]),
    ("zu klein", [("find", "1234", '{"ok": false, "reason": "zu klein"}')]),
    ("too small", [("find", "1234", "ValueError('too small')")]),
    ("too small", [("find", "1234", "Traceback (most recent call last):\n a\nE: too small")]),
    ("too small", [("find", "1234", RETRY("too small"))]),
    ("not available", [("find", "1234", "Error: flight 500 not available on that date")]),
    ("look like", [("find", "1234", "Error: not found. Ids look like ORD-1")]),
    ("no such tool", [("locate", "1234", "Tool 'locate' not found.")]),
    ("order_id", [("find", 1234, OPAQUE)]),
    ("9876 not found", [("find", "9876", "Error: order 9876 not found")]),
    ("not found", [("find", "1234", MISSING), FOUND]),
    ("error occurred", [("find", "1234", OPAQUE), FOUND]),
    ("open it", [("refund", "1", "Error: open it"), ("open", "1", "OK"), ("refund", "1", "OK")]),
]
BLAMELESS = [
    [FOUND, ("refund", "1234", "Errors are rare, says this page.")],
    [("find", "1234", '{"status": "failed", "error": null}')],
    [("find", "1234", MISSING)],
    [("find", "1234", "Error: request timed out")] * 3,
    [("find", "1234", RETRY("Timed out after 5 seconds."))],
    [("find", "1234", '{"error": "Rate limit exceeded"}')],
    [("find", "1234", "Error: HTTP 503")],
    [("find", "1234", '{"status": 503}')],
    [("find", "1234", "Error: the depot did not respond")],
    [("find", "1234", "upstream connect error")] * 2,
    [("find", "1234", "Tool execution was not approved.")],
    [("find", "1234", OPAQUE)] * 2,
    [("find", "5678", OPAQUE), FOUND],
    [("find", "1234", "Error: 稍后再试"), ("find", "1234", "In the van")],
    [("find", "1234", "pending"), ("find", "1234", "pending"), ("find", "1234", "In the van")],
    [FOUND, ("refund", "1234", "Paid"), FOUND],
]


def test_a_call_fails_only_by_its_own_doing(traffic):
    failed = [play(traffic, *steps) for _, steps in FAILED]
    blameless = [play(traffic, *steps) for steps in BLAMELESS]
    repeated = [play(traffic, step, step) for step in (FOUND, ("find", "1234", MISSING))]
    traffic.follow()
    for (cause, steps), [first, *_] in zip(FAILED, failed, strict=True):
        reaction = traffic.reaction(first)
        assert (reaction.kind, reaction.voice, reaction.said) == ("tool", "tool", steps[0][2])
        assert reaction.failed, steps
        assert cause in reaction.cause
        assert traffic.outcome(first) == 0
    assert traffic.reaction(failed[-1][0]).wanted.startswith(
        'open({"order_id": "1"}), then refund('
    )
    for steps, replies in zip(BLAMELESS, blameless, strict=True):
        assert {traffic.outcome(reply) for reply in replies} == {1}, steps
    for first, second, _ in repeated:
        assert (traffic.outcome(first), traffic.outcome(second)) == (1, 0)
        assert "repeated" in traffic.reaction(second).cause
    assert traffic.calls == 0


@pytest.mark.parametrize("able", [True, False])
def test_a_refusal_that_nothing_marks_is_found_by_a_reader_that_can_tell(traffic, able):
    asked_for = "Wir haben im Lager nachgesehen, und bei dem Auftrag von"  # in both kinds

    def each_kind(order):
        results = (f"{asked_for} {order} fehlt das Kürzel.", f"{asked_for} {order} liegt Ware da.")
        return [play(traffic, ("find", order, result))[0] for result in results]

    async def reader(request):
        [said] = tagged("next", (await request.json())["messages"][-1]["content"])
        asked.append(said)
        verdict = {
            "role": "assistant",
            "content": f"<score>{int(able and 'fehlt' not in said)}</score>",
        }
        return web.json_response(
            completion(choices=[{"message": verdict, "finish_reason": "stop"}])
        )

    asked, pairs = [], [each_kind(order) for order in ("Anna", "Bo", "Cem", "Dora", "Eli")]
    traffic.follow()
    assert not any(traffic.reaction(refused) for refused, _ in pairs)
    traffic.configure(writer={"model": "writer"})
    for order in ("Finn", "Gus"):
        traffic.script.handler = reader
        traffic.follow()
        assert len(asked) == (3 + 3 + 8 if able else 3 + 5)  # each kind once, and the exam
        pairs.append(each_kind(order))
    traffic.follow()
    if able:
        assert {tuple(map(traffic.outcome, pair)) for pair in pairs} == {(0, 1)}
        assert traffic.reaction(pairs[0][0]).cause == f"find: {asked_for} Anna fehlt das Kürzel."
    else:
        assert not traffic.rig.sql("SELECT 1 FROM triplets")
        assert "misread" in route_view(traffic.store, traffic.config, ROUTE).status.waiting_for


def test_a_verdict_is_taken_back_when_the_same_call_then_works(traffic):
    steps = ("find", "1234", "Error: 稍后再试"), ("find", "1234", "In the van")
    send, verdicts = traffic.send, []

    def watched(*arguments, **fields):
        replies.append(send(*arguments, **fields))
        traffic.follow()
        verdicts.append(traffic.outcome(replies[0]))
        return replies[-1]

    replies, traffic.send = [], watched
    play(traffic, *steps)
    assert verdicts == [None, 0, None]


def test_an_episode_is_one_record_whichever_request_names_it(any_traffic):
    replies = play(any_traffic, FOUND, ("refund", "1234", WRONG), ("refund", "ORD-1234", "Paid"))
    any_traffic.follow()
    found = episodes.around(any_traffic.store, list(map(id_of, replies)))
    episode = found[id_of(replies[1])]
    assert list(found.values()) == [episode] * 4
    assert (episode.query, episode.reply) == ("Where is order 1234?", "That is all.")
    assert excerpts.excerpt(episode, id_of(replies[1]), WRONG).splitlines() == [
        'Earlier: find({"order_id": "ORD-1234"}) returned In the van',
        'The call in question: refund({"order_id": "1234"})',
        "The tool's description: Does it.",
        'Its parameters: {"order_id":{"type":"string"}}',
        f"Its result: {WRONG}",
        'Then: refund({"order_id": "ORD-1234"}) returned Paid',
        "The last reply: That is all.",
    ]
    play(any_traffic, ("find", "1234", MISSING))
    any_traffic.follow()
    config = any_traffic.config.overlaid({"models": {"subject": {"input_usd": 1, "output_usd": 1}}})
    [average] = per_episode(any_traffic.store, config, ROUTE, "subject", 0)
    assert (average.episodes, average.steps) == (2, 3)
    assert (average.tool_errors, average.wrong_calls) == (1, 0.5)


def test_the_pages_mark_the_failed_step_and_give_the_average_episode(traffic):
    *_, answer = play(traffic, ("find", "1234", "Error: <b>no</b>"), FOUND)
    traffic.follow()
    signed = {"authorization": f"Bearer {admin_token(traffic.config).get_secret_value()}"}
    page = traffic.rig.http.get("/request", params={"id": id_of(answer)}, headers=signed).text
    assert page.count('class="badge failed"') == 1
    assert "find: Error: &lt;b&gt;no" in page
    page = traffic.rig.http.get("/route", params={"name": ROUTE}, headers=signed).text
    assert '<td class="number">3.00</td>' in page.partition('id="episodes"')[2]


def test_evidence_recalls_what_an_earlier_result_said_of_the_thing_that_was_refused(traffic):
    cards = json.dumps({f"card_{n}": {"balance": n, "note": "x" * 90} for n in range(100, 140)})
    _, refused, answer = play(traffic, ("find", "me", cards), ("refund", "card_120", "Error: low"))
    traffic.follow()
    failed, fine = Trial(0, criteria=("low",)), Trial(1)
    trials = {id_of(refused): failed, id_of(answer): fine, "x": failed}
    shown = with_episodes(traffic.store, traffic.config, trials)
    assert '"card_120": {"balance": 120' in shown[id_of(refused)].episode
    assert (shown[id_of(answer)], shown["x"]) == (fine, failed)

    traffic.store.execute("UPDATE request_log SET route = 'clinic' WHERE id = ?", [id_of(answer)])
    traffic.configure(routes={"clinic": {"evidence": False}})
    assert with_episodes(traffic.store, traffic.config, trials) == trials


@pytest.mark.parametrize("size", [100, 3 * bodies.SLICE])
def test_a_long_episode_is_read_by_the_ends_of_its_requests(traffic, size):
    steps = [("find", f"ORD-{n}", f"{n} " + "x" * (size if n % 9 == 3 else 100)) for n in range(45)]
    replies = play(traffic, *steps)
    traffic.follow()
    [last] = requests.each(traffic.store, [id_of(replies[-1])], ends=True)
    body = json.loads(last.body)
    assert body["tools"] == TOOLS
    assert len(body["messages"]) < bodies.FIRST + bodies.LAST
    [episode] = episodes.around(traffic.store, [id_of(replies[20])]).values()
    expected = [result[: episodes.LONGEST_RESULT] for *_, result in steps]
    assert [step.result for step in episode.steps] == expected
