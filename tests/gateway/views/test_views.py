import time

import pytest

from gateway.store.learning import events
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import filtering, outcomes, requests
from gateway.store.log.filtering import Filter
from gateway.store.log.outcomes import Outcome
from gateway.store.records import Request
from gateway.views import figures
from gateway.views.request import why
from gateway.views.route.timeline import FEWEST, timeline
from gateway.views.route.variants import nodes
from policies.routes.templates import Template
from policies.variants.tree import Variant


def logged(id, at=1000.0, query="query", route="shop", **fields):
    return Request(id, at, route, "chat", "m", query, "Be brief.", b"", id, **fields)


def ids(store, limit=10, **wanted):
    return [each.id for each in filtering.matching(store, Filter(**wanted), limit).requests]


def test_the_timeline_keeps_scorers_and_arms_apart(any_store):
    start = time.time() - 1000
    arms = ["holdout" if i % 10 == 0 else "serving" for i in range(1000)]
    requests.add(any_store, [logged(f"r{i}", start + i, arm=arm) for i, arm in enumerate(arms)])
    scores = [Outcome(f"r{i}", "judge", 0.25 if i % 10 == 0 else 0.75) for i in range(1000)]
    outcomes.save(any_store, "shop", [*scores, Outcome("r1", "feedback", 0.0)])
    outcomes.save(any_store, "shop", [Outcome("r2", "check:json", 0), Outcome("r3", "f1", None)])

    judged = timeline(any_store, "shop", "m", start)
    assert judged.scorers == ["judge", "feedback"]
    for group, mean, size in [("holdout", 0.25, 100), ("served", 0.75, 900)]:
        averages = judged.groups[group]
        assert {average.mean for average in averages} == {mean}
        assert sum(average.outcomes for average in averages) == size
        assert len(averages) > 1
        assert min(average.outcomes for average in averages) >= FEWEST

    [alone] = timeline(any_store, "shop", None, start, "feedback").groups["served"]
    assert (alone.mean, alone.margin) == (0, pytest.approx(1.96 * (0.4 * 0.6 / 5) ** 0.5))


def test_no_point_averages_over_a_model_change(store):
    now = time.time()
    events.record(store, "shop", "m", "upgrade", "A model change.")
    log = [logged(str(i), now + 100 * i, arm="holdout") for i in (-2, -1, 1, 2)]
    requests.add(store, log)
    outcomes.save(store, "shop", [Outcome(r.id, "f1", float(r.created_at < now)) for r in log])
    averages = timeline(store, "shop", "m", now - 1000).groups["holdout"]
    assert [(each.era, each.mean) for each in averages] == [(0, 1), (1, 0)]


def test_search_takes_text_literally_and_in_any_case(any_store):
    texts = {"a": "100% Émile", "b": "it's 1_0", "c": "1000"}
    requests.add(any_store, [logged(id, query=text) for id, text in texts.items()])
    requests.add(any_store, [logged("d", route="other", reply="A Reply", ended="client_left")])
    assert ids(any_store, text="0%") == ids(any_store, text="MILE") == ["a"]
    assert ids(any_store, text="'s 1_") == ["b"]
    assert ids(any_store, text="a reply") == ids(any_store, ended="client_left") == ["d"]
    assert ids(any_store, route="shop") == ["c", "b", "a"]


def test_a_persons_score_stands_above_the_judges_in_a_list(any_store):
    requests.add(any_store, [logged(id) for id in "abc"])
    scores = [("a", "judge", 1), ("a", "feedback", 0), ("b", "judge", 1), ("c", "check:json", 1)]
    outcomes.save(any_store, "shop", [Outcome(*score) for score in scores])
    found = {outcome: ids(any_store, outcome=outcome) for outcome in ("bad", "good", "none")}
    assert found == {"bad": ["a"], "good": ["b"], "none": ["c"]}


@pytest.mark.parametrize("patience", [None, 0])
def test_pages_list_each_match_once_across_stretches_and_equal_times(any_store, patience):
    log = [logged(f"r{i:02}", 1000.0 + i // 3, "hit" if i % 4 else "miss") for i in range(40)]
    requests.add(any_store, log)
    found, rest = [], Filter(text="hit")
    while rest:
        page = filtering.matching(any_store, rest, 4, patience, stretch=5)
        found, rest = found + [each.id for each in page.requests], page.older
    assert found == [each.id for each in reversed(log) if each.query == "hit"]


def test_the_tree_lists_children_under_parents_and_keeps_orphans(any_store):
    experiment = Experiment("shop", "m", Baseline(Template.literal("Be brief.")))
    first, second = (experiment.tree.add(Variant.of(text)) for text in ("One.", "Two."))
    child = experiment.tree.add(Variant.of("Three.", parent=first.id))
    orphan = experiment.tree.add(Variant.of("Four.", parent="gone"))
    tokens = {"input_tokens": 10, "output_tokens": 5}
    requests.add(any_store, [logged(id, **tokens) for id in "abc"])
    requests.add(any_store, [logged("d", variant=first.id, input_tokens=12, output_tokens=1)])
    listed = nodes(any_store, experiment, None, since=0)
    assert [(n.variant, n.depth) for n in listed] == [
        (first, 0),
        (child, 1),
        (second, 0),
        (orphan, 0),
    ]
    assert (listed[0].share, listed[0].extra_tokens) == (0.25, -2)


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({}, "in no test"),
        ({"arm": "holdout", "propensity": 0.05}, "baseline. The chance of this prompt was 5%"),
        ({"arm": "serving", "release": 3}, "nothing credibly better"),
        ({"arm": "testing", "release": 3, "variant": "v1"}, "under test at the time, picked"),
        ({"arm": "explore", "variant": "v1", "first_turn": False}, "first turn"),
        ({"arm": "pinned", "variant": "v1", "refused": True}, "upstream refused"),
    ],
)
def test_every_assignment_is_explained(fields, phrase):
    assert phrase in why(logged("a", **fields))


def test_rounding_never_hides_that_something_is_there():
    assert [figures.percent(share) for share in (0, 0.001, 0.999, 1)] == [
        "0%",
        "<1%",
        ">99%",
        "100%",
    ]
    assert [figures.points(value) for value in (-0.0001, -0.05)] == ["+0.0", "−5.0"]
    assert figures.dollars(0.0001) == "<$0.01"
