from itertools import product

from gateway.store.learning import tallies, triplets
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import filtering, marking, outcomes, requests, versions
from policies.rollout.tallies import OUTCOME
from policies.routes.templates import Template
from reward.scorers import REFERENCE_SCORERS
from tests.harness.records import request

RANKED = ["feedback", "exact:3", "reaction:retry", "judge:new"]
SCORERS = [*RANKED, "check:json"]  # in the order that they score, so the latest never leads
ABSENT = "absent"


def leader(given):
    return next((given[each] for each in RANKED if given[each] not in (ABSENT, None)), None)


def test_every_reader_agrees_on_every_mix_of_outcomes(any_store):
    mixes = product(*([ABSENT, None, score] for score in (0.25, 1.0, 0.0, 0.75, 0.5)))
    given = {f"r{n}": dict(zip(SCORERS, mix, strict=True)) for n, mix in enumerate(mixes)}
    experiment = Experiment("shop", "subject", Baseline(Template(("Be brief.",))))
    drawn = {"arm": "testing", "epoch": 1, "propensity": 0.5, "chances": {"baseline": 0.5}}
    drawn["baseline_version"] = experiment.template.version
    logged = [request(id, release=1 + int(id[1:]), **drawn) for id in given]
    requests.add(any_store, logged)
    marking.save(any_store, "shop", marking.Marking("exact"))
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
        page = filtering.matching(any_store, filtering.Filter(outcome=outcome), len(given))
        return {each.id: each.outcome for each in page.requests}

    viewed = any_store.query("SELECT id, outcome FROM triplets")
    assert {row["id"]: row["outcome"] for row in viewed} == expected
    assert outcomes.leading(any_store, list(given)) == expected
    assert listed("good") | listed("bad") == expected
    assert listed("bad").keys() == bad
    imperfect = {id for id, outcome in expected.items() if outcome < 1}
    assert versions.gone_wrong(any_store, "shop", list(given)) == imperfect
    assert listed("none").keys() == given.keys() - expected.keys()

    outcomes.save(any_store, "shop", [outcomes.Outcome(id, "judge:old", 0.5) for id in given])
    fitted = triplets.live(any_store, experiment, "judge:new")
    assert {each.query.removeprefix("query "): each.outcome for each in fitted} == expected
    tallies.refresh(any_store, tallies.Scope("shop", "subject", "judge:new", False), range(2), {1})
    groups = tallies.load(any_store, "shop", "subject").epochs[1].items()
    assert {f"r{n - 1}": sums[OUTCOME].mean for n, sums in groups if OUTCOME in sums} == expected


def test_the_teams_own_scorer_ranks_between_any_mark_and_a_reaction(store):
    requests.add(store, [request(id) for id in ("unmarked", *REFERENCE_SCORERS)])
    marks = [outcomes.Outcome(name, f"{name}:3", 1.0) for name in REFERENCE_SCORERS]
    outcomes.save(store, "shop", marks)
    expected = dict.fromkeys(REFERENCE_SCORERS, 1.0) | {"unmarked": 0.5}
    for later in (("webhook:1", 0.5), ("reaction:retry", 0.0)):
        outcomes.save(store, "shop", [outcomes.Outcome(id, *later) for id in expected])
    viewed = {row["id"]: row["outcome"] for row in store.query("SELECT * FROM triplets")}
    assert viewed == outcomes.leading(store, list(expected)) == expected
