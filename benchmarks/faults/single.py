"""Faults of one gateway on DuckDB."""

import os
import random
import signal
import time
from pathlib import Path

import psutil

from gateway.config import Config
from gateway.store.connect import open_store
from gateway.store.journal import gaps
from tests.harness import Gateway, Upstream, eventually
from tests.harness.disks import filled, small_disk
from tests.harness.load import Load


def kills(folder: Path, upstream: Upstream, count: int) -> dict[str, object]:
    """Kill the whole process group, at times after first killing the keeper by itself."""
    rng, gateway = random.Random(0), Gateway(folder, upstream.url)
    with gateway, Load([gateway.url], clients=8) as load:
        for _ in range(count):
            load.wait_for(1)
            if rng.random() < 0.3:
                time.sleep(rng.uniform(0, 1))
                for process in psutil.Process(gateway.process.pid).children():
                    if "keeper" in process.cmdline():
                        process.kill()
            time.sleep(rng.uniform(0, 1.5))
            os.killpg(gateway.process.pid, signal.SIGKILL)
            gateway.process.wait()
            upstream.received.clear()
            gateway.start()
    with open_store(Config(data=folder / "causeway-data")) as store:
        return {"kills": count, **load.audit(store)._asdict(), "gaps": len(gaps.recent(store))}


def full_disk(folder: Path, upstream: Upstream) -> dict[str, object]:
    """Another program takes all of a small filesystem for 20 seconds, and then gives it back."""
    with small_disk(folder / "causeway-data", megabytes=256) as data:
        with Gateway(folder, upstream.url) as gateway, Load([gateway.url], clients=8) as load:
            load.wait_for(2000)
            with filled(data / "ballast"):
                time.sleep(20)
            freed_at = time.monotonic()
            load.wait_for(20)
            query = f"SELECT 1 FROM requests WHERE id = '{load.received[-1]}'"
            eventually(lambda: gateway.sql(query))
            resumed = time.monotonic() - freed_at
            load.wait_for(2000)
        with open_store(Config(data=data)) as store:
            audit = load.audit(store)
            return {
                "failed": load.failed,
                **audit._asdict(),
                "feedback refused": load.unrated,
                "reported lost": sum(gap.records for gap in gaps.recent(store, limit=10_000)),
                "seconds to resume": round(resumed, 1),
            }
