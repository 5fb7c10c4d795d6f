import time

from gateway.learner.cycle import fitting
from gateway.learner.steps.job import Job
from gateway.store.learning import replays
from gateway.store.learning.replays import Replay
from gateway.store.log import readings
from policies.variants.tree import BASELINE, Variant
from reward.embeddings import SentenceEmbedder


def test_a_replay_that_a_reaction_drew_is_fitted_only_beside_another(bench):
    experiment = bench.experiment
    rule = experiment.tree.add(Variant.of("Be brief.")).id
    for query, variant in (("alone", BASELINE), ("paired", BASELINE), ("paired", rule)):
        where = time.time(), "shop", "subject", experiment.template.version, bench.run.id, "search"
        played = bench.log(query), query, variant, "reaction:hindsight"
        replays.add(bench.store, Replay(query + variant, *where, *played, outcome=0), "")
    readings.save(bench.store, "shop", readings.Reading(decides=True))
    job = Job(bench.store, bench.config, bench.run, SentenceEmbedder())
    assert [row.query for row in fitting.gather(job, experiment, hold_out=False)] == ["paired"] * 2
