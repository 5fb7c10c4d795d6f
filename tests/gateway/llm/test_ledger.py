import contextlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.llm.budget import Budget
from gateway.llm.ledger import WATCH, BudgetSpent, Ledger
from gateway.store.learning import events, runs
from gateway.store.learning import ledger as rows
from gateway.store.learning.ledger import DAY, Call, Work, day_of, standing_run


def spend_all(bench, run, usd=None):
    ledger, spent = Ledger(bench.store, bench.config), 0
    with contextlib.suppress(BudgetSpent):
        while True:
            ledger.charge(run, "subject", "subject", usd)
            spent += 1
    return spent


def past_call(when, usd=None):
    return Call("old", when, day_of(when), "shop", "run", "judge", "m", Work.ROUTINE, usd)


def test_the_cap_holds_across_threads_and_restarts(any_bench):
    bench = any_bench
    bench.configure({"daily_calls": 13})
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: spend_all(bench, bench.run), range(4))) == 10

    restarted = Ledger(bench.store, bench.config)
    assert (restarted.available("shop", Work.ROUTINE), restarted.spend().calls) == (0, 10)
    assert runs.load(bench.store, bench.run.id).subject_calls == 10
    assert [event.kind for event in events.recent(bench.store, "shop")] == ["budget_spent"]


def test_yesterdays_calls_do_not_count(bench):
    bench.configure({"daily_calls": 2})
    then = time.time() - DAY
    rows.add(bench.store, past_call(then, usd=50.0))
    assert spend_all(bench, bench.run, usd=1.0) == 2


def test_no_route_starves_another(bench):
    bench.configure({"daily_calls": 13})
    other = bench.start("other")
    assert spend_all(bench, bench.run) == 5
    assert spend_all(bench, other) == 5


def test_a_route_with_nothing_to_learn_from_holds_no_share(bench):
    bench.configure({"daily_calls": 10})
    bench.log("Hello", route="idle")
    assert Ledger(bench.store, bench.config).available("shop", Work.ROUTINE) == 8


@pytest.mark.parametrize(("caps", "usd"), [({"daily_calls": 16}, None), ({"daily_usd": 16}, 1.0)])
def test_watching_and_urgent_work_each_keep_a_quarter(any_bench, caps, usd):
    bench = any_bench
    bench.configure(caps, judge={"model": "judge"})
    watch = standing_run(bench.store, "shop", WATCH)
    upgrade = standing_run(bench.store, "shop", "budgetapo")
    assert [spend_all(bench, run, usd) for run in (bench.run, upgrade, watch)] == [8, 4, 4]


def test_urgent_work_may_take_the_whole_cap_and_starts_only_if_it_fits(bench):
    ledger = Ledger(bench.store, bench.configure({"daily_calls": 10}))
    upgrade = bench.start("other", "budgetapo")
    ledger.charge(upgrade, "subject", "subject", None)
    ledger.require(upgrade, 10)  # as a resumed run does
    with pytest.raises(BudgetSpent, match="needs 10 calls, and only 9"):
        ledger.require(upgrade, 11)


def test_a_clock_that_was_ahead_holds_up_no_call(bench):
    bench.configure({"calls_per_minute": 1})
    rows.add(bench.store, past_call(time.time() + 3600))
    bench.log("Hi", status=429, ended="upstream_error", created_at=time.time() + 3600)
    assert rows.throttled_models(bench.store, 20) == []
    call = Ledger(bench.store, bench.config).charge(bench.run, "subject", "subject", None)
    assert call.sent_at <= time.time()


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
def test_in_any_order_the_cap_holds_and_what_goes_first_gets_its_quarter(seed):
    rng, routes, spent = random.Random(seed), {"a", "b", "c"}, Counter()
    cap = rng.randrange(12, 900)
    kept = dict.fromkeys((Work.WATCHING, Work.URGENT), cap / 4)
    budget = Budget(cap, spent, {Work.WATCHING: routes, Work.ROUTINE: routes}, kept)
    claims = [(work, route) for work in Work for route in sorted(routes)]
    for claim in rng.choices(claims, k=30):
        spent[claim] += rng.random() * budget.left(*claim)
    for claim in rng.sample(claims, len(claims)):
        spent[claim] += budget.left(*claim)
    assert spent.total() <= cap + 1e-9
    for work in kept:
        assert sum(spent[work, route] for route in routes) >= cap / 4 - 1e-9


def test_a_spender_that_must_last_the_day_gets_its_quarter_first_and_the_rest_by_and_by():
    budget = Budget(100, {}, {}, {Work.WATCHING: 25, Work.URGENT: 25})
    assert [budget.left(Work.WATCHING, "a", gone) for gone in (0, 0.5, 1)] == [25, 50, 75]
