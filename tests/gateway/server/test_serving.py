"""`causeway serve` under faults. `benchmarks/faults` runs the long versions of these."""

import os
import resource
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.faults import replicas
from gateway.config import Config
from gateway.server.supervisor import Child, supervised
from gateway.store.connect import open_store
from gateway.store.journal import gaps
from tests.harness import Gateway, eventually
from tests.harness.load import Load

NO_LEARNER = ["--no-learner"]


def child(gateway, role):
    for process in psutil.Process(gateway.process.pid).children():
        if process.status() != psutil.STATUS_ZOMBIE and role in process.cmdline():
            return process
    return None


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def refuses_connections(gateway):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", gateway.port)) != 0


def test_nothing_is_lost_or_doubled_by_kill_9(tmp_path, upstream):
    gateway = Gateway(tmp_path, upstream.url, flags=NO_LEARNER)
    with gateway, Load([gateway.url]) as load:
        load.wait_for(50)
        child(gateway, "keeper").kill()
        load.wait_for(50)
        assert load.failed == 0
        gateway.stop(signal.SIGKILL)
        gateway.start()
        load.wait_for(50)
        keeper = child(gateway, "keeper")
        gateway.process.kill()
        eventually(lambda: gone(keeper))
    with open_store(Config(data=tmp_path / "causeway-data")) as store:
        audit = load.audit(store)
    assert audit.replies >= 150
    assert audit.feedback > 0
    assert (audit.lost, audit.doubled) == (0, 0)


def test_requests_flow_while_postgres_is_down_and_arrive_after(
    tmp_path, upstream, cluster, postgres_url
):
    flags = [*NO_LEARNER, "--store", postgres_url, "--workers", "2"]
    with Gateway(tmp_path, upstream.url, flags=flags) as gateway:
        with Load([gateway.url]) as load:
            load.wait_for(30)
            cluster.stop()
            try:
                load.wait_for(100)
            finally:
                cluster.start()
        assert load.failed == 0
        with open_store(Config(data=tmp_path / "elsewhere", store=postgres_url)) as store:
            eventually(lambda: load.audit(store).lost == 0)
            assert load.audit(store).doubled == 0


def test_serve_waits_for_a_command_then_drains_on_sigterm(tmp_path, upstream):
    arrived, finish = threading.Event(), threading.Event()
    upstream.answer = lambda body: arrived.set() or (finish.wait(60) and "slow")
    config, gateway = Config(data=tmp_path / "causeway-data"), Gateway(tmp_path, upstream.url)
    with ThreadPoolExecutor() as threads:
        with open_store(config):
            starting = threads.submit(gateway.start)
            eventually(lambda: (tmp_path / "gateway.log").exists() and "waiting" in gateway.log())
        starting.result()
        try:
            learner = eventually(lambda: child(gateway, "learner"))
            assert os.getpgid(learner.pid) == gateway.process.pid
            reply = threads.submit(gateway.ask, "Take your time.")
            arrived.wait(60)
            gateway.process.terminate()
            eventually(lambda: refuses_connections(gateway))
            finish.set()
            assert reply.result().parse().choices[0].message.content == "slow"
            assert gateway.process.wait(60) == 0
            assert gone(learner)
        finally:
            gateway.stop(signal.SIGKILL)
    assert list((config.data / "journal").iterdir()) == []
    with open_store(config) as store:
        assert store.query("SELECT reply FROM requests") == [{"reply": "slow"}]
        store.execute("INSERT INTO schema_version VALUES (99)")
    refusal = gateway.run("serve", "--upstream", upstream.url, "--port", "0")
    assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)
    assert "format version 99" in refusal.stderr


def test_a_hung_child_is_killed_and_replaced(tmp_path):
    keeper = Child("keeper", Config(data=tmp_path), silence=3)
    keeper.wait_until_ready()
    first = keeper.process
    with supervised(keeper):
        first.send_signal(signal.SIGSTOP)
        eventually(lambda: keeper.process is not first)
    assert first.returncode == -signal.SIGKILL


def test_requests_flow_while_nothing_can_be_written_and_are_logged_afterwards(tmp_path, upstream):
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process's files")

    def limit_files(size):
        for pid in (gateway.process.pid, keeper.pid):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Gateway(tmp_path, upstream.url, flags=NO_LEARNER) as gateway, Load([gateway.url]) as load:
        keeper = child(gateway, "keeper")
        load.wait_for(30)
        limit_files(0)
        load.wait_for(100)
        limit_files(resource.RLIM_INFINITY)
        load.wait_for(30)
    with open_store(Config(data=tmp_path / "causeway-data")) as store:
        audit = load.audit(store)
        assert gaps.recent(store) == []
    assert (load.failed, audit.lost, audit.doubled) == (0, 0, 0)


@pytest.mark.slow
def test_an_upgrade_outlives_its_learner_and_a_replica(tmp_path, upstream, postgres_url):
    result = replicas.upgrade(tmp_path, upstream, postgres_url, watch=0)
    [(status, attempts, subject_calls)] = result["runs"]
    assert (status, attempts) == ("done", 2)
    assert subject_calls <= result["budget"]
    assert len(set(result["releases"])) == 1
