import random

import pytest

from gateway.experiments.editing import change
from gateway.learner import jobs
from gateway.learner.problems import listing
from gateway.learner.watch import watch
from gateway.scoring import live
from gateway.scoring.reactions.following import may_replace_judge
from gateway.store.learning import events, experiments
from gateway.store.mirror import Mirror
from gateway.views.request import request_view
from gateway.views.route.page import route_view
from policies.variants.release import Release
from policies.variants.tree import Variant
from reward.embeddings import SentenceEmbedder
from tests.harness import desk

WRITER = {"model": "writer"}
FIRST_REPLIES = """
    SELECT r.query, r.reply, t.outcome FROM request_log r LEFT JOIN triplets t USING (id)
    WHERE r.first_turn"""


def asked(query):
    return [{"role": "system", "content": desk.DESK}, {"role": "user", "content": query}]


def test_with_a_writer_corrections_and_silences_become_triplets(any_traffic):
    traffic, rng = any_traffic, random.Random(0)
    traffic.models.errs = 0
    traffic.converse(rng, 50)
    traffic.configure(writer=WRITER)
    traffic.follow()

    rows = traffic.rig.sql(FIRST_REPLIES)
    hard = [row["outcome"] for row in rows if any(topic in row["query"] for topic in desk.NEEDS)]
    complaints = traffic.rig.sql("SELECT said FROM reactions WHERE failed")
    assert hard.count(0) == len(complaints) > 8
    assert [row["outcome"] for row in rows].count(1) == 50 - len(complaints)
    [messages] = traffic.rig.sql("SELECT count(*) AS n FROM reactions")
    assert messages["n"] < traffic.calls <= messages["n"] + 10  # once each, and the exam

    quiet = traffic.send(turns := asked("What about delivery?"))
    traffic.follow()
    assert traffic.outcome(quiet) == 1
    reply = quiet.json()["choices"][0]["message"]
    traffic.send([*turns, reply, {"role": "user", "content": "No, the tracking link."}])
    traffic.follow()
    assert traffic.outcome(quiet) == 0
    assert traffic.reaction(quiet).wanted == "a fuller answer."
    traffic.rig.feedback(id=quiet.headers["x-causeway-request-id"], score=1)
    assert traffic.outcome(quiet) == 1

    traffic.configure(writer=WRITER, models={"subject": {"input_usd": 1, "output_usd": 4}})
    page = route_view(traffic.store, traffic.config, "desk")
    assert page.agreement.startswith("Reactions agree with people on 0% of 1 replies")
    assert page.status.application_usd == pytest.approx(
        traffic.models.spent["application", "tokens"] / 1e6
    )
    shown = request_view(traffic.store, quiet.headers["x-causeway-request-id"])
    assert "writer read the message, and found a complaint" in shown.reaction_read


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"writer": WRITER, "routes": {"desk": {"evidence": False}}},
        {"writer": WRITER, "learning": {"mode": "observe"}},
        {"writer": WRITER, "learning": {"daily_calls": 0}},
        {"writer": WRITER, "learning": {"refit_every": 900}},
    ],
)
def test_no_message_is_read_unless_allowed_and_quiet(traffic, settings):
    traffic.configure(**settings)
    traffic.converse(random.Random(0), 8)
    traffic.follow()
    assert traffic.rig.sql("SELECT 1 FROM reactions")
    assert not traffic.calls
    assert not traffic.rig.sql("SELECT 1 FROM triplets")


def test_a_reader_that_guesses_teaches_nothing_and_is_asked_no_more(traffic):
    traffic.models.errs, rng = 0.7, random.Random(0)
    traffic.configure(writer=WRITER)
    traffic.converse(rng, 30)
    traffic.follow()
    assert "writer misread" in route_view(traffic.store, traffic.config, "desk").status.waiting_for
    calls = traffic.calls
    traffic.converse(rng, 10)
    traffic.follow()
    assert traffic.calls == calls
    assert not traffic.rig.sql("SELECT 1 FROM triplets")


@pytest.mark.slow
def test_a_route_whose_few_queries_recur_is_tested_on_them_all(traffic):
    traffic.models.errs = 0
    for topic in desk.TOPICS:
        for good in desk.GOODS[:3] * (3 if topic in desk.NEEDS else 1):
            reply = traffic.ask(turns := asked(f"What about {topic} for my {good}?"))
            said = f"No, the {desk.NEEDS[topic]}." if topic in desk.NEEDS else "Thanks!"
            traffic.ask([*turns, {"role": "assistant", "content": reply}, asked(said)[1]])
    traffic.configure(writer=WRITER)
    traffic.follow()
    jobs.learn(traffic.store, traffic.config, "desk")
    [offer] = events.of_kinds(traffic.store, "desk", ["offered"])
    assert "recurring queries" in offer.reason


def test_a_pause_in_reading_is_no_rise_of_a_problem(traffic, monkeypatch):
    traffic.models.errs, rng = 0, random.Random(0)
    monkeypatch.setattr(desk, "TOPICS", ["delivery"])
    for conversations, settings in ((20, {"writer": WRITER}), (80, {}), (30, {"writer": WRITER})):
        traffic.configure(**settings)
        traffic.converse(rng, conversations)
        traffic.follow()
    listing.update(traffic.store, traffic.config, "desk", SentenceEmbedder())
    assert traffic.rig.sql("SELECT 1 FROM problems")
    assert not events.of_kinds(traffic.store, "desk", ["problem_rising", "problem_new"])


@pytest.mark.slow
def test_reactions_take_a_judges_place_and_a_mended_route_goes_quiet(traffic):
    rng, store = random.Random(0), traffic.store
    traffic.models.errs = 0
    traffic.configure(writer=WRITER, judge={"model": "judge"}, learning={"explore": 0.5})
    traffic.converse(rng, 8)
    traffic.follow()
    assert may_replace_judge(store, traffic.config, "desk")
    traffic.converse(rng, 30)
    traffic.follow()
    calls = traffic.calls
    live.score_live(store, traffic.config)
    assert traffic.reading.decides
    assert traffic.calls == calls

    rules = Variant.of("\n".join(f"- Give the {need}." for need in desk.NEEDS.values()))
    with change(store, traffic.config, experiment := experiments.load(store, "desk", "subject")):
        release = Release.fixed("desk", "subject", experiment.tree.add(rules))
        experiment.rollout.offer(experiments.save_release(store, experiment, release).number)
    for _ in range(30):
        Mirror(store, traffic.rig.folder.releases).sync()
        traffic.converse(rng, 40)
        traffic.follow()
        watch(store, traffic.config, "desk", "subject")
        if experiments.load(store, "desk", "subject").rollout.serving:
            break
    before = traffic.models.spent.copy()
    traffic.converse(rng, 40)
    traffic.follow()
    spent = traffic.models.spent - before
    assert traffic.reading.pace.rest
    assert spent["learning", "tokens"] < 0.1 * spent["application", "tokens"]
