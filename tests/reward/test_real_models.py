"""The tests that load sentence-transformers or econml."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from reward import CannotLearn, Effects, SentenceEmbedder, fit
from reward.embeddings import embed_changes
from tests.reward.simulation import BASELINE, DIGITS, KIND, BagOfWords, choices, replayed

LONG = " ".join(f"Rule {n} says to check the order before answering." for n in range(60))


@pytest.fixture(scope="module")
def embedder():
    return SentenceEmbedder()


def test_texts_that_differ_only_past_the_models_window_embed_differently(embedder):
    first, second = embedder.embed([f"{LONG} Reply in French.", f"{LONG} Use digits only."])
    assert np.linalg.norm(first - second) > 0.02


def test_a_variant_is_embedded_as_what_it_changes(embedder):
    added = "Reply in French."
    prompts = [LONG, f"{LONG}\n\n{added}", LONG.replace("Rule 30", f"{added} Rule 30")]
    same, appended, inserted = embed_changes(prompts, LONG, embedder)
    assert not same.any()
    assert appended == pytest.approx(embedder.embed([added])[0])
    assert inserted == pytest.approx(appended)


def test_a_batch_larger_than_the_cache_still_embeds(embedder):
    texts = ["one", "two", "\ud800", "one", ""]
    small = SentenceEmbedder(cache_size=2)
    assert small.embed(texts) == pytest.approx(embedder.embed(texts), abs=1e-5)
    assert small.embed(texts[:1]) == pytest.approx(embedder.embed(texts[:1]), abs=1e-5)


def test_a_folder_that_holds_no_model_is_named(tmp_path):
    with pytest.raises(ValueError, match=f"cannot load the embedder .*{tmp_path.name}"):
        SentenceEmbedder(str(tmp_path)).embed(["hello"])


def test_the_papers_configuration_learns_and_its_release_loads(embedder):
    fitted = fit(
        replayed(120), baseline=BASELINE, embedder=embedder, estimator="forest", features="full"
    )
    effects = Effects.from_bytes(fitted.effects(["Untried."]).to_bytes())
    assert effects.full
    assert choices(effects, "sum").count(DIGITS) >= 45
    assert choices(effects, "complaint").count(KIND) >= 45
    report = fitted.report
    assert (report.estimator, report.query_components) == ("forest", 20)
    assert report.fidelity > 0.9
    assert report.lift.low > 0


def test_the_forest_asks_for_more_rows_than_auto():
    with pytest.raises(CannotLearn, match="too few rows for the forest"):
        fit(replayed(10), baseline=BASELINE, embedder=BagOfWords(), estimator="forest")


def test_the_notebook_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/notebook.py"))
    printed = capsys.readouterr().out
    assert "What do 7 kettles cost? -> Answer with digits only." in printed
    assert "My kettle arrived broken. -> Apologize, then offer a refund." in printed
