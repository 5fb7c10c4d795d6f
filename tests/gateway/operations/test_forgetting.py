import time

from gateway.learner.steps import proposing
from gateway.learner.steps.job import Job
from gateway.learner.survey import Survey
from gateway.operations.forgetting import forget
from gateway.store.learning import experiments
from gateway.store.log import marking, requests, traffic
from policies.routes.sketches import sketch
from policies.variants.tree import Variant
from tests.harness import Gateway, eventually
from tests.harness.records import request

SHARED = "Be brief and kind. Never promise a refund. Hand over to a person when you are asked to."


def holders(folder, word):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if word.encode() in path.read_bytes() or word in path.name]


def test_no_byte_of_the_data_folder_holds_a_forgotten_users_own_prompt(tmp_path, upstream):
    data = tmp_path / "causeway-data"
    with Gateway(tmp_path, upstream.url) as gateway:
        for user, prompt in (("ann", "Help zanzibar with her diary."), ("bob", SHARED)) * 12:
            messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Hi"}]
            reply = gateway.client.chat.completions.create(model="m", messages=messages, user=user)
            gateway.feedback(id=reply.id, comment=prompt)
        [route] = [
            r["route"]
            for r in gateway.sql("SELECT DISTINCT route FROM requests WHERE end_user = 'ann'")
        ]
        eventually(lambda: holders(data / "releases", "with her diary"))
        gateway.ask("Last words", "Help zanzibar with her diary.", route=route)
        last = gateway.sql("SELECT id FROM requests WHERE query = 'Last words'")[0]["id"]

        done = gateway.json("forget", "--user", "ann", "--request", last)

        assert (done["requests"], "zanzibar" in route) == (13, True)
        assert holders(data, "zanzibar") == []
        assert [each["requests"] for each in gateway.json("status")["routes"]] == [12]
        assert gateway.ask("Still there?", SHARED).status_code == 200


def test_a_shared_route_loses_the_name_and_the_baseline_that_it_took_from_them(any_bench, tmp_path):
    store, config = any_bench.store, any_bench.configure(data=tmp_path)
    own = f"Serve zanzibar well. {SHARED}"
    route = sketch(own).name
    requests.add(
        store, [request(f"a{n}", route=route, baseline=own, end_user="ann") for n in range(3)]
    )
    Survey(store, config).look(traffic.routes(store)[0])
    requests.add(store, [request("b", route=route, baseline=SHARED, created_at=time.time() + 1)])
    marking.save(store, route, marking.Marking("exact"))
    assert "zanzibar" in route + experiments.current(store, route).template.text

    done = forget(store, config, users=["ann"])

    assert len(done.routes) == 2
    assert "zanzibar" not in repr(list(store.dump()))
    assert store.query("SELECT route FROM requests") == [{"route": sketch(SHARED).name}]
    assert marking.in_use(store, sketch(SHARED).name) == marking.Marking("exact")

    forget(store, config, requests=["b"])
    assert not store.query("SELECT 1 FROM markings")


def test_the_teams_baseline_stays_and_the_variants_written_from_them_are_listed(bench, tmp_path):
    config = bench.configure(data=tmp_path)
    bench.log("Where is my kettle?", end_user="ann")
    bench.log("Where is my lamp?", end_user="bob")
    job, parent = Job(bench.store, config, bench.run, None), Variant.of("Name the courier.")
    proposing.plant(job, bench.experiment, parent, ["Where is my kettle?"])
    child = proposing.plant(job, bench.experiment, Variant.of("And a date.", parent=parent.id), [])
    proposing.plant(job, bench.experiment, Variant.of("Be warm."), ["Where is my lamp?"])

    done = forget(bench.store, config, users=["ann"])

    assert ([each.variant for each in done.variants], done.routes) == ([parent.id, child.id], [])
    assert len(experiments.load(bench.store, "shop", "subject").tree.variants) == 3


def test_a_tool_turn_loses_its_copy_of_an_erased_query(any_bench, tmp_path):
    store, turn = any_bench.store, {"wire": "responses", "conversation": "c", "body": b"{}"}
    requests.add(store, [request("a", query="zanzibar?", **turn), request("b", query="", **turn)])
    assert requests.load(store, ["b"])[0].query == "zanzibar?"
    forget(store, any_bench.configure(data=tmp_path), requests=["a"])
    assert store.query("SELECT id, query FROM request_log") == [{"id": "b", "query": ""}]
