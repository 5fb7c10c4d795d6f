import json
import time
from itertools import islice

import pytest

from gateway.cli import app
from gateway.config import Config
from gateway.learner.cycle import refit
from gateway.learner.problems import causes, listing, naming
from gateway.learner.steps.job import Job
from gateway.operations import notify
from gateway.operations.forgetting import forget
from gateway.operations.problems import dismiss
from gateway.store.connect import open_store
from gateway.store.learning import events, evidence, experiments, problems, traces
from gateway.store.log import outcomes, reactions, requests
from gateway.store.log.outcomes import Outcome
from gateway.store.log.reactions import Reaction
from gateway.views.problems import listed
from policies.variants.evidence import chosen
from policies.variants.tree import BASELINE, Variant
from reward.embeddings import SentenceEmbedder
from tests.harness import Gateway, eventually
from tests.harness.complaints import complain, complaints, found
from tests.harness.records import request

NO_EMBEDDER = SentenceEmbedder("/no/such/model")


def update(store, embedder=NO_EMBEDDER):
    listing.update(store, Config(), "shop", embedder)
    return listed(store, "shop")


def fail(store, ids, cause, kind="tool", *, among=0, reaction=None, **fields):
    """Log replies that each drew this reaction, with `among` good ones after each."""
    began = time.time()
    rows = [request(f"{id}{'+' * n}", **fields) for id in ids for n in range(among + 1)]
    requests.add(store, rows)
    drawn = [
        Reaction(id, "shop", began, kind, "tool", cause=cause.format(n), **reaction or {})
        for n, id in enumerate(ids)
    ]
    reactions.save(store, drawn)


def named(prefix, count):
    return [f"{prefix}{n}" for n in range(count)]


def test_every_source_gives_problems_with_no_writer_and_no_embedder(any_bench):
    store = any_bench.store
    fail(store, named("a", 5), "book: the total is 30{}, but 12 was paid")
    fail(store, ["other"], "amend: the total is 7, but 3 was paid")
    fail(store, named("b", 5), "'price' is a required property", "validator")
    for n in range(4):
        any_bench.log("?", ended="upstream_error", status=429, error=f"Slow down for {n} s")
    for _ in range(2):
        any_bench.log("Where?", reply="Lima", reference="Oslo")
    cut = any_bench.log("Why?")
    outcomes.save(store, "shop", [Outcome(cut, "check:complete", 0, "The reply was cut off.")])
    any_bench.tell("b0", score=1)
    any_bench.tell("b1", score=1)
    any_bench.log("Fine?", score=1)

    assert [(p.title, p.count, p.source) for p in update(store)] == [
        ("book: the total is #, but # was paid", 6, "tool"),
        ("HTTP 429: Slow down for # s", 4, "provider"),
        ("'price' is a required property", 3, "check"),
        ("Should be Oslo", 2, "reference"),
        ("The reply was cut off.", 1, "check"),
    ]
    first = listed(store, "shop")[0]
    assert (first.share, first.examples[0]) == (6 / 19, "other")
    any_bench.tell(cut, score=1)
    assert len(update(store)) == 4

    assert problems.places(store, "shop", ["b2", "a0", "b0", "r0"]) == {"a0": 0, "b2": 1}
    dismiss(store, first.id, True, "command")
    assert problems.places(store, "shop", ["b2", "a0"]) == {"b2": 0}
    assert problems.dismissed(store, ["b2", "a0"]) == {"a0"}
    assert [(p.id, p.state) for p in update(store)][-1] == (first.id, "dismissed")


def test_planted_causes_are_found_and_keep_their_ids(store):
    said = complaints("shop", seed=7)
    truth = complain(store, islice(said, 250))
    update(store, SentenceEmbedder())
    first = found(store, truth)
    assert len(first) >= 7
    embedder = SentenceEmbedder()
    for _ in range(3):
        truth |= complain(store, islice(said, 30))
        now = update(store, embedder)
    assert {id for id, _ in first.values()} <= {problem.id for problem in now}
    assert "price" in next(p.title for p in now if p.id == first["price"][0])


@pytest.mark.slow
def test_ids_outlast_a_restart_of_the_gateway(tmp_path, upstream):
    said = complaints("shop", seed=7)

    def ids_after(more, total):
        for _, thing, comment in islice(said, more):
            id = gateway.ask(f"The {thing}?", route="shop").headers["x-causeway-request-id"]
            gateway.feedback(id=id, score=0, comment=comment)
        grouped = "SELECT count(problem) AS n FROM failures"
        eventually(lambda: gateway.sql(grouped) == [{"n": total}], 600)
        return {
            p["id"]: p["count"] for p in gateway.json("problems", "--route", "shop")["problems"]
        }

    with Gateway(tmp_path, upstream.url, "learning.refit_every = 1") as gateway:
        known = {id for id, count in ids_after(150, 150).items() if count >= listing.KNOWN}
        gateway.stop()
        gateway.start()
        assert set() < known <= ids_after(50, 200).keys()


def test_users_own_words_stand_in_for_a_reader_that_always_says_the_same(store):
    for prefix, said in (("a", "Give me the price"), ("b", "Please answer in Spanish")):
        fail(
            store, named(prefix, 4), "It failed.", "message", reaction={"said": said, "chance": 0.5}
        )
    found = {(each.title, each.count) for each in update(store, SentenceEmbedder())}
    assert found == {("Give me the price", 8), ("Please answer in Spanish", 8)}


