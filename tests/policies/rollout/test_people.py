import math

import pytest

from benchmarks.rollout import judged
from benchmarks.rollout.simulation import Behaviour


@pytest.mark.parametrize("seed", range(4))
def test_a_release_that_only_the_judge_likes_is_never_served(seed):
    assert judged.ratings_to_serving(seed, judged.invented(0.2, -0.15), rated=0.1) == math.inf


def test_one_that_people_like_too_is_served_once_they_have_ruled_out_a_loss():
    waits = [judged.ratings_to_serving(seed, judged.invented(0.1, 0.1), 0.05) for seed in range(5)]
    assert all(20 <= wait < 2000 for wait in waits)


def test_without_ratings_the_judge_decides():
    assert judged.ratings_to_serving(0, judged.invented(0.2, -0.15), rated=0) == 0


@pytest.mark.parametrize("seed", range(4))
def test_fewer_complaints_are_a_gain_only_where_another_source_sees_one(seed):
    assert not judged.served_on_complaints(seed, Behaviour(silenced=0.8), rated=0.6, lenient=0.7)
    assert judged.served_on_complaints(seed, Behaviour(lift=0.3), rated=1, lenient=0.3)
