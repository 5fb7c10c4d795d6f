import random
from fractions import Fraction

import pytest

from policies.budgetapo import Failure, Trial, budgetapo, failures, from_the_best, slice_size
from policies.search.rule_search import find_rules
from policies.search.scoreboard import BATCH
from policies.variants.rules import Draft

ROWS = range(200)


class World:
    """Prompts are named by their accuracy. The writer deals `deck`, and then has nothing."""

    def __init__(self, deck=(), outcome=None, seed=0):
        self.deck = list(deck)
        self.outcome = outcome or self._coin
        self.seed = seed
        self.asked, self.shown = [], []

    def _coin(self, prompt, row):
        return float(random.Random(f"{self.seed} {prompt} {row}").random() < float(prompt))

    def __call__(self, prompt, rows):
        self.asked.append((prompt, list(rows)))
        return [Trial(self.outcome(prompt, row), f"row {row}", "reply") for row in rows]

    def reflect(self, text, score, failures, n, *, known):
        self.shown.append((text, score, failures))
        dealt, self.deck = self.deck[:n], self.deck[n:]
        return dealt

    def propose(self, text, cases, n, *, known):
        dealt = self.reflect(text, None, failures(cases), n, known=known)
        return [Draft([each], aimed=False) for each in dealt]

    def calls(self, prompt=None):
        return sum(len(rows) for asked, rows in self.asked if prompt in (None, asked))

    def search(self, method, seed, budget, rows=ROWS, **options):
        return method(
            seed, rows, self, self, budget=budget, rng=random.Random(self.seed), **options
        )


def deck(seed, size=200):
    rng = random.Random(seed)
    return [str(rng.uniform(0.1, 0.7)) for _ in range(size)]


@pytest.mark.parametrize("budget", [46, 90, 91, 100, 150, 250, 1000])
@pytest.mark.parametrize("right", range(17))
def test_slice_size_and_calls_follow_equations_4_and_5(right, budget):
    probe = random.Random(0).sample(ROWS, len(ROWS))[:16]
    world = World(deck(0), outcome=lambda _, row: float(row in probe[:right]))

    found = world.search(budgetapo, "seed", budget)

    size = min(max(round(Fraction(right * (16 - right), 256) * 100), 10), 30)
    steps = (budget - 16 - size) // (2 * size)
    assert [len(rows) for _, rows in world.asked] == [16] + [size] * (1 + 2 * steps)
    assert found.calls == world.calls() <= budget
    assert len(world.shown) == steps
    assert steps >= 1 or budget < 91


@pytest.mark.parametrize(("variance", "size"), [(0.125, 12), (0.135, 14), (0.155, 16), (0.245, 24)])
def test_slice_size_rounds_ties_to_even(variance, size):
    assert slice_size([0.5 - variance**0.5, 0.5 + variance**0.5] * 8) == size


def test_the_slice_starts_with_the_probe_and_never_changes():
    world = World(deck(0))
    world.search(budgetapo, "0.5", 250)

    (_, probe), *slices = world.asked
    assert slices[0][0] == "0.5"
    assert slices[0][1][:16] == probe
    assert all(rows == slices[0][1] for _, rows in slices)
    assert len(set(slices[0][1])) == len(slices[0][1]) > 16


def test_only_a_strictly_higher_mean_replaces_the_incumbent():
    world = World(["0.6", "0.5", "0.60", "0.4", "0.7"], outcome=lambda prompt, _: float(prompt))

    found = world.search(budgetapo, "0.3", 250)

    assert [text for text, _, _ in world.shown] == ["0.3", "0.6", "0.6", "0.7"]
    assert found.best == "0.7"
    assert [each.parent for each in found.candidates] == [None, "0.3", "0.3", "0.6", "0.6", "0.6"]


