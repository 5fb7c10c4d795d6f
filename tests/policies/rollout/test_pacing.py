import random

from policies.rollout.pacing import Pace, Rate


def play(pace, rng, failing, conversations):
    """Ten at a time, with a cycle whenever one is due. Returns how many there were."""
    cycles = 0
    for _ in range(conversations // 10):
        pace.count(Rate(sum(rng.random() < failing for _ in range(10)), 10), now=0)
        pace.follow("era", 0, cycled=False, idle=True)
        if pace.ripe(0):
            cycles += 1
            pace.follow("era", 0, cycled=True, idle=True)
    return cycles


def test_cycles_that_mend_nothing_end_in_rest_and_steady_failures_seldom_wake_it():
    for failing, first in ((0.01, 0), (0.09, 1), (0.34, 3)):
        later = []
        for seed in range(20):
            pace, rng = Pace(), random.Random(seed)
            assert play(pace, rng, failing, 600) == first
            assert not pace.hungry
            later.append(play(pace, rng, failing, 1000))
        assert sum(later) <= 4


def test_a_rise_in_failures_or_in_unread_reactions_wakes_it_and_so_does_a_new_release():
    def resting():
        play(pace := Pace(), random.Random(0), 0.05, 400)
        pace.notice(Rate(60, 400), 0)
        assert pace.rest
        return pace

    assert play(resting(), random.Random(1), 0.35, 250)
    (pace := resting()).notice(Rate(80, 200), 0)
    assert pace.hungry
    (pace := resting()).follow("another era", 0, cycled=False, idle=True)
    assert pace.hungry


def test_a_release_that_left_only_misreadings_needs_no_cycle_to_show_it():
    mended, halved = Pace(), Pace()
    mended.serve(Rate(12, 200), content=0.5)
    halved.serve(Rate(30, 200), content=0.3)
    assert (mended.hungry, halved.hungry) == (False, True)
