from dataclasses import replace

import msgspec
import numpy as np
import pytest

from reward import CannotLearn, Report, Triplet, fit
from reward.forest import booster
from tests.reward.simulation import (
    BASELINE,
    DIGITS,
    KIND,
    PROMPTS,
    SUITED,
    BagOfWords,
    choices,
    logged,
    mean_effects,
    queries,
    replayed,
)

FLAT = {"sum": (0.5, 0.5, 0.5), "complaint": (0.5, 0.5, 0.5)}


def learn(triplets, **options):
    return fit(triplets, baseline=BASELINE, embedder=BagOfWords(), **options)


@pytest.fixture(scope="module")
def suited():
    return learn(replayed(800))


@pytest.mark.parametrize("kind", SUITED)
def test_recovers_each_kinds_effects_and_serves_its_prompt(suited, kind):
    truth = np.subtract(SUITED[kind], SUITED[kind][0])
    assert mean_effects(suited.effects(), kind) == pytest.approx(truth, abs=0.1)
    assert set(choices(suited.effects(), kind)) == {PROMPTS[truth.argmax()]}


@pytest.mark.parametrize("stated", [True, False])
def test_recovers_effects_when_the_bad_prompt_got_the_easy_queries(stated):
    rates = {"sum": (0.8, 0.95, 0.65), "complaint": (0.2, 0.35, 0.05)}
    chances = {"sum": (0.3, 0.1, 0.6), "complaint": (0.3, 0.6, 0.1)}
    rows = logged(3000, rates, chances, stated=stated)
    averages = [np.mean([row.outcome for row in rows if row.prompt == p]) for p in PROMPTS]
    assert PROMPTS[np.argmax(averages)] == KIND

    effects = learn(rows).effects()
    assert mean_effects(effects) == pytest.approx([0, 0.15, -0.15], abs=0.05)
    assert set(choices(effects)) == {DIGITS}


def test_stated_chances_undo_confounding_that_fools_the_non_causal_model():
    """Ease is not in the text at all, so only the chances can reveal it."""
    rng, rows = np.random.default_rng(0), []
    for _, query in queries(3000):
        easy = rng.random() < 0.5
        chance = 0.85 if easy else 0.15
        sent = rng.random() < chance
        outcome = float(rng.random() < (0.9 if easy else 0.3) - 0.15 * sent)
        chances = {BASELINE: 1 - chance, KIND: chance}
        rows.append(Triplet(query, KIND if sent else BASELINE, outcome, chances))
    x = BagOfWords().embed([row.query for row in rows])
    z = [row.prompt == KIND for row in rows]
    rival = booster(0).fit(np.column_stack([x, z]), [row.outcome for row in rows])
    without, with_kind = (rival.predict(np.column_stack([x, np.full(3000, v)])) for v in (0, 1))
    assert (with_kind - without).mean() > 0.15

    assert learn(rows).effects().score(rows[0].query)[0][1] == pytest.approx(-0.15, abs=0.06)


def test_a_prompt_that_got_easier_queries_than_the_text_shows_must_win_by_more():
    rng, rows = np.random.default_rng(0), []
    for kind, query in queries(4000):
        easy = rng.random() < (0.65 if kind == "sum" else 0.35)
        prompt = KIND if rng.random() < (0.8 if easy else 0.2) else BASELINE
        rows.append(Triplet(query, prompt, float(rng.random() < (0.8 if easy else 0.2))))
    fitted = learn(rows)
    effects = fitted.effects()
    assert effects.score(rows[0].query)[0][1] > 0.2
    assert effects.bias[1] > 0.05
    assert any("easier queries" in warning for warning in fitted.report.warnings)

    even = dict.fromkeys(SUITED, (1 / 3,) * 3)
    rates = {"sum": (0.7, 0.8, 0.7), "complaint": (0.2, 0.3, 0.2)}
    assert not learn(logged(1000, rates, even, stated=False)).effects().bias.any()


def test_pools_toward_one_prompt_when_queries_do_not_differ():
    fitted = learn(replayed(200, dict.fromkeys(SUITED, (0.3, 0.7, 0.4))))
    assert fitted.report.estimator == "constant"
    assert set(choices(fitted.effects())) == {DIGITS}


def test_noise_seldom_displaces_the_baseline():
    served = [choices(learn(replayed(40, FLAT, seed)).effects()) for seed in range(20)]
    assert np.mean(np.array(served) == BASELINE) >= 0.9


def test_a_long_conversation_is_one_piece_of_evidence():
    talks = [
        [
            Triplet(f"{q} {i}", PROMPTS[c % 2], won, {BASELINE: 0.5, DIGITS: 0.5}, str(c))
            for i in range(40)
        ]
        for c, ((_, q), won) in enumerate(zip(queries(12), [0, 1, 1, 0, 0, 1] * 2, strict=True))
    ]
    rows = [turn for talk in talks for turn in talk]
    assert set(choices(learn(rows).effects())) == {BASELINE}


