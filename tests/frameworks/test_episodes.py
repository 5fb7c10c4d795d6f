"""Real frameworks' episodes, in all three formats, are read as the tools saw them."""

import pytest

from gateway.learner.survey import current
from gateway.scoring import episodes
from gateway.scoring.reactions.following import catch_up
from gateway.store.log import reactions
from tests.frameworks import provider
from tests.frameworks.agents_at_work import AGENTS, agents_sdk, langchain_agent
from tests.gateway.proxy.rig import Rig, Script
from tests.harness import depot


@pytest.mark.parametrize("framework", AGENTS)
def test_an_episode_fails_if_it_broke_a_rule_and_for_nothing_else(store, tmp_path, framework):
    tools, broke = depot.Depot(seed=1, timeouts=0.2), {}
    with (
        Script() as script,
        Rig(tmp_path, store, script.url) as rig,
        AGENTS[framework](f"{rig.url}/v1", tools.tools) as ask,
    ):
        script.handler = provider.acting(depot.Models().answer)
        for _ in range(16):
            ask(query := tools.episode())
            broke[query] = tools.failed
        openings = rig.sql("SELECT id, route FROM request_log WHERE follows IS NULL")
        catch_up(store, rig.config, openings[0]["route"])
    found = episodes.around(store, [row["id"] for row in openings]).values()
    drawn = reactions.load(store, [id for episode in found for id in episode.request_ids])
    failed = {id: each for id, each in drawn.items() if each.failed}
    assert {e.query: not failed.keys().isdisjoint(e.request_ids) for e in found} == broke
    assert len(drawn) > len(failed) > 0
    for episode in (each for each in found if broke[each.query]):
        first, repeated = episode.steps
        [rule] = [rule for rule in depot.RULES if rule.error in first.result]
        assert (first.call.name, str(repeated)) == (rule.tool, str(first))
        assert failed[first.request_id].voice == "tool"
    assert {each.kind for each in drawn.values()} == {"tool"}


def test_the_reader_finds_the_errors_that_langchain_leaves_unmarked(store, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-background")
    tools, broke = depot.Depot(seed=1, timeouts=0.2), set()
    with (
        Script() as script,
        Rig(tmp_path, store, script.url) as rig,
        langchain_agent(f"{rig.url}/v1", tools.tools) as ask,
    ):
        script.handler = provider.acting(depot.Models().answer)
        for _ in range(50):
            ask(query := tools.episode())
            broke |= {query} if tools.failed else set()
        config = rig.config.overlaid(
            {"writer": {"model": "w"}, "learning": {"calls_per_minute": 10**6}}
        )
        [logged] = rig.sql("SELECT DISTINCT route FROM requests")
        current(store, config, logged["route"])
        catch_up(store, config, logged["route"])
        refused = "SELECT request_id FROM reactions WHERE failed AND said <> ''"
        failed = rig.sql(f"SELECT query FROM requests WHERE id IN ({refused})")
    assert {row["query"] for row in failed} == broke != set()


@pytest.mark.parametrize("chained", [True, False])
def test_an_episode_goes_on_through_a_handoff(store, tmp_path, chained):
    triage, models = "You are the front desk. Find who can help, and hand over.", depot.Models()

    def act(wire, body):
        return (
            ("transfer_to_depot", {})
            if triage in body["instructions"]
            else models.answer(wire, body)
        )

    tools = depot.Depot(timeouts=0).tools
    with (
        Script() as script,
        Rig(tmp_path, store, script.url) as rig,
        agents_sdk(f"{rig.url}/v1", tools, triage=triage, chained=chained) as ask,
    ):
        script.handler = provider.acting(act)
        ask(query := "Where is order 12345?")
        front, wrong, last = rig.sql("SELECT id, route FROM request_log ORDER BY created_at")
        for route in (front["route"], wrong["route"]):
            catch_up(store, rig.config, route)
    ids = [front["id"], wrong["id"], last["id"]]
    first, *others = episodes.around(store, ids).values()
    assert others == [first, first]
    assert (first.query, first.reply, first.request_ids) == (query, depot.GIVING_UP, ids)
    assert [step.call.name for step in first.steps] == ["transfer_to_depot", "find_order"]
    [failed] = reactions.load(store, ids).values()
    assert (failed.request_id, failed.route, failed.failed) == (wrong["id"], wrong["route"], True)
    assert failed.route != front["route"]