def test_the_writer_sees_the_first_three_failures_cut_to_length():
    wrong = Trial(0.9, "q" * 500, "r" * 500, ("a", "b", "c"))
    trials = [Trial(1.0), Trial(None), wrong, Trial(0.0, "2"), Trial(0.0, "3"), Trial(0.0, "4")]

    assert failures(trials) == [
        Failure("q" * 150, "r" * 160, ("a", "b")),
        Failure("2", ""),
        Failure("3", ""),
    ]


def test_too_few_rows_or_calls_are_refused_before_any_call():
    world = World()
    with pytest.raises(ValueError, match="at least 30"):
        world.search(budgetapo, "0.5", 250, rows=range(29))
    with pytest.raises(ValueError, match="at least 46"):
        world.search(budgetapo, "0.5", 45)
    assert not world.asked


@pytest.mark.parametrize("method", [budgetapo, find_rules])
def test_a_missing_outcome_is_not_a_zero(method):
    world = World(["0.5"], outcome=lambda p, row: None if p == "0.9" and row % 2 else float(p))
    assert world.search(method, "0.9", 150).best == "0.9"


@pytest.mark.parametrize("method", [from_the_best, find_rules])
def test_the_search_goes_on_from_an_old_prompt_that_still_wins(method):
    world = World(["0.1", "0.2"], outcome=lambda prompt, _: float(prompt))

    found = world.search(method, "0.3", 150, rivals=["0.15", "0.8"])

    assert found.best == world.shown[0][0] == "0.8"
    assert [each.text for each in found.candidates] == ["0.3", "0.15", "0.8", "0.1", "0.2"]


@pytest.mark.parametrize("method", [from_the_best, find_rules])
def test_no_search_overspends_whatever_it_meets(method):
    for seed in range(60):
        rng = random.Random(seed)
        budget, rows, gaps = (
            rng.randint(46, 300),
            range(rng.randint(30, 60)),
            rng.choice([0, 0.5, 1]),
        )
        world = World(rng.choices([*deck(seed, 20), "0", "1"], k=rng.randint(0, 80)), seed=seed)
        coin = world.outcome
        world.outcome = lambda *cell, c=coin, r=rng, g=gaps: None if r.random() < g else c(*cell)

        found = world.search(method, rng.choice("01"), budget, rows, rivals=deck(-1, seed % 3))

        assert found.calls == world.calls() <= budget
        assert found.best in [each.text for each in found.candidates]


def test_the_rule_search_pays_nothing_for_a_duplicate_and_little_for_a_hopeless_candidate():
    world = World([" 0.7", "0", "0.7\n", "0 "])

    found = world.search(find_rules, "0.7", 250)

    assert [each.text for each in found.candidates] == ["0.7", "0"]
    assert world.calls("0") <= 2 * BATCH
    assert found.calls < 50


def test_the_rule_search_never_scores_a_prompt_twice_on_a_row():
    world = World(deck(1))
    world.search(find_rules, "0.4", 400, rows=range(30), missed=range(5))

    cells = [(prompt, row) for prompt, rows in world.asked for row in rows]
    assert len(cells) == len(set(cells))


def test_a_rare_failure_is_mended_only_if_the_log_points_to_it():
    rows, missed = range(5000), [17, 18, 19, 20]

    def outcome(prompt, row):
        return float(prompt == "fixed" or row not in missed)

    stopped = World(["fixed"], outcome).search(find_rules, "good", 250, rows)
    world = World(["fixed"], outcome)
    drawn = world.search(find_rules, "good", 250, rows, missed=missed)

    assert stopped.best == "good"
    assert drawn.best == "fixed"
    assert {failure.request for failure in world.shown[0][2]} <= {f"row {row}" for row in missed}


def test_the_rule_search_keeps_a_good_seed_more_often_than_algorithm_1():
    def kept(method):
        runs = (World(deck(s), seed=s).search(method, "0.72", 250) for s in range(60))
        return sum(found.best == "0.72" for found in runs)

    assert kept(find_rules) > kept(budgetapo) + 6