def test_an_untried_prompt_is_ranked_by_its_likeness_but_never_served(suited):
    alike = f"{BASELINE}\n\nAnswer in digits. Answer in digits. Really."
    effects = suited.effects(untried=[alike, DIGITS, alike])
    assert effects.prompts == (*PROMPTS, alike)
    assert effects.tried == (True, True, True, False)
    (_, total), (_, complaint) = queries(2, seed=5)
    assert effects.score(total)[0][3] > 0 > effects.score(complaint)[0][3]
    assert effects.score(total)[1][3] < 0


def test_an_older_models_triplets_sharpen_a_thin_fit_but_decide_nothing():
    prompts = [BASELINE, *(f"{BASELINE} Rule{n}." for n in range(23))]
    rates = np.random.default_rng(0).uniform(0.1, 0.9, 24)
    same, flat = dict.fromkeys(SUITED, rates), dict.fromkeys(SUITED, [0.5] * 24)
    older, thin = replayed(200, same, 1, prompts), replayed(10, same, 2, prompts)

    def error(**options):
        return np.std(learn(thin, **options).effects().weights[0] - rates)

    assert error(prior=older) < 0.8 * error()
    unmoved = [learn(replayed(20, flat, seed, prompts), prior=older) for seed in range(12)]
    assert np.mean([np.equal(choices(f.effects()), BASELINE) for f in unmoved]) >= 0.75


def test_the_report_shows_its_work(suited):
    report = msgspec.json.decode(msgspec.json.encode(suited.report), type=Report)
    assert (report.estimator, report.rows) == ("pooled", 2400)
    assert report.value.low < 0.8 < report.value.high
    assert report.lift.low < 0.4 < report.lift.high
    assert report.lift_over_best.low < 0.3 < report.lift_over_best.high
    assert report.lift.low > 0
    assert report.tau > 0.4
    assert report.tau_non_causal > 0.3
    assert [(o.rows, o.coverage) for o in report.overlap] == [(800, 1.0)] * 3
    segments = {segment.prompt: segment for segment in report.segments}
    assert segments.keys() == {DIGITS, KIND}
    assert "price" in segments[DIGITS].words
    assert all("upset" in example for example in segments[KIND].examples)
    ends = {word for c in report.components for word in c.low_words + c.high_words}
    assert {"digits", "apologize"} <= ends


def test_lift_is_estimated_from_a_live_log_with_uneven_chances():
    chances = {"sum": (0.6, 0.1, 0.3), "complaint": (0.6, 0.3, 0.1)}
    report = learn(logged(2000, SUITED, chances, stated=True)).report
    assert report.lift.estimate == pytest.approx(0.4, abs=0.1)
    assert report.tau is None
    assert report.overlap[1].effective_rows < 0.9 * report.overlap[1].rows


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "too few rows"),
        (replayed(3), "too few rows"),
        (replayed(30)[::3], "one prompt"),
        ([row for row in replayed(30) if row.prompt != BASELINE], "no outcome is under the base"),
        ([replace(row, outcome=1.0) for row in replayed(30)], "constant"),
        ([replace(row, conversation="only") for row in replayed(30)], "too few conversations"),
        ([Triplet("q", str(n), n % 2) for n in range(1001)], "too many distinct prompts"),
        *(
            (
                logged(400, SUITED, {"sum": (1, 0, 0), "complaint": (0, 1, 0)}, stated=s),
                "no overlap",
            )
            for s in (True, False)
        ),
    ],
)
def test_says_why_it_cannot_learn(rows, cause):
    with pytest.raises(CannotLearn, match=cause):
        learn(rows)


def test_refuses_unknown_options():
    with pytest.raises(ValueError, match="'tree' is not one of auto, pooled, forest"):
        learn(replayed(30), estimator="tree")


@pytest.mark.parametrize("seed", range(25))
def test_any_small_odd_log_fits_or_says_why_not(seed):
    rng = np.random.default_rng(seed)
    texts = ["", " ", "\ud800", "\x00", "你好", "🙂", "a b", "a c", "?", "x" * 5000, "1", "2", "3"]
    prompts = ["", " ", "a", "a ", "b\n"][: rng.integers(2, 6)]
    chances = [None, dict.fromkeys([*prompts, "unseen"], 0.1)]
    rows = [
        Triplet(
            texts[rng.integers(len(texts))] + (str(i) if seed % 2 else ""),
            prompts[rng.integers(len(prompts))],
            float(rng.choice([0, 0.5, 1])),
            chances[rng.integers(2) if seed % 3 else 0],
            str(rng.integers(40)) if seed % 4 == 0 else None,
        )
        for i in range(rng.integers(20, 60))
    ]
    try:
        fitted = fit(
            rows, baseline="", embedder=BagOfWords(), features=("cheap", "full")[seed % 5 == 0]
        )
    except CannotLearn:
        return
    for text in texts:
        effect, credible = fitted.effects(["new"]).score(text)
        assert effect[0] == credible[0] == 0
        assert (credible <= effect).all()
    figures = [o.effect for o in fitted.report.overlap] + [
        c.correlation for c in fitted.report.components
    ]
    assert np.isfinite(figures).all()
