from gateway.learner.main import Scoring
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Experiment
from tests.harness import eventually


def test_a_scorer_that_hangs_holds_up_no_other_route(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stuck.py").write_text(
        "import os, time\ndef score(reply):\n"
        "    while not os.path.exists('go'): time.sleep(0.05)\n    return 1"
    )
    experiments.create(bench.store, Experiment("other", "subject", bench.experiment.baseline))
    bench.configure(routes={"shop": {"score": "stuck:score"}, "other": {"score": "json"}})
    scoring = Scoring(bench.store, bench.config)

    def scored():
        scoring.go_round()
        return {row["id"] for row in bench.store.query("SELECT id FROM triplets")}

    held = bench.log("Where?")
    assert scored() == set()
    free = bench.log("Where?", route="other")
    eventually(lambda: scored() == {free}, patience=20)
    (tmp_path / "go").touch()
    eventually(lambda: scored() == {held, free})
