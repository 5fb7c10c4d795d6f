"""Learning cycles on one route's log, with the real embedder and a simulated LLM."""

import pytest

from gateway.learner import jobs
from gateway.operations import control
from gateway.store.learning import runs
from policies.search.admission import MIN_PAIRS
from reward.triplets import MAX_QUERY_CHARS, is_test_query


def cycle(shop):
    """A scheduled cycle, as against one that an operator asked for."""
    run = runs.enqueue(shop.store, "shop", "chat", "fit", reason="it is due")
    shop.work()
    return runs.load(shop.store, run.id)


@pytest.mark.slow
def test_approving_a_variant_leads_to_its_test_with_no_new_data(shop):
    shop.configure(mode="review", cycle_replays=120)
    shop.log(["v1"] * 80, reference=True)
    cycle(shop)
    assert shop.experiment().rollout.challenger is None
    [good] = [variant for variant in shop.experiment().tree if "digits" in variant.text]

    control.approve(shop.store, shop.config, "shop", good.id)
    shop.work()

    assert shop.experiment().rollout.challenger


def test_a_writer_that_has_run_dry_is_left_alone(shop):
    shop.configure(cycle_replays=60)
    shop.log(["v1"] * 40, reference=True)
    assert [cycle(shop).writer_calls for _ in range(2)] == [2 + 4, 0]


def test_too_few_test_queries_admit_nothing_and_leave_it_to_live_traffic(shop):
    shop.log(["v1"] * 22, reference=True)
    logged = shop.store.query("SELECT query FROM requests")
    assert sum(is_test_query(row["query"]) for row in logged) < MIN_PAIRS

    jobs.learn(shop.store, shop.config, "shop")

    rollout = shop.experiment().rollout
    assert rollout.challenger is None
    assert rollout.exploration.live


def test_a_long_query_is_on_the_same_side_as_the_part_that_a_fit_reads():
    queries = [f"{number} " + "word " * 2000 for number in range(40)]
    assert all(is_test_query(q) == is_test_query(q[:MAX_QUERY_CHARS]) for q in queries)
