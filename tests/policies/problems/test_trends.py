import random

from policies.problems import trends
from policies.problems.trends import Case


def cases(rng, *stretches):
    """Each stretch is (requests, the problem's rate, the share that is read)."""
    rates = [(rate * read, 1 / read) for size, rate, read in stretches for _ in range(size)]
    return [Case(n, weight) for n, (rate, weight) in enumerate(rates, 1) if rng.random() < rate]


def rise(found, last):
    return trends.rise(found, lambda *span: trends.share_read(found, *span), 0, last)


def test_a_rise_is_told_and_steady_traffic_or_closer_reading_is_not():
    for rng in map(random.Random, range(10)):
        steady = cases(rng, (4000, 0.05, 1))
        assert not any(rise(steady, last) for last in range(100, 4000, 100))
        read_more = cases(rng, (3000, 0.2, 0.1), (1000, 0.2, 1))
        assert rise(read_more, 4000) is None
        risen = cases(rng, (3000, 0.02, 1), (1000, 0.1, 1))
        assert any(rise(risen, last) for last in range(3000, 4000, 100))


def test_only_a_sure_and_large_fall_within_epochs_is_a_fix():
    def compared(*epochs):
        sizes = {(e, d): n for e, arms in enumerate(epochs) for d, (n, _) in zip((1, 0), arms)}  # noqa: B905
        failed = [(e, d, 1.0) for e, d in sizes for _ in range(epochs[e][1 - d][1])]
        return trends.comparison(1, sizes, failed)

    assert compared([(500, 5), (500, 100)]).fixed
    assert not compared([(20, 0), (20, 3)]).rarer
    improved = compared([(5000, 700), (5000, 1000)])
    assert (improved.rarer, improved.fixed) == (True, False)
    # It faded in both arms while the release's share grew.
    assert not compared([(100, 30), (900, 270)], [(950, 19), (50, 1)]).rarer
    assert compared([(500, 0), (0, 0)]) is None
