import random
from collections import Counter

import numpy as np

from policies.allocation import FIRST_LOOK, losers, plan_replays
from reward.triplets import Triplet

QUERIES = [f"q{n}" for n in range(300)]


def play(rates, *, rounds, calls, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(rounds):
        pairs = plan_replays(
            rows, baseline="base", prompts=list(rates), queries=QUERIES, calls=calls, rng=rng
        )
        rows += [Triplet(q, p, float(rng.random() < rates[p])) for q, p in pairs]
    return rows


def test_a_cold_start_puts_every_prompt_on_the_same_queries():
    pairs = plan_replays(
        [], baseline="base", prompts=["a", "b"], queries=QUERIES, calls=30, rng=random.Random(0)
    )
    assert Counter(prompt for _, prompt in pairs) == dict.fromkeys(["base", "a", "b"], FIRST_LOOK)
    assert len({query for query, _ in pairs}) == FIRST_LOOK


def test_calls_go_to_the_close_race_and_no_pair_is_played_twice():
    rates = {"base": 0.5, "good": 0.9, "close": 0.86} | {f"bad{n}": 0.05 for n in range(9)}
    rows = play(rates, rounds=6, calls=120)
    spent = Counter(row.prompt for row in rows)
    assert len({(row.query, row.prompt) for row in rows}) == len(rows) == 720
    assert min(spent["good"], spent["close"]) > 120
    assert spent["base"] > 60
    assert sum(spent[f"bad{n}"] for n in range(9)) < 250
    assert losers(rows, baseline="base") >= {f"bad{n}" for n in range(9)}


def test_the_plan_ends_when_every_pair_is_played():
    assert len(play({"base": 0.5, "a": 0.5}, rounds=3, calls=500)) == 600
    assert not plan_replays(
        [], baseline="", prompts=["a"], queries=[], calls=5, rng=random.Random()
    )


def test_a_newcomer_catches_up_on_queries_that_the_others_have_had():
    rows = play({"base": 0.3, "old": 0.6}, rounds=1, calls=80)
    pairs = plan_replays(
        rows,
        baseline="base",
        prompts=["old", "new"],
        queries=QUERIES,
        calls=10,
        rng=random.Random(0),
    )
    assert {prompt for _, prompt in pairs} == {"new"}
    assert {query for query, _ in pairs} <= {row.query for row in rows}


def test_neither_the_baseline_nor_a_specialist_is_a_loser():
    right = {"base": (), "leader": range(70), "specialist": range(80, 100), "weak": range(20)}
    rows = [Triplet(f"q{n}", p, float(n in wins)) for p, wins in right.items() for n in range(100)]
    assert losers(rows, baseline="base") == {"weak"}
    assert losers([], baseline="base") == set()


def test_equal_prompts_are_seldom_dropped():
    rates = dict.fromkeys(["base", *"abcdefg"], 0.8)
    dropped = [losers(play(rates, rounds=3, calls=80, seed=s), baseline="base") for s in range(20)]
    assert sum(map(len, dropped)) <= 7


def test_a_pair_that_gave_no_outcome_is_not_bought_again():
    failed = {("q0", "a"), ("q1", "a"), ("gone", "a"), ("q2", "retired")}
    pairs = plan_replays(
        [],
        baseline="base",
        prompts=["a"],
        queries=QUERIES[:3],
        calls=9,
        rng=random.Random(0),
        failed=failed,
    )
    assert sorted(pairs) == [("q0", "base"), ("q1", "base"), ("q2", "a"), ("q2", "base")]
