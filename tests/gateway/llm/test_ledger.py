import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.config import Config
from gateway.llm.budget import Budget
from gateway.llm.ledger import WATCH, BudgetSpent, Ledger
from gateway.store.learning import events, runs
from gateway.store.learning import ledger as rows
from gateway.store.learning.ledger import DAY, Call, Reservation, Spent, day_of, standing_run


def spend_all(bench, run, usd=None):
    ledger, spent = Ledger(bench.store, bench.config), 0
    with contextlib.suppress(BudgetSpent):
        while True:
            ledger.charge(run, "subject", "subject", usd)
            spent += 1
    return spent


def test_the_cap_holds_across_threads_and_restarts(any_bench):
    bench = any_bench
    bench.configure({"daily_calls": 13})
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: spend_all(bench, bench.run), range(4))) == 13

    restarted = Ledger(bench.store, bench.config)
    assert (restarted.available("shop"), restarted.spend().calls) == (0, 13)
    assert runs.load(bench.store, bench.run.id).subject_calls == 13
    assert [event.kind for event in events.recent(bench.store, "shop")] == ["budget_spent"]


def test_yesterdays_calls_do_not_count(bench):
    bench.configure({"daily_calls": 2})
    then = time.time() - DAY
    rows.add(bench.store, Call("old", then, day_of(then), "shop", "run", "judge", "m", False, 50.0))
    assert spend_all(bench, bench.run, usd=1.0) == 2


def test_no_route_starves_another(bench):
    bench.configure({"daily_calls": 10})
    other = bench.start("other")
    assert spend_all(bench, bench.run) == 5
    assert spend_all(bench, other) == 5


def test_a_route_with_nothing_to_learn_from_holds_no_share(bench):
    bench.configure({"daily_calls": 10})
    bench.log("Hello", route="idle")
    assert Ledger(bench.store, bench.config).available("shop") == 10


def test_a_reservation_may_exceed_the_share_and_is_held_until_its_run_ends(any_bench):
    bench = any_bench
    ledger = Ledger(bench.store, bench.configure({"daily_calls": 10}))
    upgrade = bench.start("other", "budgetapo")
    ledger.reserve(upgrade, 8)
    ledger.charge(upgrade, "subject", "subject", None)
    ledger.reserve(upgrade, 8)  # as a resumed run does
    assert (ledger.available("shop"), ledger.spend().reserved) == (2, 7)
    with pytest.raises(BudgetSpent, match="needs 3 calls, and only 2"):
        ledger.reserve(bench.run, 3)

    runs.finish(bench.store, upgrade.id)
    assert (ledger.available("shop"), ledger.spend().reserved) == (5, 0)


def test_watching_has_first_call_on_the_cap(bench):
    bench.configure({"daily_calls": 12}, judge={"model": "judge"})
    with pytest.raises(BudgetSpent):
        Ledger(bench.store, bench.config).reserve(bench.run, 7)
    assert spend_all(bench, bench.run) == 6
    assert spend_all(bench, standing_run(bench.store, "shop", WATCH)) == 6


def test_dollars_are_capped_where_a_price_is_known(bench):
    bench.configure({"daily_calls": 6, "daily_usd": 1.0})
    assert spend_all(bench, bench.run, usd=0.3) == 3
    assert spend_all(bench, bench.run, usd=None) == 3
    spend = Ledger(bench.store, bench.config).spend("shop")
    assert (spend.usd, spend.unpriced_calls) == (pytest.approx(0.9), 3)


def test_no_minute_holds_more_turns_than_the_rate_even_across_restarts(any_bench):
    bench = any_bench
    bench.configure({"calls_per_minute": 3})
    turns = [
        Ledger(bench.store, bench.config).charge(bench.run, "subject", "subject", None).sent_at
        for _ in range(8)
    ]
    assert turns == sorted(turns)
    assert all(later - earlier >= 60 for earlier, later in zip(turns, turns[3:], strict=False))


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_claims_stays_under_the_cap_and_leaves_watching_its_half(seed):
    rng, routes = random.Random(seed), ["a", "b", "c"]
    cap = rng.randrange(12, 90)
    config = Config.model_validate({"learning": {"daily_calls": cap}, "judge": {"model": "j"}})
    usage, held = [], []
    for step in range(60):
        budget, route = Budget(config, routes, usage, held), rng.choice(routes)
        if rng.random() < 0.1:
            held.append(Reservation(f"run{step}", route, rng.randint(0, budget.for_reserving())))
        else:
            usage.append(
                Spent(route, "subject", "m", False, min(3, budget.for_learning(route)), 0, 0)
            )
    for route in routes:
        allowed = Budget(config, routes, usage, held).for_watching(route)
        assert allowed >= cap // 3 // 2
        usage.append(Spent(route, "judge", "m", True, cap // 3 // 2, 0, 0))
    assert sum(use.calls for use in usage) + sum(each.unused for each in held) <= cap


@pytest.mark.parametrize("judge", [None, "j"])
@pytest.mark.parametrize("count", [1, 3, 8])
def test_every_route_learns_and_one_upgrade_is_still_affordable(judge, count):
    config = Config(writer={"model": "w"}, judge={"model": judge})
    routes, usage = [f"route-{n}" for n in range(count)], []
    for route in routes:
        calls = Budget(config, routes, usage, []).for_learning(route)
        assert calls > 400 / count
        usage.append(Spent(route, "subject", "m", False, calls, 0, 0))
    assert Budget(config, routes, usage, []).for_reserving() >= 250 * (1 + bool(judge))
