import subprocess
import sys
import zlib

import numpy as np
import pytest

from reward import Effects, Triplet, fit
from reward.components import from_words
from reward.features import MAX_CHARS, hashed_terms
from tests.reward.simulation import BASELINE, BagOfWords, queries, replayed


@pytest.fixture(scope="module")
def effects():
    rows = [*replayed(100), Triplet("my password is swordfish", BASELINE, 1)]
    return fit(rows, baseline=BASELINE, embedder=BagOfWords()).effects(["Something new."])


def test_survives_a_round_trip(effects):
    loaded = Effects.from_bytes(effects.to_bytes())
    assert (loaded.prompts, loaded.tried, loaded.full) == (effects.prompts, effects.tried, False)
    for _, query in queries(5):
        assert np.array_equal(loaded.score(query), effects.score(query))


def test_damaged_bytes_are_refused(effects):
    data = effects.to_bytes()
    plain = zlib.decompress(data)
    flipped = data[:99] + bytes([data[99] ^ 1]) + data[100:]
    rewrapped = (plain[:-9], b"[]\n", plain.replace(b'"format": 1', b'"format": 2'))
    for damaged in (b"", data[:-1], flipped, *map(zlib.compress, rewrapped)):
        with pytest.raises(ValueError, match="cannot read the reward model"):
            Effects.from_bytes(damaged)


def test_holds_no_words_of_users_and_no_trace_of_a_rare_one(effects):
    assert b"upset" not in zlib.decompress(effects.to_bytes())
    assert hashed_terms("upset")[0] in effects.features.buckets
    assert hashed_terms("swordfish")[0] not in effects.features.buckets


def test_serving_computes_the_features_that_were_fitted():
    texts = [text for _, text in queries(50)] + ["", "total total total", "价格是多少"] * 2
    fitted = from_words(texts, 0)
    assert np.array([fitted.features(text) for text in texts]) == pytest.approx(fitted.x, abs=1e-5)


def test_terms_ignore_case_and_digits_and_split_scripts_without_spaces():
    assert np.array_equal(hashed_terms("Größe 42?"), hashed_terms("größe  17 ?"))
    assert set(hashed_terms("价格")) < set(hashed_terms("价格是多少"))
    assert set(hashed_terms("a b")) != set(hashed_terms("b a"))


def test_a_huge_query_costs_no_more_than_its_two_ends():
    terms = hashed_terms("first " + "? " * 1_000_000 + "last")
    assert len(terms) <= 2 * MAX_CHARS
    assert {*hashed_terms("first"), *hashed_terms("last")} <= set(terms)


def test_scoring_imports_no_library_of_the_learner(effects):
    script = (
        "import sys, reward.scorers; from reward import Effects;"
        "Effects.from_bytes(sys.stdin.buffer.read()).score('hello');"
        "assert not {'scipy', 'sklearn', 'torch', 'econml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=effects.to_bytes(), check=True)
