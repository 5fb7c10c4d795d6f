from itertools import product

from gateway.store.log import outcomes, requests, searching, versions
from tests.harness.records import request

SCORERS = ["feedback", "judge:old", "judge:new", "check:json"]  # in the order that they score
ABSENT = "absent"


def leader(given):
    ranked = (given[scorer] for scorer in ("feedback", "judge:new", "judge:old"))
    return next((outcome for outcome in ranked if outcome not in (ABSENT, None)), None)


def test_the_view_lists_and_upgrades_agree_on_every_mix_of_outcomes(any_store):
    mixes = product([ABSENT, None, 0.25, 1.0], repeat=len(SCORERS))
    given = {f"r{n}": dict(zip(SCORERS, mix, strict=True)) for n, mix in enumerate(mixes)}
    requests.add(any_store, [request(id) for id in given])
    rows = [
        {"request_id": id, "scorer": scorer, "route": "shop", "created_at": at, "outcome": outcome}
        for id, mix in given.items()
        for at, (scorer, outcome) in enumerate(mix.items())
        if outcome != ABSENT
    ]
    any_store.insert("outcomes", rows)
    expected = {id: leader(mix) for id, mix in given.items() if leader(mix) is not None}
    bad = {id for id, outcome in expected.items() if outcome < 0.5}

    def listed(outcome):
        page = searching.search(any_store, searching.Filter(outcome=outcome), len(given))
        return {each.id: each.outcome for each in page.requests}

    viewed = any_store.query("SELECT id, outcome FROM triplets")
    assert {row["id"]: row["outcome"] for row in viewed} == expected
    assert outcomes.leading(any_store, list(given)) == expected
    assert listed("good") | listed("bad") == expected
    assert listed("bad").keys() == bad == versions.gone_wrong(any_store, "shop", list(given))
    assert listed("none").keys() == given.keys() - expected.keys()
