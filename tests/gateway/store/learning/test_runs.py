from concurrent.futures import ThreadPoolExecutor

from gateway.store.learning import runs


def test_each_job_is_claimed_once(any_store):
    queued = {runs.enqueue(any_store, f"route-{n}", "m", "fit").id for n in range(8)}
    with ThreadPoolExecutor(4) as pool:
        claimed = pool.map(lambda n: runs.claim(any_store, f"learner-{n}"), range(16))
    assert sorted(run.id for run in claimed if run) == sorted(queued)


def test_a_route_runs_one_job_at_a_time(any_store):
    first = runs.enqueue(any_store, "a", "m", "fit")
    second = runs.enqueue(any_store, "a", "m", "search")
    assert runs.claim(any_store, "one").id == first.id
    assert runs.claim(any_store, "two") is None
    runs.finish(any_store, first.id, result={"ok": True})
    assert runs.claim(any_store, "two").id == second.id


def test_a_waiting_job_is_not_queued_twice(any_store):
    assert runs.enqueue(any_store, "a", "m", "fit") == runs.enqueue(any_store, "a", "m", "fit")


def test_a_job_whose_lease_lapsed_resumes_from_its_checkpoint(any_store):
    run = runs.enqueue(any_store, "a", "m", "budgetapo")
    runs.claim(any_store, "dead")
    runs.save_checkpoint(any_store, run.id, {"step": 3})
    any_store.execute("UPDATE jobs SET leased_until = 0")
    assert runs.claim(any_store, "alive").checkpoint == {"step": 3}
    assert not runs.holds(any_store, "dead", run.id)


def test_a_job_that_keeps_killing_its_learner_fails(any_store):
    run = runs.enqueue(any_store, "a", "m", "fit")
    while runs.claim(any_store, "doomed"):
        any_store.execute("UPDATE jobs SET leased_until = 0")
    assert runs.load(any_store, run.id).status == "failed"
