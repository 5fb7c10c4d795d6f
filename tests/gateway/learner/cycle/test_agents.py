"""An agent's cycle: the real proxy, tools' errors as its only outcomes, and scripted models."""

import json

import pytest
from aiohttp import web
from starlette.testclient import TestClient

from gateway.cli.reports import routes
from gateway.cli.terminal import show
from gateway.console.app import create_console
from gateway.learner import jobs
from gateway.operations import control
from gateway.scoring.answers import Answer
from gateway.scoring.reactions import steps
from gateway.scoring.reactions.reader import Passage
from gateway.store.journal.appending import Journal
from gateway.store.learning import experiments
from gateway.store.log.reactions import Reaction
from gateway.views.route.page import route_view
from tests.gateway.proxy.rig import completion
from tests.gateway.scoring.reactions.conftest import ROUTE, traffic  # noqa: F401
from tests.harness import depot

TOOLS = [
    {"type": "function", "function": {"name": tool.__name__, "description": tool.__doc__}}
    for tool in depot.Depot().tools
]


def work(traffic, tools, episodes, **fields):  # noqa: F811
    for number in range(episodes):
        query = {"role": "user", "content": tools.episode()}
        turns = [{"role": "system", "content": depot.PROMPT}, query]
        while True:
            reply = traffic.send(turns, tools=TOOLS, user=str(number), **fields).json()
            turns.append(reply["choices"][0]["message"])
            if not (calls := turns[-1].get("tool_calls")):
                break
            name, arguments = calls[0]["function"].values()
            try:
                result = getattr(tools, name)(**json.loads(arguments))
            except depot.Refused as refusal:
                result = f"Error: {refusal}"
            turns.append({"role": "tool", "tool_call_id": "c", "content": result})


@pytest.fixture
def models(traffic):  # noqa: F811
    models = depot.Models()

    async def handler(request):
        message = {"role": "assistant", "content": models.answer("chat", await request.json())}
        if not isinstance(message["content"], str):
            name, arguments = message.pop("content")
            function = {"name": name, "arguments": json.dumps(arguments)}
            message["tool_calls"] = [{"id": "c", "type": "function", "function": function}]
        choice = {"message": message, "finish_reason": "stop"}
        return web.json_response(completion(choices=[choice]))

    traffic.script.handler = handler
    return models


def test_with_no_replay_only_ratings_lead_to_approval_and_of_one_variant(traffic, models):  # noqa: F811
    work(traffic, depot.Depot(), 40, web_search_options={"search_context_size": "low"})
    traffic.configure(writer={"model": "writer"})
    traffic.follow()
    jobs.learn(traffic.store, traffic.config, ROUTE)
    status = route_view(traffic.store, traffic.config, ROUTE).status
    assert (status.pending, models.written_from) == (0, [])
    assert all(part in status.waiting_for for part in ("provider runs", "mode auto"))

    traffic.configure(writer={"model": "writer"}, routes={ROUTE: {"score": "exact"}})
    for row in traffic.rig.sql("SELECT id, outcome FROM triplets"):
        traffic.rig.feedback(id=row["id"], score=row["outcome"])
    traffic.follow()
    for _ in range(2):
        jobs.learn(traffic.store, traffic.config, ROUTE)
        assert route_view(traffic.store, traffic.config, ROUTE).status.pending == 1


@pytest.mark.slow
def test_a_person_is_asked_only_about_rules_that_passed_and_sees_why(traffic, models, capsys):  # noqa: F811
    work(traffic, depot.Depot(), 140)
    traffic.configure(writer={"model": "writer"})
    traffic.follow()

    models.insists_on = "- Just use no tools."
    jobs.learn(traffic.store, traffic.config, ROUTE)
    assert models.written_from
    assert not list(experiments.current(traffic.store, ROUTE).tree)

    models.insists_on = None
    [cycle] = jobs.learn(traffic.store, traffic.config, ROUTE)
    [node] = (view := route_view(traffic.store, traffic.config, ROUTE)).variants
    review = node.review
    assert (node.variant.status, cycle.subject_calls < 250) == ("pending", True)
    assert sorted(review.rules) == sorted(f"- {rule.stated}" for rule in depot.RULES)
    assert "unseen queries" in review.passed
    assert all(any(rule.error in each.cause for each in review.episodes) for rule in depot.RULES)
    assert "[calls " in review.mended.before != review.mended.after
    assert review.broken is None
    assert not experiments.current(traffic.store, ROUTE).rollout.at_risk
    console = create_console(traffic.store, traffic.config, Journal(traffic.config.data / "own"))
    page = TestClient(console).get("/route", params={"name": ROUTE}).text
    assert all(part in page for part in ("One that it mends", review.episodes[0].request_id))
    show(*routes.route(view))
    assert "Mends: " in capsys.readouterr().out

    assert not jobs.learn(traffic.store, traffic.config, ROUTE)[0].subject_calls
    control.approve(traffic.store, traffic.config, ROUTE, node.variant.id)
    assert experiments.current(traffic.store, ROUTE).rollout.at_risk


def step(*calls):
    logged = json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls])
    return Answer({}, "", "Where is 12?", "" if calls else "Ring us.", logged)


FOUND, WRONG = ("find", '{"id": "ORD-12", "all": true}'), ("find", '{"id": "12"}')
REFUSAL = Reaction("r", "desk", 0, "tool", "tool", said="Bad id", wanted="{}({})".format(*FOUND))


@pytest.mark.parametrize(
    ("logged", "fresh", "failed"),
    [
        (FOUND, [("find", '{"all":true,"id":"ORD-12"}')], False),
        (FOUND, [], True),
        (FOUND, [("hand_off", "{}")], "a reader says"),
        (WRONG, [("find", '{"id":"12"}')], True),
        (WRONG, [FOUND], False),
        (WRONG, [], True),
        (WRONG, [("search", '{"text": "12"}')], "a reader says"),
    ],
)
def test_a_replayed_step_is_read_only_if_its_call_is_a_new_one(logged, fresh, failed):
    found = steps.judge(step(*fresh), step(logged), REFUSAL if logged is WRONG else None)
    assert ("a reader says" if isinstance(found, Passage) else found.failed) == failed
