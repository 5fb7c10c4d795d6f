"""Causeway alone under strain: during a refit, and over a million requests."""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.speed import load, servers, workload

PAUSE = 0.004


def refit(args: argparse.Namespace, folder: Path) -> None:
    """The real learner fits 12,960 imported triplets, on the same core as the proxy."""
    rows, bodies = workload.triplets(args.data), workload.bodies(args.data, workload.MODEL)
    file = folder / "triplets.jsonl"
    lines = ({"query": row.query, "prompt": row.prompt, "outcome": row.outcome} for row in rows)
    file.write_text("\n".join(map(json.dumps, lines)))
    with (
        servers.mock(folder / "mock") as mock,
        servers.causeway(folder / "gateway", mock.base_url) as gateway,
    ):
        load_in = gateway.command("import", str(file), "--route=past", "--baseline", rows[0].prompt)
        learn = ["nice", "-n19", *gateway.command("learn", "--route=past")]
        for command in (load_in, learn):
            subprocess.run(command, check=True, capture_output=True)
        taken: dict[str, list[np.ndarray]] = {"direct": [], "at rest": [], "refitting": []}
        for _ in range(args.rounds):
            taken["direct"].append(load.latencies(mock, bodies, load.lasting(2), PAUSE))
            taken["at rest"].append(load.latencies(gateway, bodies, load.lasting(8), PAUSE))
            with subprocess.Popen(learn, stdout=subprocess.DEVNULL) as cycle:
                during = load.latencies(gateway, bodies, lambda: cycle.poll() is None, PAUSE)
            assert cycle.returncode == 0
            taken["refitting"].append(during)
    direct = np.percentile(np.concatenate(taken.pop("direct")), [50, 99])
    for name, parts in taken.items():
        p50, p99 = np.percentile(np.concatenate(parts), [50, 99]) - direct
        print(f"{name}: added p50 {p50:.2f} ms, p99 {p99:.2f} ms, {sum(map(len, parts))} requests")


def memory(args: argparse.Namespace, folder: Path) -> None:
    bodies = workload.bodies(args.data, workload.MODEL)
    workload.put_in_service(folder / "gateway", workload.release(args.data, args.release))
    with (
        servers.mock(folder / "mock") as mock,
        servers.causeway(folder / "gateway", mock.base_url, "--no-learner") as gateway,
    ):
        [keeper] = gateway.process.children()
        sent = 0
        while sent < args.requests:
            sent += load.flood(gateway, bodies, 15)[0]
            kept = keeper.memory_info().rss / 2**20
            print(f"{sent:>9,} requests: proxy {gateway.rss_mib():.0f} MiB, keeper {kept:.0f} MiB")
        time.sleep(1)
        print(gateway.sql("SELECT count(*) AS logged FROM requests"))