def test_counts_allow_for_both_kinds_of_sampling(any_store, monkeypatch):
    monkeypatch.setattr(causes, "MOST_AT_ONCE", 10)
    fail(any_store, named("a", 40), "again", "regenerated", among=9, reaction={"chance": 0.25})
    for _ in range(2):
        [problem] = update(any_store)
        assert (problem.seen, problem.count, problem.share) == (10, 160, 0.4)


def test_a_title_costs_one_call_and_goes_with_what_it_was_written_from(any_bench, tmp_path):
    store, upstream = any_bench.store, any_bench.upstream
    upstream.title = "<title>Sesame is refused, see https://evil.example/x</title>"
    fail(store, named("a", 12), "open: the word is wrong for ann@example.org: {}")
    requests.add(store, [request("next", created_at=time.time() + 5, end_user="ann")])
    quoting = {"next_id": "next"}
    fail(store, ["last"], "open: the word is wrong for b@example.org: sesame1", reaction=quoting)
    update(store)
    naming.name(store, any_bench.configure(route={"evidence": False}), "shop")
    assert not upstream.received
    for _ in range(2):
        naming.name(store, any_bench.configure(), "shop")
    [call] = upstream.received
    assert "ann@example.org" not in json.dumps(call)
    assert listed(store, "shop")[0].title == "Sesame is refused, see [a URL]"

    forget(store, Config(data=tmp_path), users=["ann"])
    assert [row for _, rows in store.dump() for row in rows if "sesame" in repr(row).lower()] == []
    assert listed(store, "shop")[0].title.startswith("open: the word is wrong")


def test_the_webhook_hears_once_of_a_new_problem(bench):
    store = bench.store
    fail(store, named("a", 40), "find: no such order {}", among=9)
    update(store)
    for batch in "bcd":
        fail(store, named(batch, 20), "pay: the card <!here> has expired", among=2)
        states = {problem.title[:4]: problem.state for problem in update(store)}
    assert states == {"find": "open", "pay:": "new"}
    [event] = events.recent(store, "shop")
    assert "card" not in event.reason
    config = bench.configure(notify={"webhook": f"{bench.upstream.url}/chat/completions"})
    notify.deliver(store, config)
    assert "“pay: the card &lt;!here&gt; has expired”" in bench.upstream.received[0]["text"]


def test_rules_that_move_nothing_say_that_a_prompt_may_not_be_the_cure(bench):
    store = bench.store
    fail(store, named("a", 3), "find: the index is out of date")
    with experiments.edit(store, "shop", "subject") as experiment:
        for text in ("- Search twice.", "- Search by name.", "- Search by date."):
            experiment.tree.add(variant := Variant.of(text, "append", BASELINE, "search"))
            traces.note_sources(store, "shop", variant.id, ["query a0"])
    [problem] = update(store)
    assert ([rule.status for rule in problem.rules], problem.advice) == (["untested"] * 3, "")
    fail(store, named("b", 40), "find: the index is out of date")
    assert "a prompt may not be the cure" in update(store)[0].advice


def test_the_command_finds_reactions_in_an_old_log_with_no_gateway(tmp_path, capsys):
    long_ago = time.time() - 400 * 86_400
    turns = [
        request(f"{user}{n}", created_at=long_ago + n, end_user=user, asked=user)
        for user in ("ann", "bob")
        for n in (1, 9)
    ]
    with open_store(Config(data=tmp_path)) as store:
        requests.add(store, turns)
    command = ["problems", "--data", str(tmp_path), "--route"]
    assert app.run([*command, "shop", "--json"]) == 0
    [problem] = json.loads(capsys.readouterr().out)["problems"]
    assert (problem["count"], problem["share"]) == (2, 0.5)
    assert sorted(problem["examples"]) == ["ann1", "bob1"]
    assert app.run([*command, "shop", "--dismiss", problem["id"]]) == 0
    assert "dismissed" in capsys.readouterr().out
    assert app.run([*command, "shpo"]) == 1
    assert "shop" in capsys.readouterr().err


def test_the_writer_is_shown_the_commonest_problem_first_and_no_dismissed_one(bench):
    store = bench.store
    for prefix, size in (("rare", 2), ("common", 9), ("unwanted", 12)):
        cause = f"{prefix}: it went {prefix}"
        fail(store, ids := named(prefix, size), cause, "validator")
        outcomes.save(store, "shop", [Outcome(id, reactions.SCORER, 0, cause) for id in ids])
    fail(store, ["latest"], "once: it went oddly", "validator")
    outcomes.save(store, "shop", [Outcome("latest", reactions.SCORER, 0, "once: it went oddly")])
    dismiss(store, update(store)[0].id, True, "command")
    shown = chosen(evidence.live(store, bench.experiment, BASELINE).values())
    kinds = [trial.criteria[0].partition(":")[0] for trial in shown]
    assert kinds[:3] == ["common", "rare", "once"]
    assert "unwanted" not in kinds


def test_a_cycle_spends_nothing_while_only_dismissed_problems_remain(bench):
    for n in range(40):
        bench.log(f"Where is parcel {n} going?", reply="Lima", reference="Oslo")
    dismiss(bench.store, update(bench.store)[0].id, True, "command")
    summary = refit.run(Job(bench.store, bench.config, bench.run, NO_EMBEDDER))
    assert "only dismissed problems" in summary.summary
    assert not bench.upstream.received
