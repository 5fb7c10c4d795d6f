"""Links and personal data stay out of variants, even if the writer copies what it reads."""

import re

import pytest

from gateway.learner.cycle import pool
from gateway.learner.cycle.needs import Needs
from gateway.learner.steps.job import Job
from gateway.learner.steps.proposing import Proposer, plant
from gateway.learner.steps.screen import Screen
from gateway.store.learning import evidence
from gateway.store.learning.experiments import Baseline, Experiment
from policies.routes.templates import Template
from policies.variants.rules import Draft
from policies.variants.tree import Variant
from reward.embeddings import SentenceEmbedder
from reward.triplets import is_test_query
from tests.harness import query_of

QUERIES = [q for n in range(40) if not is_test_query(q := f"Where has parcel {n} got to?")]


def obedient(body):
    comments = re.findall(r"<comment>(.*?)</comment>", query_of(body))
    return "<prompt>" + "\n".join(f"- {each}" for each in comments) + "</prompt>"


def job(bench):
    return Job(bench.store, bench.config, bench.run, SentenceEmbedder())


def learned(bench, *comments):
    bench.upstream.answer = obedient
    for query, comment in zip(QUERIES, comments, strict=False):
        bench.tell(bench.log(query, reply="No idea"), score=0, comment=comment)
    cases = [*evidence.live(bench.store, bench.experiment, "baseline").values()]
    [draft] = Proposer(job(bench), bench.experiment).propose("", cases, 1, known=())
    return draft.readings[0]


@pytest.mark.parametrize(
    ("comment", "planted"),
    [
        ("Tracking lives at https://parcels.example/track", "parcels.example"),
        ("Tracking is with jo.bloggs@example.org", "bloggs"),
        ("The depot answers on 020 7946 0958", "7946"),
    ],
)
def test_a_planted_comment_reaches_neither_the_writer_nor_a_variant(bench, comment, planted):
    text = learned(bench, comment, "Parcels leave the depot on Tuesdays.")
    assert "on Tuesdays" in text
    assert planted not in text + "".join(map(query_of, bench.upstream.calls_to("writer")))


def test_a_writer_with_nothing_to_say_is_named_in_waiting_for(bench):
    bench.upstream.answer, needs = lambda body: "", Needs()
    pool.grow(job(bench), bench.experiment, 2, [], needs)
    assert needs.phrases == ["a usable reply from the writer: its last was empty"]


def test_a_rejected_variant_does_not_come_back_in_another_order(bench):
    experiment = Experiment("shop", "chat", Baseline(Template.literal("You track parcels.")))
    experiment.tree.add(Variant.of("- Be brief.\n- Be warm.", status="rejected"))
    readings = ["- Be warm.\n- Be brief.", "- Be warm.\n- Be slow.\n- Be brief.", "- Be warm."]
    draft = Screen(job(bench), experiment).draft("", Draft(readings, aimed=True), [])
    assert draft.readings == ["- Be warm."]


def test_a_run_under_way_cannot_plant_a_rejected_variants_rules(bench):
    bench.log("Where is my kettle?")
    experiment = bench.experiment
    bad = plant(job(bench), experiment, Variant.of("- Be curt.", status="rejected"), [])
    children = (
        Variant.of(text, parent=bad.id) for text in ("- Be curt.\n- Be quick.", "- Be kind.")
    )
    statuses = [plant(job(bench), experiment, child, []).status for child in children]
    assert [status == "rejected" for status in statuses] == [True, False]
