import random

import msgspec
import pytest

from policies.detection import probes
from policies.detection.detector import WINDOW, Detector, Level, established, successor


def changes(names, every=1):
    """The successors found by looking after every few replies, with when each was found."""
    current, found = None, []
    for seen in range(every, len(names) + 1, every):
        window = names[max(0, seen - WINDOW) : seen]
        current = current or established(window)
        if current and (new := successor(current, window)):
            current = new
            found.append((new, seen))
    return found


def mix(rng, count, **weights):
    return rng.choices(list(weights), list(weights.values()), k=count)


@pytest.mark.parametrize("history", [10, 50, 1000])
def test_a_clean_switch_is_seen_once_after_twenty_replies(history):
    assert changes(["old"] * history + ["new"] * 300) == [("new", history + 20)]


@pytest.mark.parametrize("seed", range(5))
def test_a_gradual_rollout_is_one_change(seed):
    rng = random.Random(seed)
    names = [name for step in range(11) for name in mix(rng, 100, old=10 - step, new=step)]

    [(name, when)] = changes(names + ["new"] * 100)

    assert name == "new"
    assert when > 700


def test_a_switch_that_leaves_stragglers_is_one_change():
    names = ["old"] * 100 + (["new"] * 14 + ["old"]) * 40
    assert [name for name, _ in changes(names)] == ["new"]


@pytest.mark.parametrize("share", [0.02, 0.3, 0.5, 0.7])
def test_a_steady_mix_is_no_change(share):
    assert changes(mix(random.Random(1), 10_000, a=1 - share, b=share), every=5) == []


def test_fallbacks_are_no_change_even_at_the_start_or_in_a_burst():
    assert changes(["fallback"] * 3 + ["main"] * 100 + ["fallback"] * 19 + ["main"] * 50) == []


def model(rng, *, vocabulary="abcdef", noise=0.0):
    """Six words that depend on the request, each replaced at random with the chance `noise`."""

    def reply(request):
        usual = random.Random(request + vocabulary).choices(vocabulary, k=6)
        words = (rng.choice(vocabulary) if rng.random() < noise else word for word in usual)
        return " ".join(f"{word}{place}" for place, word in enumerate(words))

    return lambda requests: [reply(request) for request in requests]


REQUESTS = [f"request {number}" for number in range(16)]


@pytest.mark.parametrize("noise", [0.05, 0.4, 1.0])
def test_probe_p_values_hold_at_any_temperature(noise):
    ask = model(random.Random(0), noise=noise)
    values = [probes.p_value(probes.calibrate(REQUESTS, ask), ask(REQUESTS)) for _ in range(200)]
    assert sum(value <= 0.1 for value in values) <= 30


def test_a_greedy_model_that_changes_k_replies_has_a_p_value_of_four_to_the_minus_k():
    ask = model(random.Random(0))
    replies = ["other"] * 5 + [None] + ask(REQUESTS[6:])
    assert probes.p_value(probes.calibrate(REQUESTS, ask), replies) == pytest.approx(4**-5)


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_probes_tell_another_model_from_the_same_one(noise):
    rng = random.Random(0)
    known = probes.calibrate(REQUESTS, model(rng, noise=noise))

    assert not any(probes.swapped(known, model(rng, noise=noise)) for _ in range(50))
    assert probes.swapped(known, model(rng, vocabulary="abcdeg", noise=noise))


def test_drift_is_found_once_and_noise_never():
    rng, level = random.Random(0), Level()

    def drifts(mean, blocks):
        return [level.drifted(mix_of(mean)) for _ in range(blocks)]

    def mix_of(mean):
        return [float(rng.random() < mean) for _ in range(100)]

    assert not any(drifts(0.8, 500))
    assert drifts(0.45, 20) == [True] + [False] * 19


def test_a_detector_survives_storage():
    known = probes.calibrate(REQUESTS, model(random.Random(0)))
    detector = Detector("v1", probes=known, levels={"f1": Level()})
    assert msgspec.json.decode(msgspec.json.encode(detector), type=Detector) == detector
