"""A gateway whose disk is full, or whose database has frozen."""

import os
import signal
import urllib.request

from gateway.config import Config
from gateway.store.connect import open_store
from gateway.store.log import erasures, requests
from tests.harness import Gateway, eventually
from tests.harness.disks import filled, small_disk
from tests.harness.records import request


def metrics(gateway):
    with urllib.request.urlopen(f"{gateway.url}/metrics") as answer:
        return answer.read().decode()


def test_a_full_disk_is_warned_of_and_costs_no_row_even_in_a_crash(tmp_path, upstream):
    with small_disk(tmp_path / "causeway-data", megabytes=48) as data:
        with open_store(Config(data=data)) as store:
            requests.add(store, [request("theirs", end_user="ann")])
            erasures.begin(store, ["ann"], [])  # The gateway finishes what a killed `forget` began.
        with Gateway(tmp_path, upstream.url, flags=["--no-learner"]) as gateway:
            eventually(lambda: gateway.sql("SELECT id FROM events WHERE kind = 'disk_low'"))
            eventually(lambda: not gateway.sql("SELECT id FROM erasures"))
            assert "MiB left" in gateway.log()
            assert "causeway_disk_free_bytes " in metrics(gateway)
            with filled(data / "ballast"):
                asked = [gateway.ask(f"{n} " * 3000) for n in range(30)]
                os.killpg(gateway.process.pid, signal.SIGKILL)
        sent = {each.headers["x-causeway-request-id"] for each in asked}
        assert {row["id"] for row in gateway.sql("SELECT id FROM requests")} == sent


def test_a_frozen_postgres_shows_in_the_metrics_and_lets_the_gateway_stop(
    tmp_path, upstream, cluster, postgres_url
):
    env = {"CAUSEWAY_STORE": f"{postgres_url}?connect_timeout=2"}
    with Gateway(tmp_path, upstream.url, flags=["--no-learner"], env=env) as gateway:
        gateway.feedback(id=gateway.ask("Before?").parse().id, score=1)
        with cluster.frozen():
            assert gateway.ask("During?").parse().choices
            assert "causeway_store_up 0.0" in metrics(gateway)
            gateway.process.terminate()
            assert gateway.process.wait(60) == 0
        assert len(gateway.sql("SELECT id FROM requests")) == 2
