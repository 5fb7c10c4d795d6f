"""Grouping and alerts, on simulated traffic with model-written complaints.

python -m benchmarks.problems [grouping] [alerts] [page]
"""

import sys
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from starlette.testclient import TestClient

from gateway.config import Config
from gateway.console.app import create_console
from gateway.learner.problems import listing
from gateway.store.engines.duckdb import DuckStore
from gateway.store.journal.appending import Journal
from gateway.store.learning import problems
from gateway.store.log import requests
from policies.problems import trends
from policies.problems.trends import Case
from reward.embeddings import SentenceEmbedder
from tests.harness.complaints import APPLICATIONS, complain, complaints, found
from tests.harness.records import request

SEEDS, FIRST, CYCLES, EACH = 4, 300, 10, 30
LOOKS_A_DAY, SHARES = 96, 0.1 / np.arange(1, 21)


def grouping(folder: Path) -> None:
    """Causes that a problem has at 80% purity, and whether their ids outlast ten cycles."""
    embedder = SentenceEmbedder()
    for application in APPLICATIONS:
        results = []
        for seed in range(SEEDS):
            with DuckStore(folder / f"{application}-{seed}.duckdb") as store:
                said, truth, seen = complaints(application, seed), dict[str, str](), []
                first = [EACH] * (FIRST // EACH) if seed % 2 else [FIRST]  # live, or imported
                for size in (*first, *[EACH] * CYCLES):
                    truth |= complain(store, islice(said, size))
                    listing.update(store, Config(), "shop", embedder)
                    seen.append(found(store, truth))
                seen = seen[-CYCLES - 1 :]
                ids = {problem.id for problem in problems.of_route(store, "shop")}
                planted = Counter(truth.values())
                held = fmean(size / planted[cause] for cause, (_, size) in seen[-1].items())
                kept = fmean(id in ids for id, _ in seen[0].values())
                results.append((len(seen[0]), len(seen[-1]), round(held, 2), kept, len(ids)))
        print(application, "(found at first, at last, of their cases, ids kept, problems)", results)


def alerts(months: int = 12) -> None:
    """Twenty steady problems, looked at every 15 minutes. Then how soon a change is told."""
    rng = np.random.default_rng(0)
    for a_look, swing in ((5, 0.0), (25, 0.0), (5, 0.3)):
        size = 30 * LOOKS_A_DAY * a_look
        daily = 1 + swing * np.sin(np.arange(size) * 2 * np.pi / (LOOKS_A_DAY * a_look))
        false = sum(len(_told(rng, s * daily, a_look)) for _ in range(months) for s in SHARES)
        print(f"{size:,} requests a month, swinging {swing:.0%}: {false} alerts in {months} months")
    for before, after in ((0, 0.05), (0.02, 0.08)):
        told = [_told(rng, np.repeat([before, after], 5000), 25) for _ in range(50)]
        delay = np.median([each[0] - 5000 for each in told if each])
        times = Counter(map(len, told))
        print(f"{before:.0%} to {after:.0%}: after {delay:.0f} requests; times told {dict(times)}")


def _told(rng: np.random.Generator, rates: np.ndarray, a_look: int) -> list[int]:
    """A rise can first show only at a look that follows a case."""
    serials = np.flatnonzero(rng.random(len(rates)) < rates) + 1
    cases, told = [Case(int(serial)) for serial in serials], [0]
    for last in np.unique(-(-serials // a_look) * a_look).tolist():
        if trends.rise(cases, lambda *_: 1.0, told[-1], last):
            told.append(last)
    return told[1:]


def page(folder: Path, size: int = 1_000_000) -> None:
    """A million requests, of which a tenth met one of 40 tool errors."""
    with DuckStore(folder / "large.duckdb") as store:
        requests.add(store, [request("first")])
        store.execute(
            f"""INSERT INTO request_log SELECT request_log.* REPLACE (
                    'r' || n AS id, 'r' || n AS conversation, n + 2 AS serial,
                    created_at - ({size} - n) AS created_at)
                FROM request_log, range({size}) AS numbers(n);
                INSERT INTO reactions BY NAME
                SELECT id AS request_id, route, created_at, 'tool' AS kind, 'tool' AS voice,
                       '' AS said, TRUE AS failed, '' AS wanted, 1 AS chance,
                       'tool_' || chr(97 + CAST(serial // 10 % 20 AS INTEGER)) || ': '
                           || if(serial % 400 < 200, 'no ', 'bad ') || serial AS cause
                FROM request_log WHERE serial % 10 = 0"""
        )
        for turn in ("first update", "next update"):
            started = time.process_time()
            listing.update(store, Config(), "shop", SentenceEmbedder())
            print(f"{turn}: {time.process_time() - started:.1f} s of CPU")
        client = TestClient(create_console(store, Config(), Journal(folder)))
        first = problems.of_route(store, "shop")[0].id
        for path in ("/problems?name=shop", f"/problem?id={first}"):
            started, used = time.perf_counter(), time.process_time()
            client.get(path).raise_for_status()
            wall, cpu = time.perf_counter() - started, time.process_time() - used
            print(f"{path}: {wall:.2f} s, {cpu:.2f} s of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ("grouping", "alerts", "page"):
            alerts() if name == "alerts" else {"grouping": grouping, "page": page}[name](
                Path(scratch)
            )
