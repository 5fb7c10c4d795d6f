"""Faults of replicas and learners that share PostgreSQL."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

import psutil

from gateway.config import Config
from gateway.operations import control
from gateway.store.connect import open_store
from gateway.store.learning import experiments
from gateway.store.protocol import Store
from tests.harness import Gateway, Upstream, eventually
from tests.harness.load import Load
from tests.harness.postgres import Cluster
from tests.harness.shop import Shop, questions

BUDGET = 100
LEARNING = f"""
[server]
learner = false

[writer]
model = "writer"

[learning]
refit_every = "6h"
daily_calls = 6000
calls_per_minute = 100000
upgrade_budget = {BUDGET}
"""


def outage(folder: Path, upstream: Upstream, cluster: Cluster, seconds: int) -> dict[str, object]:
    """Two replicas under load, with feedback landing on either, while PostgreSQL is down."""
    url = cluster.create_database()
    with _replicas(folder, upstream, url) as replicas, open_store(Config(store=url)) as store:
        with Load([replica.url for replica in replicas], clients=32) as load:
            load.wait_for(500)
            cluster.stop()
            stopped_at, memory = len(load.received), _megabytes(replicas[0])
            time.sleep(seconds)
            during, memory_after = len(load.received) - stopped_at, _megabytes(replicas[0])
            cluster.start()
            back_at = time.monotonic()
            load.wait_for(500)
        eventually(lambda: load.audit(store).lost == 0, patience=300)
        return {
            "failed": load.failed,
            "replies while down": during,
            **load.audit(store)._asdict(),
            "feedback refused": load.unrated,
            "seconds to catch up": round(time.monotonic() - back_at, 1),
            "MiB of a replica, before and after": (memory, memory_after),
        }


def upgrade(folder: Path, upstream: Upstream, url: str, watch: float = 5) -> dict[str, object]:
    """Kill a replica, and the learner that holds the BudgetAPO run, part of the way through it."""
    shop, asked = Shop(upstream, deck=["Be warm.", "Stay calm."]), questions(seed=1)
    answer = upstream.answer
    with ExitStack() as running:
        replicas = running.enter_context(_replicas(folder, upstream, url, LEARNING))
        store = running.enter_context(open_store(Config(store=url)))
        _play(replicas, asked, 200)
        for _ in range(2):
            running.enter_context(_worker(replicas[0].folder, upstream, url))
        eventually(lambda: len(store.query("SELECT id FROM learners")) == 2)
        eventually(lambda: any(e.detector.version for e in experiments.find(store, "shop")))

        upstream.answer = lambda body: time.sleep(0.02) or answer(body)
        shop.switch_to("shop-2026")
        under_way = "SELECT * FROM jobs WHERE kind = 'budgetapo' AND subject_calls >= 10"
        [caught] = eventually(lambda: _play(replicas, asked, 2) or store.query(under_way), 300)
        os.killpg(os.getpgid(int(caught["holder"].split(":")[-2])), signal.SIGKILL)
        replicas[0].stop(signal.SIGKILL)
        upstream.answer = answer

        eventually(lambda: _release_served(replicas[1], asked, store), patience=300)
        replicas[0].start()
        releases = [eventually(lambda r=r: _release_served(r, asked, store)) for r in replicas]
        runs = store.query("SELECT * FROM jobs WHERE kind = 'budgetapo'")
        return {
            "calls when killed": caught["subject_calls"],
            "runs": [(run["status"], run["attempts"], run["subject_calls"]) for run in runs],
            "budget": BUDGET,
            "releases": releases,
            "seconds for a change to reach both": _propagation(replicas, store, watch),
        }


def _play(replicas: list[Gateway], asked: Iterator[tuple[str, str]], count: int) -> None:
    for n, (query, reference) in enumerate(islice(asked, count)):
        replica = replicas[n % len(replicas)]
        replica.feedback(id=replica.ask(query, route="shop").parse().id, reference=reference)


def _release_served(replica: Gateway, asked: Iterator[tuple[str, str]], store: Store) -> int | None:
    """The release behind a rewritten request, if one of the next few is."""
    for query, _ in islice(asked, 10):
        headers = replica.ask(query, route="shop").headers
        if headers["x-causeway-variant"] != "baseline":
            return _logged_release(store, headers["x-causeway-request-id"])
    return None


def _logged_release(store: Store, id: str) -> int | None:
    [row] = eventually(lambda: store.query("SELECT release FROM request_log WHERE id = ?", [id]))
    return row["release"]


def _propagation(replicas: list[Gateway], store: Store, watch: float) -> float:
    """From pausing the route until the last rewritten reply in the next `watch` seconds."""
    control.pause(store, Config(), "shop", control.Order("a benchmark"))
    paused_at = rewritten_at = time.monotonic()
    while time.monotonic() < paused_at + watch:
        for replica in replicas:
            if replica.ask("1 and 1?", route="shop").headers["x-causeway-variant"] != "baseline":
                rewritten_at = time.monotonic()
    return round(rewritten_at - paused_at, 2)


@contextmanager
def _replicas(
    folder: Path, upstream: Upstream, url: str, config: str = ""
) -> Iterator[list[Gateway]]:
    with ExitStack() as running:
        replicas = []
        for name in "ab":
            (folder / name).mkdir()
            replica = Gateway(folder / name, upstream.url, config, ["--store", url])
            replicas.append(running.enter_context(replica))
        yield replicas


@contextmanager
def _worker(folder: Path, upstream: Upstream, url: str) -> Iterator[None]:
    command = ["-m", "gateway.cli", "worker", "--store", url, "--upstream", upstream.url]
    with (folder / "gateway.log").open("a") as log:
        process = subprocess.Popen(
            [sys.executable, *command],
            cwd=folder,
            env=os.environ | {"OPENAI_API_KEY": "sk-background"},
            stderr=log,
            start_new_session=True,
        )
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _megabytes(replica: Gateway) -> int:
    parent = psutil.Process(replica.process.pid)
    return sum(process.memory_info().rss for process in [parent, *parent.children()]) >> 20
