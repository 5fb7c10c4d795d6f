"""Whether a store of 5 million requests slows the gateway, or the learner, against 500,000.

    python -m benchmarks.growth FOLDER [throughput] [refit] [chores]

The two stores are built in FOLDER on first use, and each measurement works on a copy.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.speed import load, servers, workload
from gateway.store.engines.duckdb import DuckStore
from gateway.store.folder import Folder
from gateway.store.learning import experiments
from gateway.store.learning.experiments import Baseline, Experiment
from gateway.store.log import requests, texts
from policies.routes.templates import Template
from policies.variants.tree import Variant

SIZES = (500_000, 5_000_000)
VARIANTS = (Variant.of("Answer with a number."), Variant.of("Answer with the city's name."))
ROUNDS, SECONDS = 6, 8

# A day's traffic: distinct queries of two kinds, each sent with one of three prompts at random.
LOG = """
INSERT INTO request_log BY NAME
SELECT id, created_at, $route AS route, 'chat' AS wire, $model AS model, query, id AS conversation,
       encode('{"messages":[{"role":"user","content":"' || query || '"}]}') AS body,
       $hashes[1] AS baseline_hash, $hashes[drawn] AS prompt_hash, $variants[drawn] AS variant,
       $version AS baseline_version, 1 / 3 AS propensity, $chances AS chances, 'completed' AS ended,
       200 AS status, TRUE AS first_turn, FALSE AS tools, FALSE AS refused,
       'bench-2026-01-01' AS model_version, 'chatcmpl-' || md5('r' || n) AS reply_id,
       md5('e' || n) AS exchange, 'It ships in ' || n % 9 || ' days, as ' || md5('p' || n) AS reply,
       480 AS input_tokens, 170 AS output_tokens, 'stop' AS finish_reason, random() AS latency_ms
FROM (
    SELECT n, $now - 86400 * (1 - n / $size) AS created_at, (1 + hash(n) % 3)::INTEGER AS drawn,
           printf('%08x', created_at::BIGINT) || md5(n::TEXT)[:20] AS id,
           ['How many are in order ', 'Which city gets parcel '][1 + n % 2] || n || '?' AS query
    FROM range($size) AS numbers(n)
)"""
# One reply in eight is rated, which fills a fit's window at both sizes.
OUTCOMES = """
INSERT INTO outcomes (request_id, scorer, route, created_at, outcome, whole)
SELECT id, 'feedback', route, created_at,
       (random() < if(variant = if(query LIKE 'How%', ?, ?), 0.8, 0.4))::DOUBLE, FALSE
FROM request_log WHERE hash(id) % 8 = 0"""


def build(path: Path, size: int) -> None:
    now = time.time()
    experiment = Experiment(
        workload.ROUTE, workload.MODEL, Baseline(Template.literal(workload.SYSTEM))
    )
    for variant in VARIANTS:
        experiment.tree.add(variant)
    prompts = experiment.prompts()
    with DuckStore(path, memory_mb=4096) as store:
        experiments.create(store, experiment)
        hashes = texts.save(store, prompts.values())
        named = {
            "route": workload.ROUTE,
            "model": workload.MODEL,
            "hashes": [hashes[prompt] for prompt in prompts.values()],
            "variants": list(prompts),
            "version": experiment.template.version,
            "chances": json.dumps(dict.fromkeys(prompts, 1 / 3)),
            "now": now,
            "size": size,
        }
        sql = LOG
        for number, name in enumerate(named, 1):
            sql = sql.replace(f"${name}", f"(${number})")
        store.execute(sql, list(named.values()))
        store.execute(OUTCOMES, [variant.id for variant in VARIANTS])
        route = {"name": workload.ROUTE, "created_at": now - 86400, "last_seen": now}
        store.insert("routes", [route | {"requests": size}])


@contextmanager
def working_copy(folder: Path, size: int) -> Iterator[Folder]:
    if not (original := folder / f"{size}.duckdb").exists():
        build(original.with_suffix(".draft"), size)
        original.with_suffix(".draft").rename(original)
    data = Folder.create(folder / f"run-{size}" / "causeway-data")
    try:
        shutil.copy(original, data.database)
        os.sync()
        yield data
    finally:
        shutil.rmtree(data.root.parent)


def throughput(folder: Path) -> None:
    """Proxy, keeper and learner share one core. The sizes take turns, and the other is frozen."""
    messages = [
        {"role": "system", "content": workload.SYSTEM},
        {"role": "user", "content": "Which city gets parcel @@?"},
    ]
    body = json.dumps({"model": workload.MODEL, "messages": messages})
    rates: dict[int, list[float]] = {size: [] for size in SIZES}
    with ExitStack() as running:
        mock, gateways = running.enter_context(servers.mock(folder / "mock")), {}
        for size in SIZES:
            data = running.enter_context(working_copy(folder, size))
            with DuckStore(data.database) as store:  # A new route's first refit is 15 minutes off.
                store.execute("UPDATE routes SET created_at = ?", [time.time()])
            gateways[size] = running.enter_context(
                servers.causeway(data.root.parent, mock.base_url)
            )
            load.flood(gateways[size], [body], SECONDS)
        for _ in range(ROUNDS):
            for size, other in (SIZES, SIZES[::-1]):
                with _frozen(gateways[other]):
                    rates[size].append(load.flood(gateways[size], [body], SECONDS)[1])
                    gateways[size].sql("SELECT 1")
        for size, gateway in gateways.items():
            rate, each = statistics.median(rates[size]), [round(rate) for rate in rates[size]]
            memory = [child.memory_info().rss >> 20 for child in gateway.process.children()]
            print(
                f"{size:,}: {rate:,.0f} requests/s {each}; ready in {gateway.start_seconds:.1f} s"
            )
            print(f"  keeper and learner, MiB: {memory}")


def refit(folder: Path) -> None:
    """`causeway learn` by itself, so the process's peak memory includes DuckDB's."""
    for size in SIZES:
        with working_copy(folder, size) as data:
            print(f"{size:,}: refit", _command(data, "learn", "--route", workload.ROUTE))


def chores(folder: Path) -> None:
    for size in SIZES:
        with working_copy(folder, size) as data:
            print(f"{size:,}: {data.database.stat().st_size / size:.0f} bytes a request")
            with DuckStore(data.database) as store:
                [old] = store.query("SELECT id, reply_id FROM request_log LIMIT 1 OFFSET 1000")
                for name, id in old.items():
                    started = time.perf_counter()
                    assert requests.find(store, id)
                    print(f"  find by {name}: {1000 * (time.perf_counter() - started):.0f} ms")
            print("  forget", _command(data, "forget", "--request", old["id"]))
            if size == SIZES[0]:
                print("  backup", _command(data, "backup", str(data.root / "backup.duckdb")))


@contextmanager
def _frozen(server: servers.Server) -> Iterator[None]:
    family = [server.process, *server.process.children()]
    for process in family:
        process.suspend()
    try:
        yield
    finally:
        for process in family:
            process.resume()


def _command(data: Folder, *arguments: str) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "gateway.cli", *arguments, "--data", str(data.root)]
    process = subprocess.Popen(command)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss >> 10} MiB at the peak"


if __name__ == "__main__":
    parts = {"throughput": throughput, "refit": refit, "chores": chores}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        parts[part](options.folder.resolve())
